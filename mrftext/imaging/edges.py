"""Canny's edge detector in JAX, with the conventions of `skimage.feature.canny`."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from .filters import gaussian
from .flood import flood


class Gradient(NamedTuple):
    """Sobel derivatives and their length, each `(rows, columns)`. A ramp of slope 1 gives 8."""

    down: Array
    right: Array
    magnitude: Array


@partial(jax.jit, static_argnames="sigma")
def canny(image: ArrayLike, *, sigma: float = 1.0, low: ArrayLike = 0.1, high: ArrayLike = 0.2) -> Array:
    """Canny's edges, equal to scikit-image's except where rounding decides a tie.

    For thresholds relative to the page, call the two stages::

        slope = gradient(image, sigma=0.6)
        edges = trace_edges(slope, 0.1 * slope.magnitude.max(), 0.4 * slope.magnitude.max())

    Args:
        image: `(rows, columns)`, taken as it is: integers are not rescaled.
        sigma: Standard deviation of the blur, in pixels. Static.
        low, high: Absolute thresholds on the Sobel magnitude. They may be traced.

    Returns:
        `(rows, columns)` booleans. The outermost pixels are never edges.
    """
    return trace_edges(gradient(image, sigma=sigma), low, high)


@partial(jax.jit, static_argnames="sigma")
def gradient(image: ArrayLike, *, sigma: float = 1.0) -> Gradient:
    """The Sobel gradient of a `(rows, columns)` image after a Gaussian blur of `sigma` pixels."""
    if jnp.ndim(image) != 2:
        raise ValueError(f"edges need a grey image (rows, columns), not {jnp.shape(image)}; vmap over a batch")
    smooth = jnp.pad(gaussian(image, sigma), 1, mode="edge")
    down = smooth[2:] - smooth[:-2]
    down = 2 * down[:, 1:-1] + (down[:, :-2] + down[:, 2:])
    right = smooth[:, 2:] - smooth[:, :-2]
    right = 2 * right[1:-1] + (right[:-2] + right[2:])
    return Gradient(down, right, jnp.sqrt(down * down + right * right))


@jax.jit
def trace_edges(slope: Gradient, low: ArrayLike, high: ArrayLike) -> Array:
    """The 8-connected ridges of the gradient's magnitude that stay at or above `low` and reach `high`."""
    if min(slope.magnitude.shape) < 3:
        return jnp.zeros(slope.magnitude.shape, bool)
    magnitude = slope.magnitude[1:-1, 1:-1]
    weak = _ridges(slope) & (magnitude >= low) & (magnitude > 0)
    return jnp.pad(flood(magnitude >= high, weak), 1)


def _ridges(slope: Gradient) -> Array:
    """Interior pixels whose magnitude is no less than that interpolated a step up and down the gradient."""
    rows, columns = slope.magnitude.shape

    def at(row: int, column: int) -> Array:
        return slope.magnitude[1 + row : rows - 1 + row, 1 + column : columns - 1 + column]

    down, right = slope.down[1:-1, 1:-1], slope.right[1:-1, 1:-1]
    steep = abs(down) > abs(right)
    same_sign = (down > 0) == (right > 0)
    larger = jnp.maximum(abs(down), abs(right))
    share = jnp.minimum(abs(down), abs(right)) / jnp.where(larger > 0, larger, 1)

    def beside(step: int) -> Array:
        straight = jnp.where(steep, jnp.where(same_sign, at(step, 0), at(-step, 0)), at(0, step))
        diagonal = jnp.where(same_sign, at(step, step), at(-step, step))
        return diagonal * share + straight * (1 - share)

    return (beside(1) <= at(0, 0)) & (beside(-1) <= at(0, 0))
