"""Park's prior with a small network in place of the patch search: no examples, no tuning.

    E(x) = sum_k |y_k - W_k x|^2 / (2 noise^2) + sum beta (x - g)^2 + sum alpha (x - x')^2

The network gives `g`, each pixel's `beta` and each pair's gate `alpha`: first from a linear restoration, then again
from the minimum of that energy. The posterior is Gaussian. `docs/learned.md` has the data and the limits.
"""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import mrftext as mrf

JOB = "superres"
MARGIN = 48


def prepare(frames: Array, *, weights: str = "") -> dict[str, Any]:
    return {
        "network": mrf.load_weights(weights or Path(__file__).with_suffix(".npz"), needs="unet"),
        **scale(mrf.levels(frames[0])[0], paper_under_text(frames[0])),
    }


def paper_under_text(frame: Array) -> float:
    """The median level of the ground where the marks are. Most of the frame may be a desk, or a coloured band."""
    ground = mrf.shading(frame)
    marks = (np.asarray(frame) - ground) ** 2 + np.finfo(np.float32).eps
    return float(np.quantile(ground, 0.5, weights=marks, method="inverted_cdf"))


def scale(ink: float, paper: float) -> dict[str, float]:
    """Ink is taken to be black, or white on a negative, unless it is fainter than blur can explain."""
    room = paper if ink < paper else 1 - paper
    return {"paper": paper, "contrast": max(min(3 * abs(paper - ink), room), 0.15) * (1 if ink < paper else -1)}


@mrf.clique(mrf.SITE)
def fidelity(x: Array, g: Array, beta: Array) -> Array:
    return beta * (x - g) ** 2


@mrf.clique(mrf.NEIGHBOURS_4)
def gated(x: Array, alpha: Array) -> Array:
    return alpha * (x[0] - x[1]) ** 2


def declare(frames: Array, camera: mrf.Camera, g: Array, weights: Any) -> mrf.Energy:
    x, (beta, right, down) = mrf.Real("x", g.shape), weights
    return mrf.observed(x, frames, camera) + fidelity(x, g, beta) + gated(x, mrf.per_clique(right, down))


@jax.jit
def setting(frames: Array, camera: mrf.Camera, paper: float, contrast: float) -> tuple[Any, ...]:
    """The problem with paper at 0 and ink near -1, a plain smoothness prior, and what the network is told."""
    zoom, density, zero = camera.zoom, len(frames) / camera.zoom**2, jnp.zeros(camera.grid(frames))
    noise = jnp.maximum(camera.noise / abs(contrast), 0.006 * density**0.5)  # no camera is known better than this
    narrow = camera.replace(psf=0.3 * zoom, radius=zoom)
    sampled = jax.grad(lambda image: narrow(image).sum())(zero) / density  # where the frames' pixels fall
    sizes = jnp.array([camera.psf / 1.4, camera.psf / zoom / 0.5, (noise / density**0.5 / 0.022) ** 0.5, zoom / 2.7])
    clues = sampled, [*(2 * jnp.log(jnp.clip(sizes, 0.3, 3.5))), 2 / len(frames) - 1]
    return (frames - paper) / contrast, camera.replace(noise=noise), zero, (zero, zero + 4, zero + 4), clues


@jax.jit
def guess(x: Array, g: Array, rough: Array, clues: Any, turn: float, network: Any) -> tuple[Any, ...]:
    """A better `g`; the spreads of the truth about it, and of its steps right and down; and their weights."""
    out = mrf.unet(network["unet"], [3 * x, 15 * (x - g), 5 * (rough - x), clues[0] / 2], [*clues[1], turn])
    spreads = 0.004 + jnp.exp(jnp.minimum(2 * out[1:] - 3, 1))
    return x + out[0] / 3, spreads, tuple(jnp.exp(network["log_trust"])[:, None, None] / (2 * spreads**2))


def passes(frames: Array, camera: mrf.Camera, network: Any, paper: float, contrast: float, solved: int) -> list[Any]:
    """Each pass's `guess`, and for the first `solved` of them the minimum that it gives."""
    frames, camera, zero, smooth, clues = setting(frames, camera, paper, contrast)

    def solve(g: Array, weights: Any, tol: float = 1e-4, most: int = 2000) -> Array:
        return mrf.compile(declare(frames, camera, g, weights)).map({"x": g}, tol=tol, max_iterations=most)["x"]

    x = g = rough = jax.lax.stop_gradient(solve(zero, smooth, tol=2e-4, most=100))
    found = []
    for n in range(2):
        g, spreads, weights = guess(x, g, rough, clues, 2.0 * n - 1, network)
        found.append((g, spreads, weights, x := solve(g, weights) if n < solved else g))
    return found


def energy(frames: Array, camera: mrf.Camera, *, network: Any, paper: float, contrast: float) -> mrf.Energy:
    g, _, weights, _ = passes(frames, camera, network, paper, contrast, solved=1)[-1]
    return declare(frames, camera, paper + contrast * g, [weight / contrast**2 for weight in weights])


def options(*, tol: float = 4e-6) -> dict[str, Any]:
    """Blank paper weighs a thousand times an edge, and rounding there stalls a solve near 1e-6."""
    return {"tol": tol}


def sampling(*, temperature: float = 1.0) -> dict[str, Any]:
    return {"temperature": temperature, "num_samples": 24}


def loss(truth: Array, frames: Array, camera: mrf.Camera, *, network: Any, paper: float, contrast: float) -> Array:
    """The log RMSE of each minimum and of `g`, and scores that are least when each spread is the true RMS."""
    truth, total = (truth - paper) / contrast, jnp.zeros(())
    steps = jnp.diff(truth, axis=1, append=truth[:, -1:]), jnp.diff(truth, axis=0, append=truth[-1:])
    found = passes(frames, camera, network, paper, contrast, solved=2)
    for share, (g, spreads, _, x) in zip((0.2, 0.8), found, strict=True):
        of_x, of_g = (jnp.sqrt(jnp.mean((image - truth) ** 2) + 0.04**2) for image in (x, g))
        scores = jnp.mean(jnp.stack([jax.lax.stop_gradient(g) - truth, *steps]) ** 2 / spreads + spreads, axis=(1, 2))
        calibration = scores @ jnp.array([0.1, 0.004, 0.004]) / jax.lax.stop_gradient(of_g)
        total += share * (0.8 * jnp.log(of_x / 0.04) + 0.2 * jnp.log(of_g / 0.04) + calibration)
    return total
