"""Smoothing the outlines of characters by diffusing their distance image, after Shirai and others (2013)."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from scipy import ndimage

from .filters import gaussian
from .masks import as_mask
from .missing import complete
from .tiles import stitch, tiles

_TILE = 512


def signed_distance(ink: ArrayLike) -> NDArray[np.float32]:
    """The distance to the outline, positive inside the ink. The outline runs between pixels, so none is at 0.

    `ink` is a mask: booleans, 0 and 1, 0 and 255, or spins.
    """
    ink = as_mask(ink)
    if ink.all() or not ink.any():
        return np.full(ink.shape, max(ink.shape) * (1 if ink.all() else -1), np.float32)
    inside, outside = (ndimage.distance_transform_edt(side).astype(np.float32) for side in (ink, ~ink))
    return np.where(ink, inside - 0.5, 0.5 - outside)


def smooth_distance(
    distance: ArrayLike,
    *,
    steps: int = 30,
    ratio: float = 1.0,
    dt: float = 0.25,
    sigma: float = 1.5,
    window: int = 5,
    sharpness: float = 20.0,
) -> NDArray[np.float32]:
    """Diffuse along the outlines more than across them: `D += dt trace(T H)`. Runs outside `jit`.

    `H` is the Hessian of `D`. With the structure tensor's eigenvalues `l+ >= l-`, normal `n` and tangent `t`,
    `T = n n' / (1 + q) + t t' / sqrt(1 + q)`, where `q = kappa (l+ + l-)` and `kappa = sharpness / std(sqrt(l-))`
    over the whole first image.

    Args:
        steps: how many; 0 changes nothing.
        ratio: the image is resized by this before the diffusion, and back after it.
        dt: the time step, at most 0.25 for stability.
        sigma, window: the Gaussian that smooths the structure tensor.
    """
    if steps < 0 or not 0 < ratio <= 1 or not 0 < dt <= 0.25 or window < 1 or window % 2 == 0 or sharpness < 0:
        raise ValueError(
            "The smoothing needs steps >= 0, 0 < ratio <= 1, 0 < dt <= 0.25, an odd window and sharpness >= 0; "
            f"got {steps}, {ratio}, {dt}, {window} and {sharpness}."
        )
    full = np.asarray(complete(distance), np.float32)
    if steps == 0:
        return full
    small = _resize(full, [max(round(ratio * side), 1) for side in full.shape])
    margin = window + math.ceil(4 * math.sqrt(2 * steps * dt))
    cover = tiles(small.shape, margin, _TILE)
    spread = stitch(cover, lambda tile: _weakest(tile.cut(small), tile.extent, sigma, window)).std(dtype=float)
    kappa = sharpness / max(spread, 1e-6)
    smooth = stitch(cover, lambda tile: _diffuse(tile.cut(small), tile.extent, steps, dt, kappa, sigma, window))
    return _resize(smooth, full.shape)


def _resize(image: NDArray[np.float32], shape: ArrayLike) -> NDArray[np.float32]:
    return np.asarray(Image.fromarray(image).resize(tuple(np.flip(shape)), Image.Resampling.BICUBIC))


def _replicated(grids: jax.Array, extent: jax.Array) -> jax.Array:
    """A tile whose padding repeats the last row and column of the page."""
    for axis in (-2, -1):
        inside = jax.lax.broadcasted_iota(int, grids.shape, grids.ndim + axis) < extent[axis]
        grids = jnp.where(inside, grids, jax.lax.dynamic_index_in_dim(grids, extent[axis] - 1, grids.ndim + axis))
    return grids


def _tensor(distance: jax.Array, extent: jax.Array, sigma: float, window: int) -> jax.Array:
    """The structure tensor's entries `(yy, xx, xy)`."""
    padded = jnp.pad(distance, 1, mode="edge")
    down, across = (padded[2:, 1:-1] - padded[:-2, 1:-1]) / 2, (padded[1:-1, 2:] - padded[1:-1, :-2]) / 2
    products = _replicated(jnp.stack([down**2, across**2, down * across]), extent)
    return gaussian(products, sigma, radius=window // 2, mode="nearest")


@functools.partial(jax.jit, static_argnames=("sigma", "window"))
def _weakest(distance: jax.Array, extent: jax.Array, sigma: float, window: int) -> jax.Array:
    """`sqrt(l-)`."""
    yy, xx, xy = _tensor(_replicated(distance, extent), extent, sigma, window)
    return jnp.sqrt(jnp.maximum(yy + xx - jnp.hypot(yy - xx, 2 * xy), 0) / 2)


@functools.partial(jax.jit, static_argnames=("sigma", "window"))
def _diffuse(
    distance: jax.Array, extent: jax.Array, steps: int, dt: float, kappa: float, sigma: float, window: int
) -> jax.Array:
    def step(_: jax.Array, d: jax.Array) -> jax.Array:
        d = _replicated(d, extent)
        yy, xx, xy = _tensor(d, extent, sigma, window)
        p = jnp.pad(d, 1, mode="edge")
        dyy, dxx = p[2:, 1:-1] + p[:-2, 1:-1] - 2 * d, p[1:-1, 2:] + p[1:-1, :-2] - 2 * d
        dxy = (p[2:, 2:] + p[:-2, :-2] - p[2:, :-2] - p[:-2, 2:]) / 4
        # Half the second derivative along the normal less that along the tangent, by the double angle.
        lean = ((yy - xx) * (dyy - dxx) / 2 + 2 * xy * dxy) * jax.lax.rsqrt((yy - xx) ** 2 + 4 * xy**2 + 1e-20)
        along = jax.lax.rsqrt(1 + kappa * (yy + xx))
        return d + dt * (along**2 * ((dyy + dxx) / 2 + lean) + along * ((dyy + dxx) / 2 - lean))

    return jax.lax.fori_loop(0, steps, step, distance)
