"""Capel's Huber prior: smooth where the image is flat, and tolerant of edges."""

import jax
import jax.numpy as jnp

import mrftext as mrf

JOB = "superres"
MARGIN = 32

DIAGONALS = mrf.Stencil([(0, 0), (1, 1)], [(0, 0), (1, -1)])


@mrf.clique(mrf.NEIGHBOURS_4)
def huber(x: jax.Array, *, threshold: float, distance: float) -> jax.Array:
    """Quadratic in a slope below `threshold`, and linear above it."""
    d = jnp.abs(x[0] - x[1]) / distance
    return jnp.where(d < threshold, d**2, 2 * threshold * d - threshold**2)


def energy(frames: jax.Array, camera: mrf.Camera, *, weight: float = 25.0, threshold: float = 0.02) -> mrf.Energy:
    x = mrf.Real("x", camera.grid(frames))
    straight = huber(x, threshold=threshold, distance=1)
    diagonal = huber.on(DIAGONALS)(x, threshold=threshold, distance=2**0.5)
    return mrf.observed(x, frames, camera) + weight * (straight + diagonal)


def start(frames: jax.Array, camera: mrf.Camera) -> jax.Array:
    return mrf.bicubic(frames, camera)


def options(*, tol: float = 1e-4) -> dict[str, float]:
    return {"tol": tol}
