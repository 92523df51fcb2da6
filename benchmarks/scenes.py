"""Synthetic inputs that need no data folder."""

from typing import NamedTuple

import numpy as np
import skimage.data

import mrftext as mrf


class Scene(NamedTuple):
    """Frames of tiled text, with a stand-in for Park's `g` and its edges."""

    truth: np.ndarray
    frames: np.ndarray
    camera: mrf.Camera
    g: np.ndarray
    edges: np.ndarray


BETA, ALPHA = 60.0, 2.0


def scene(shape, zoom=2, count=4, seed=0):
    rng = np.random.default_rng(seed)
    page = skimage.data.page().astype(np.float32) / 255
    truth = np.tile(page, (shape[0] // page.shape[0] + 1, shape[1] // page.shape[1] + 1))[: shape[0], : shape[1]]
    camera = mrf.Camera(zoom, psf=1.0, noise=0.02, shifts=[(0, 0), *rng.uniform(-1, 1, (count - 1, 2))])
    clean = np.asarray(camera(truth))
    frames = clean + 0.02 * rng.standard_normal(clean.shape, np.float32)
    g = truth + 0.05 * rng.standard_normal(shape, np.float32)
    return Scene(truth, frames, camera, g, np.asarray(mrf.canny(g)))


def quadratic_energy(scene):
    x = mrf.Real("x", scene.truth.shape)
    prior = mrf.example_fidelity(x, scene.g, beta=BETA) + mrf.edge_gated_smoothness(x, scene.edges, alpha=ALPHA)
    return mrf.observed(x, scene.frames, scene.camera) + prior


def blur_matrices(scene, axis):
    """`(frames, frame pixels, pixels)`: the camera along one axis, as the peers need it."""
    camera, size = scene.camera, scene.truth.shape[axis]
    centres = camera.zoom * np.arange(size // camera.zoom) + (camera.zoom - 1) / 2 + camera.shifts[:, axis, None]
    distance = np.arange(size) - centres[..., None]
    weights = np.exp(-(distance**2) / (2 * camera.psf**2)) * (np.abs(distance) <= camera.radius + 0.5)
    return (weights / weights.sum(-1, keepdims=True)).astype(np.float32)
