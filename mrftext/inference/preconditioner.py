"""Preconditioners for conjugate gradients, built from products with the Hessian alone."""

import operator
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft
import scipy.ndimage

from ..energy.fields import Values, float_dtype
from .problems import Curvature, signs

SPECTRAL_SIDES = range(8, 321)
"""The sides of a grid for which cosine transforms, as matrix products, cost less than the iterations they save."""


def preconditioner(curvature: Curvature) -> Callable[[Values], Values]:
    """An approximate inverse of the Hessian.

    Cliques alone are served by the diagonal. A term on whole grids, such as a blur, is far from diagonal, but
    nearly so in the cosine basis: there, a small grid takes less than half the iterations.
    """
    if curvature.local or not all(side in SPECTRAL_SIDES for v in curvature.diagonal.values() for side in v.shape):
        inverse = jax.tree.map(jnp.reciprocal, curvature.scales())
        return lambda v: jax.tree.map(operator.mul, inverse, v)

    scales = jax.tree.map(jax.lax.rsqrt, curvature.scales())

    def to_spectrum(v: Values) -> Values:
        return {name: _both_axes(_cosines, scales[name] * v[name]) for name in v}

    def from_spectrum(v: Values) -> Values:
        return {name: scales[name] * _both_axes(lambda n: _cosines(n).T, v[name]) for name in v}

    def gain(response: jax.Array) -> jax.Array:
        # The response to random signs, squared and averaged over nearby frequencies, estimates the length
        # of each row. Unlike an estimate of the diagonal it cannot come out negative.
        power = _both_axes(_average, response**2)
        return jax.lax.rsqrt(power + 1e-10 * power.mean() + 1e-20)

    probe = {name: signs(v.shape, 20 + n) for n, (name, v) in enumerate(scales.items())}
    gains = jax.tree.map(gain, to_spectrum(curvature.apply(from_spectrum(probe))))
    return lambda v: from_spectrum(jax.tree.map(operator.mul, gains, to_spectrum(v)))


def _cosines(size: int) -> np.ndarray:
    return scipy.fft.dct(np.eye(size), axis=0, norm="ortho")


def _average(size: int) -> np.ndarray:
    return scipy.ndimage.gaussian_filter1d(np.eye(size), 2.0, axis=0)


def _both_axes(matrix: Callable[[int], np.ndarray], grid: jax.Array) -> jax.Array:
    left, right = (matrix(size).astype(float_dtype()) for size in grid.shape)
    return jnp.matmul(jnp.matmul(left, grid, precision="highest"), right.T, precision="highest")
