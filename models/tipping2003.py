"""Tipping and Bishop's Gaussian process.

x - 0.5 ~ N(0, Z),   Z[n, m] = amplitude exp(-|v_n - v_m|^2 / reach^2)
"""

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

import mrftext as mrf

JOB = "superres"
start = mrf.bicubic


def whitener(size: int, reach: Array) -> Array:
    """`Z` is a Kronecker product, so each axis is whitened alone. The nugget keeps a long reach within float32."""
    gaps = jnp.arange(size)[:, None] - jnp.arange(size)
    covariance = jnp.exp(-((gaps / reach) ** 2)) + 1e-4 * jnp.eye(size)
    inverse = solve_triangular(jnp.linalg.cholesky(covariance), jnp.eye(size), lower=True)
    return jnp.where(jnp.abs(inverse) > 1e-12, inverse, 0)


@mrf.least_squares
def gaussian_process(x: Array, *, down: Array, across: Array) -> Array:
    return down @ (x - 0.5) @ across.T


def energy(frames: Array, camera: mrf.Camera, *, amplitude: float = 0.04, reach: float = 1.0) -> mrf.Energy:
    x = mrf.Real("x", camera.grid(frames))
    down, across = (whitener(size, jnp.asarray(reach)) for size in x.shape)
    return mrf.observed(x, frames, camera) + gaussian_process(x, down=down, across=across) / amplitude
