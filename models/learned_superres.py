"""Park's prior with a small network in place of the patch search: no examples, no tuning.

    E(x) = sum_k |y_k - W_k x|^2 / (2 noise^2) + sum beta (x - g)^2 + sum alpha (x - x')^2

The network gives `g`, each pixel's `beta` and each pair's gate `alpha`: first from a linear restoration, then again
from the minimum of that energy. The posterior is Gaussian. `docs/learned.md` has the data and the limits.
"""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import mrftext as mrf

JOB = "superres"
MARGIN = 48


def prepare(frames: Array, *, weights: str = "") -> dict[str, Any]:
    return {
        "network": mrf.load_weights(weights or Path(__file__).with_suffix(".npz"), needs="unet"),
        **scale(*mrf.levels(frames[0])),
    }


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


def declare(frames: Array, camera: mrf.Camera, g: Array, spreads: Array, network: Any) -> mrf.Energy:
    """`spreads` are those of the truth about `g`, and of its steps to the right and downwards."""
    x, (beta, right, down) = mrf.Real("x", g.shape), jnp.exp(network["log_trust"])[:, None, None] / (2 * spreads**2)
    return mrf.observed(x, frames, camera) + fidelity(x, g, beta) + gated(x, mrf.per_clique(right, down))


@jax.jit
def passes(frames: Array, camera: mrf.Camera, network: Any, paper: float, contrast: float) -> list[Any]:
    """Each pass's `g`, its spreads and the minimum that they give, with paper at 0 and ink near -1."""
    field, zoom, density = mrf.Real("x", camera.grid(frames)), camera.zoom, len(frames) / camera.zoom**2
    noise = jnp.maximum(camera.noise / abs(contrast), 0.006 * density**0.5)  # no camera is known better than this
    frames, camera = (frames - paper) / contrast, camera.replace(noise=noise)
    linear = mrf.compile(mrf.observed(field, frames, camera) + mrf.smoothness(field, weight=4.0))
    x = g = rough = jax.lax.stop_gradient(linear.map(tol=2e-4, max_iterations=100)["x"])
    narrow = camera.replace(psf=0.3 * zoom, radius=zoom)
    sampled = jax.grad(lambda image: narrow(image).sum())(x) / density  # where the frames' pixels fall
    sizes = jnp.array([camera.psf / 1.4, camera.psf / zoom / 0.5, (noise / density**0.5 / 0.022) ** 0.5, zoom / 2.7])
    numbers, found = [*(2 * jnp.log(jnp.clip(sizes, 0.3, 3.5))), 2 / len(frames) - 1], []
    for n in (-1, 1):
        out = mrf.unet(network["unet"], [3 * x, 15 * (x - g), 5 * (rough - x), sampled / 2], [*numbers, n])
        g, spreads = x + out[0] / 3, 0.004 + jnp.exp(jnp.minimum(2 * out[1:] - 3, 1))
        x = mrf.compile(declare(frames, camera, g, spreads, network)).map({"x": g}, tol=1e-4)["x"]
        found.append((g, spreads, x))
    return found


@jax.jit
def guess(frames: Array, camera: mrf.Camera, network: Any, paper: float, contrast: float) -> tuple[Array, Array]:
    g, spreads, _ = passes(frames, camera, network, paper, contrast)[-1]
    return paper + contrast * g, abs(contrast) * spreads


def energy(frames: Array, camera: mrf.Camera, *, network: Any, paper: float, contrast: float) -> mrf.Energy:
    g, spreads = guess(frames, camera, network, paper, contrast)
    return declare(frames, camera, g, spreads, network)


def sampling(*, temperature: float = 1.0) -> dict[str, Any]:
    return {"temperature": temperature, "num_samples": 24}


def loss(truth: Array, frames: Array, camera: mrf.Camera, *, network: Any, paper: float, contrast: float) -> Array:
    """The log RMSE of each minimum and of `g`, and scores that are least when each spread is the true RMS."""
    truth, total = (truth - paper) / contrast, jnp.zeros(())
    steps = jnp.diff(truth, axis=1, append=truth[:, -1:]), jnp.diff(truth, axis=0, append=truth[-1:])
    for share, (g, spreads, x) in zip((0.2, 0.8), passes(frames, camera, network, paper, contrast), strict=True):
        of_x, of_g = (jnp.sqrt(jnp.mean((image - truth) ** 2) + 0.04**2) for image in (x, g))
        scores = jnp.mean(jnp.stack([jax.lax.stop_gradient(g) - truth, *steps]) ** 2 / spreads + spreads, axis=(1, 2))
        calibration = scores @ jnp.array([0.1, 0.004, 0.004]) / jax.lax.stop_gradient(of_g)
        total += share * (0.8 * jnp.log(of_x / 0.04) + 0.2 * jnp.log(of_g / 0.04) + calibration)
    return total
