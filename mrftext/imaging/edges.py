"""Canny's edge detector in JAX, with the conventions of `skimage.feature.canny`."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .filters import gaussian
from .flood import flood
from .reals import as_one_array, as_real
from .whites import AnyArray, holds_levels

_STEEPEST = 4 * 2**0.5
"""No image on [0, 1] has a greater Sobel magnitude, since neither derivative passes 4."""


class Gradient(NamedTuple):
    """Sobel derivatives and their length, each `(rows, columns)`. A ramp of slope 1 gives 8."""

    down: Array
    right: Array
    magnitude: Array


def canny(image: ArrayLike, *, sigma: float = 1.0, low: ArrayLike = 0.1, high: ArrayLike = 0.2) -> Array:
    """Canny's edges, equal to scikit-image's except where rounding decides a tie.

    For thresholds relative to the page, call the two stages::

        slope = gradient(image, sigma=0.6)
        edges = trace_edges(slope, 0.1 * slope.magnitude.max(), 0.4 * slope.magnitude.max())

    Args:
        image: `(rows, columns)`, on the scale of `gaussian`: the white of uint8 and uint16 is 1.
        sigma: Standard deviation of the blur, in pixels. Static.
        low, high: Absolute thresholds on the Sobel magnitude, on that scale. They may be traced.

    Returns:
        `(rows, columns)` booleans. The outermost pixels are never edges.
    """
    given = as_one_array(image)
    if not isinstance(high, jax.core.Tracer):
        _check_scale(given, np.asarray(high))
    return _canny(as_real(given), sigma, low, high)


def _check_scale(image: AnyArray, high: np.ndarray) -> None:
    """Refuse integers that are on one scale with thresholds on another: all would be edges, or none."""
    if image.dtype.kind not in "iu" or image.size == 0:
        return
    threshold_in_levels = high.min() > _STEEPEST
    if holds_levels(image) and threshold_in_levels:
        raise ValueError(
            f"canny scales {image.dtype} so that white is 1, and no edge then reaches the high threshold. Divide both "
            "thresholds by the value of white, or pass `image.astype(float)` to keep the grey levels"
        )
    if holds_levels(image) or threshold_in_levels or isinstance(image, jax.core.Tracer):
        return
    if (brightest := np.asarray(image).max()) > 1:
        raise ValueError(
            f"canny cannot tell the white of {image.dtype} values that reach {brightest}, and its thresholds suit "
            "a white of 1. Divide the image by the value of white"
        )


@partial(jax.jit, static_argnames="sigma")
def _canny(image: ArrayLike, sigma: float, low: ArrayLike, high: ArrayLike) -> Array:
    return trace_edges(_gradient(image, sigma), low, high)


def gradient(image: ArrayLike, *, sigma: float = 1.0) -> Gradient:
    """The Sobel gradient of a `(rows, columns)` image after `gaussian` has blurred it by `sigma` pixels.

    Where the image is flat, the derivative of the magnitude is taken to be 0.
    """
    return _gradient(as_real(image), sigma)


@partial(jax.jit, static_argnames="sigma")
def _gradient(image: ArrayLike, sigma: float) -> Gradient:
    if jnp.ndim(image) != 2:
        raise ValueError(
            f"edges need a grey image (rows, columns), not {jnp.shape(image)}: convert colour with mrf.as_grey, "
            "and use jax.vmap over a batch"
        )
    smooth = jnp.pad(gaussian(image, sigma), 1, mode="edge")
    down = smooth[2:] - smooth[:-2]
    down = 2 * down[:, 1:-1] + (down[:, :-2] + down[:, 2:])
    right = smooth[:, 2:] - smooth[:, :-2]
    right = 2 * right[1:-1] + (right[:-2] + right[2:])
    return Gradient(down, right, _length(down, right))


@jax.custom_jvp
def _length(down: Array, right: Array) -> Array:
    return jnp.sqrt(down * down + right * right)


@_length.defjvp
def _length_tangent(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """The square root has an infinite slope at 0. The length has the subgradient 0 there."""
    down, right = primals
    down_tangent, right_tangent = tangents
    length = _length(down, right)
    divisor = jnp.where(length > 0, length, jnp.inf)
    return length, down / divisor * down_tangent + right / divisor * right_tangent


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
