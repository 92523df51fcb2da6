"""Independent answers in NumPy and float64, written from the formulas."""

import itertools

import numpy as np


def dense_camera(shape, zoom, psf, shifts, angles=None, radius=None):
    """W, one row for each frame pixel. With `radius`, the rows of pixels that see nothing are zero."""
    pixels = np.indices(shape).reshape(2, -1).T
    middle = (np.array(shape) - 1) / 2
    blocks = []
    for shift, angle in zip(shifts, np.zeros(len(shifts)) if angles is None else angles, strict=True):
        centres = zoom * np.indices((shape[0] // zoom, shape[1] // zoom)).reshape(2, -1).T + (zoom - 1) / 2 + shift
        # As displayed, the first axis points down: right + i * up turns counter-clockwise.
        turned = ((centres - middle) @ [-1j, 1]) * np.exp(1j * angle)
        distance = (middle + np.stack([-turned.imag, turned.real], axis=1))[:, None] - pixels
        weights = np.exp(-(distance**2).sum(-1) / (2 * psf**2))
        if radius is not None:
            weights *= (np.abs(distance) <= radius + 0.5).all(-1)
        blocks.append(weights / np.maximum(weights.sum(1, keepdims=True), 1e-300))
    return np.concatenate(blocks)


def cliques(shape, offsets):
    """The flat indices of the sites of every clique that fits."""
    for row in range(-8, shape[0] + 8):
        for column in range(-8, shape[1] + 8):
            sites = [(row + r, column + c) for r, c in offsets]
            if all(0 <= r < shape[0] and 0 <= c < shape[1] for r, c in sites):
                yield [r * shape[1] + c for r, c in sites]


def differences(shape, shapes=(((0, 0), (0, 1)), ((0, 0), (1, 0)))):
    """One row `x[a] - x[b]` for each pair."""
    identity = np.eye(shape[0] * shape[1])
    return np.array([identity[a] - identity[b] for offsets in shapes for a, b in cliques(shape, offsets)])


def configurations(shape, states):
    """Every grid of these states, flattened: `(states ** sites, sites)`."""
    return np.array(list(itertools.product(states, repeat=shape[0] * shape[1])))


def boltzmann(energies):
    weights = np.exp(energies.min() - energies)
    return weights / weights.sum()
