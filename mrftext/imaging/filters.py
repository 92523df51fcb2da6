"""Separable filters in JAX."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from ..energy.stages import apart
from .reals import as_real

Border = Literal["inside", "constant", "nearest", "reflect", "mirror"]

# SciPy's names for the borders, and NumPy's for the same padding.
_PADDING = {
    "inside": "constant",
    "constant": "constant",
    "nearest": "edge",
    "reflect": "symmetric",
    "mirror": "reflect",
}
_TRUNCATE = 4.0
_TAPS_PER_PASS = 17


def gaussian(image: ArrayLike, sigma: ArrayLike, *, radius: int | None = None, mode: Border = "inside") -> Array:
    """Blur the last two axes with weights proportional to `exp(-d^2 / (2 sigma^2))`.

    Args:
        image: `(..., rows, columns)`. uint8 and uint16 are scaled so that white is 1; other numbers are not.
        sigma: Standard deviation in pixels; 0 changes nothing. It may be traced if `radius` is given.
        radius: The kernel has `2 radius + 1` taps a side. The default is `4 sigma`, rounded, as in SciPy.
        mode: `"inside"` normalises the weights over the pixels inside the image. `"constant"` (zero),
            `"nearest"`, `"reflect"` and `"mirror"` extend the image as `scipy.ndimage` does.

    Returns:
        A float array of the image's shape.
    """
    image = jnp.asarray(as_real(image))
    image = image.astype(jnp.result_type(image, float))
    if image.ndim < 2:
        raise ValueError(f"gaussian needs an image of shape (..., rows, columns), not {image.shape}")
    if mode not in _PADDING:
        raise ValueError(f"mode must be one of {', '.join(_PADDING)}, not {mode!r}")
    if not isinstance(sigma, jax.core.Tracer):
        width = float(sigma)  # type: ignore[arg-type]
        if not 0 <= width < float("inf"):
            raise ValueError(f"sigma must be finite and not negative, not {width}")
        radius = int(_TRUNCATE * width + 0.5) if radius is None else radius
    if radius is None:
        raise ValueError("a traced sigma cannot set the kernel's size: give radius= as well")
    if radius < 0:
        raise ValueError(f"radius must not be negative, not {radius}")

    offsets = jnp.arange(-radius, radius + 1, dtype=image.dtype)
    taps = jnp.exp(-0.5 * (offsets / jnp.maximum(jnp.asarray(sigma, image.dtype), 1e-3)) ** 2)
    taps /= taps.sum()
    blurred: Array = _correlate(_correlate(image, taps, -2, mode), taps, -1, mode)
    if mode == "inside":
        rows, columns = (_correlate(jnp.ones(n, taps.dtype), taps, -1, mode) for n in blurred.shape[-2:])
        blurred = blurred * (1 / rows[:, None]) * (1 / columns)
    return blurred


def local_maximum(image: ArrayLike, radius: int) -> Array:
    """The largest value within `radius` rows and columns of each pixel, on the scale of `gaussian`."""
    result = jnp.asarray(as_real(image))
    for axis, size in enumerate(result.shape):
        padded = jnp.pad(result, [(radius * (n == axis),) * 2 for n in (0, 1)], constant_values=-jnp.inf)
        result = apart(functools.partial(_largest, size=size, axis=axis), padded)
    return result


def _largest(padded: Array, size: int, axis: int) -> Array:
    views = (lax.slice_in_dim(padded, n, n + size, axis=axis) for n in range(padded.shape[axis] - size + 1))
    return functools.reduce(jnp.maximum, views)


@functools.partial(jax.jit, static_argnames=("axis", "mode"))
def _correlate(image: Array, taps: Array, axis: int, mode: Border) -> Array:
    """Correlate one axis with an odd number of taps, as a sum of unit-stride slices.

    Slices beat XLA's one-channel convolution on the CPU, and keep full precision on accelerators.
    """
    size, radius = image.shape[axis], len(taps) // 2
    padding = [(0, 0)] * image.ndim
    padding[axis] = (radius, radius)
    padded = jnp.pad(image, padding, mode=_PADDING[mode])

    def add_tap(k: Array | int, total: Array) -> Array:
        return total + taps[k] * lax.dynamic_slice_in_dim(padded, k, size, axis)

    return lax.fori_loop(0, len(taps), add_tap, jnp.zeros_like(image), unroll=_TAPS_PER_PASS)
