"""Park's prior with a small network in place of the patch search: no examples, no tuning.

    E(x) = sum_k |y_k - W_k x|^2 / (2 noise^2) + sum beta (x - g)^2 + sum alpha (x - x')^2

The network reads a linear restoration of the frames, and gives `g`, each pixel's `beta` and each pair's gate `alpha`.
The posterior is Gaussian. `docs/learned.md` has the data and the limits.
"""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import mrftext as mrf

JOB = "superres"
MARGIN = 64
FLOOR = 0.003
"""The least spread that the network may claim, as a share of the contrast."""


def prepare(frames: Array, *, weights: str = "") -> dict[str, Any]:
    ink, paper = mrf.levels(frames[0])
    network = mrf.load_weights(weights or Path(__file__).with_suffix(".npz"))
    return {"network": network, "paper": paper, "contrast": max(abs(paper - ink), 0.1) * (1 if ink < paper else -1)}


@jax.jit
def clues(frames: Array, camera: mrf.Camera, paper: float, contrast: float) -> tuple[list[Array], list[Array]]:
    """What the network is shown, with paper at 0 and ink at -1: two grids, and four numbers about the camera."""
    x, zoom, density = mrf.Real("x", camera.grid(frames)), camera.zoom, len(frames) / camera.zoom**2
    noise = jnp.maximum(camera.noise / abs(contrast), 0.01 * density**0.5)  # no camera is known better than this
    scaled = mrf.Camera(zoom, camera.psf, noise, camera.shifts, camera.angles, camera.radius)
    linear = mrf.observed(x, (frames - paper) / contrast, scaled) + mrf.smoothness(x, weight=2.0)
    rough = mrf.compile(linear).map(tol=2e-4, max_iterations=100)["x"]
    narrow = mrf.Camera(zoom, 0.3 * zoom, noise, camera.shifts, camera.angles, zoom)
    sampled = jax.grad(lambda image: narrow(image).sum())(rough) / density  # where the frames' pixels fall
    numbers = [camera.psf / 1.4, camera.psf / zoom / 0.5, (noise / density**0.5 / 0.04) ** 0.5, zoom / 2.7]
    return [2 * rough, sampled / 2], [*(2 * jnp.log(jnp.clip(n, 0.3, 3.5)) for n in numbers), 2 / len(frames) - 1]


def guess(grids: list[Array], numbers: list[Array], *, network: Any) -> tuple[Array, Array]:
    """`g`, and three spreads: of the truth about `g`, and of its differences to the right and downwards."""
    out = mrf.unet(network["unet"], grids, numbers)
    return (grids[0] + out[0]) / 2, FLOOR + jnp.exp(jnp.minimum(2 * out[1:] - 3, 1))


@mrf.clique(mrf.SITE)
def fidelity(x: Array, g: Array, beta: Array) -> Array:
    return beta * (x - g) ** 2


@mrf.clique(mrf.NEIGHBOURS_4)
def gated(x: Array, alpha: Array) -> Array:
    return alpha * (x[0] - x[1]) ** 2


def energy(frames: Array, camera: mrf.Camera, *, network: Any, paper: float, contrast: float) -> mrf.Energy:
    x = mrf.Real("x", camera.grid(frames))
    g, spreads = guess(*clues(frames, camera, paper, contrast), network=network)
    beta, right, down = jnp.exp(network["log_trust"])[:, None, None] / (2 * (contrast * spreads) ** 2)
    prior = fidelity(x, paper + contrast * g, beta) + gated(x, mrf.per_clique(right, down))
    return mrf.observed(x, frames, camera) + prior


def loss(truth: Array, frames: Array, camera: mrf.Camera, *, network: Any, paper: float, contrast: float) -> Array:
    """The RMSE of `g`; and for each spread, a score that is least when it is the RMS of what it stands for."""
    g, spreads = guess(*clues(frames, camera, paper, contrast), network=network)
    truth = (truth - paper) / contrast
    steps = jnp.diff(truth, axis=1, append=truth[:, -1:]), jnp.diff(truth, axis=0, append=truth[-1:])
    scores = jnp.mean(jnp.stack([jax.lax.stop_gradient(g) - truth, *steps]) ** 2 / spreads + spreads, axis=(1, 2))
    return jnp.sqrt(jnp.mean((g - truth) ** 2) + 0.02**2) + scores @ jnp.array([0.075, 0.005, 0.005])
