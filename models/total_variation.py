"""Total variation: the length of the gradient, rounded off near zero."""

import jax.numpy as jnp
from jax import Array

import mrftext as mrf

JOB = "superres"
MARGIN = 32
start = mrf.bicubic


@mrf.clique(mrf.Stencil([(0, 0), (0, 1), (1, 0)]))
def variation(x: Array, *, rounding: float) -> Array:
    return jnp.sqrt((x[1] - x[0]) ** 2 + (x[2] - x[0]) ** 2 + rounding**2)


def energy(frames: Array, camera: mrf.Camera, *, weight: float = 3.0, rounding: float = 0.01) -> mrf.Energy:
    x = mrf.Real("x", camera.grid(frames))
    return mrf.observed(x, frames, camera) + weight * variation(x, rounding=rounding)
