"""Plain interpolation of a frame: the baseline, and a start for the solvers."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .camera import Camera
from .reals import as_real
from .tiles import Tile, stitch
from .views import burst_tiles, view


def bicubic(frames: Any, camera: Camera) -> jax.Array:
    """The first frame enlarged onto the image's grid with Keys' cubic, its motion undone, borders replicated.

    Args:
        frames: `(frames, rows, columns)`, or one frame. uint8 and uint16 are scaled so that white is 1.
        camera: gives the zoom and the first frame's shift and angle.
    """
    return _bicubic(as_real(frames), camera)


@jax.jit
def _bicubic(frames: Any, camera: Camera) -> jax.Array:
    image = jnp.asarray(frames, camera.shifts.dtype)
    image = image[0] if image.ndim == 3 else image
    zoom, shape = camera.zoom, camera.grid(image)
    first = camera.shifts[0] + (zoom - 1) / 2
    if camera.angles is None:
        for axis in range(2):
            rows, weights = _taps((jnp.arange(shape[axis]) - first[axis]) / zoom, len(image))
            image = sum(weights[n, :, None] * image[rows[n]] for n in range(4)).T  # type: ignore[union-attr]
        return image
    middle = (np.array(shape) - 1) / 2
    down, across = jnp.arange(shape[0])[:, None] - middle[0], jnp.arange(shape[1]) - middle[1]
    cos, sin = jnp.cos(camera.angles[0]), jnp.sin(camera.angles[0])
    rows, tall = _taps((cos * down + sin * across + middle[0] - first[0]) / zoom, image.shape[0])
    columns, wide = _taps((cos * across - sin * down + middle[1] - first[1]) / zoom, image.shape[1])
    return jnp.sum(tall[:, None] * wide * image[rows[:, None], columns], axis=(0, 1))


def _taps(at: jax.Array, size: int) -> tuple[jax.Array, jax.Array]:
    """The four pixels about each position along an axis, and their weights: `(4, ...)` each."""
    taps = jnp.stack([jnp.floor(at) + n for n in range(-1, 3)])
    d = jnp.abs(at - taps)
    weights = jnp.where(d <= 1, (1.5 * d - 2.5) * d * d + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2)
    return jnp.clip(taps, 0, size - 1).astype(int), weights


def bicubic_page(frames: Any, camera: Camera) -> np.ndarray:
    """`bicubic` of `(frames, rows, columns)` in tiles, so that pages of any size share its programs. Outside `jit`."""

    def enlarge(tile: Tile) -> jax.Array:
        seen = view(tile, camera)
        return bicubic(seen.cut(np.asarray(frames)[:1]), seen.camera)

    return stitch(burst_tiles(frames, camera, margin=camera.radius + 6 * camera.zoom), enlarge)
