"""The mixtures of red, green and blue in which a page's text shows.

Models restore grey images. Brightness serves for most inks, but not for red on a green of like brightness, nor for
yellow on white. Such text is restored in a channel of its own, along the principal axis of its colour gradients.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..imaging.arrays import as_grey
from ..imaging.levels import is_negative

CELL = 8
"""The side, in frame pixels, of the squares in which the colour of the marks is judged."""
SMOOTHING = 0.7
"""Gradients are taken at this scale, in frame pixels, which removes more noise than text."""
LEAST_GRADIENT = 0.015
"""A cell with a smaller RMS gradient is plain."""
LEAST_ANISOTROPY = 4.0
"""Unlike noise, one ink on one ground varies along one axis of colour: this many times as much as along the next."""
LEAST_SHARE = 0.1
"""A channel carries marks if it has this share of their squared gradient. Brightness has 0.75 of black on white."""
LEAST_CELLS = 4
"""Fewer cells than a short word fills are not worth another restoration."""
MOST_COLOURS = 2
"""With brightness, two more channels span every colour."""


class Channel(NamedTuple):
    """A mixture of red, green and blue, each perhaps inverted, that lies in [0, 1].

    Attributes:
        weights: `(3,)`, whose absolute values add up to 1.
        axis: `(3,)`, the usual change of colour when the mixture rises by 1.
    """

    weights: np.ndarray
    axis: np.ndarray

    def of(self, colour: np.ndarray) -> np.ndarray:
        """The grey image from one whose last axis is colour."""
        return (colour @ self.weights - self.weights.clip(max=0).sum()).astype(np.float32)

    @property
    def unit(self) -> np.ndarray:
        return self.weights / np.linalg.norm(self.weights)


BRIGHTNESS = Channel(as_grey(np.eye(3)[None])[0], np.ones(3, np.float32))


def text_channels(frames: np.ndarray) -> list[Channel]:
    """Brightness, and what else the marks on `(frames, rows, columns, 3)` need; first the one that carries most."""
    tensors = np.concatenate([_marked(_structure_tensors(frame)) for frame in frames])
    bright = _carries(BRIGHTNESS, tensors)
    found = [(int(bright.sum()), BRIGHTNESS)]
    left = tensors[~bright]
    for _ in range(MOST_COLOURS):
        if len(left) < LEAST_CELLS * len(frames):
            break
        channel = _along(np.linalg.eigh(left.sum(axis=0)).eigenvectors[:, -1])
        if is_negative(channel.of(frames[0])):
            channel = _along(-channel.weights)
        carried = _carries(channel, left)
        found.append((int(carried.sum()), channel))
        left = left[~carried]
    found.sort(key=lambda entry: -entry[0])
    return [channel for _, channel in found]


def _structure_tensors(frame: np.ndarray) -> np.ndarray:
    """`(cells, 3, 3)`: the mean product of the gradients of each pair of colours."""
    rows, columns = ((side - 1) // CELL for side in frame.shape[:2])
    smooth = ndimage.gaussian_filter(frame, SMOOTHING, axes=(0, 1))
    tensors = np.zeros((rows * columns, 3, 3))
    for axis in (0, 1):
        steps = np.diff(smooth, axis=axis)[: rows * CELL, : columns * CELL]
        cells = steps.reshape(rows, CELL, columns, CELL, 3).swapaxes(1, 2).reshape(rows * columns, CELL**2, 3)
        tensors += cells.swapaxes(1, 2) @ cells / CELL**2
    return tensors


def _marked(tensors: np.ndarray) -> np.ndarray:
    """The cells that hold marks."""
    tensors = tensors[np.trace(tensors, axis1=1, axis2=2) > LEAST_GRADIENT**2]
    variances = np.linalg.eigvalsh(tensors)
    return tensors[variances[:, 2] > LEAST_ANISOTROPY * variances[:, 1]]


def _carries(channel: Channel, tensors: np.ndarray) -> np.ndarray:
    return tensors @ channel.unit @ channel.unit > LEAST_SHARE * np.trace(tensors, axis1=1, axis2=2)


def _along(axis: np.ndarray) -> Channel:
    weights = (axis / np.abs(axis).sum()).astype(np.float32)
    return Channel(weights, weights / (weights @ weights))
