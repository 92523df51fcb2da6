"""Plain interpolation of a frame: the baseline, and a start for the solvers."""

from typing import Any

import jax
import jax.numpy as jnp

from .camera import Camera


@jax.jit
def bicubic(frames: Any, camera: Camera) -> jax.Array:
    """The first frame enlarged onto the image's grid with Keys' cubic, its shift undone, borders replicated.

    Args:
        frames: `(frames, rows, columns)`, or one frame.
        camera: gives the zoom and the first frame's shift.
    """
    image = jnp.asarray(frames, camera.shifts.dtype)
    image = image[0] if image.ndim == 3 else image
    for axis in range(2):
        at = (jnp.arange(camera.zoom * len(image)) - (camera.zoom - 1) / 2 - camera.shifts[0, axis]) / camera.zoom
        taps = jnp.floor(at) + jnp.arange(-1, 3)[:, None]
        d = jnp.abs(at - taps)
        weights = jnp.where(d <= 1, (1.5 * d - 2.5) * d * d + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2)
        rows = jnp.clip(taps, 0, len(image) - 1).astype(int)
        image = sum(weights[n, :, None] * image[rows[n]] for n in range(4)).T  # type: ignore[union-attr]
    return image
