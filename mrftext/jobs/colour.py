"""Giving a restored grey image the colours of its frames."""

import jax
import numpy as np
from scipy import ndimage

from ..compiler.posterior import compile
from ..energy.fields import Real
from ..factors.observation import observed
from ..factors.smoothness import smoothness
from ..imaging.arrays import as_grey
from ..imaging.camera import Camera
from ..imaging.tiles import Tile, stitch
from ..imaging.views import burst_tiles, view
from .padding import confine

MARGIN = 16
"""In frame pixels."""


def colourise(grey: np.ndarray, frames: np.ndarray, camera: Camera, largest: int | None) -> np.ndarray:
    """`(rows, columns, 3)` from the restored `grey` and the `(frames, rows, columns, 3)` that it came from.

    Among a few letters there is one ink and one paper, so colour is a linear function of grey. That function is
    fitted on softly restored images, and applied to the sharp one: coloured strokes get no fringes.
    """

    def colours(tile: Tile) -> np.ndarray:
        seen, (rows, columns) = view(tile, camera), tile.extent
        soft = np.asarray(_soft(np.moveaxis(seen.cut(frames), -1, 0), seen.camera, tile.extent))[:, :rows, :columns]
        return np.moveaxis(_transfer(np.moveaxis(soft, 0, -1), grey[tile.window], camera.zoom), -1, 0)

    return np.moveaxis(stitch(burst_tiles(frames[..., 0], camera, MARGIN * camera.zoom, largest), colours), 0, -1)


def _transfer(soft: np.ndarray, grey: np.ndarray, zoom: int) -> np.ndarray:
    guide = as_grey(soft.clip(-1, 2))[..., None]

    def mean(image: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter(image, 4 * zoom + 1, axes=(0, 1))

    tint = soft - guide
    slope = (mean(guide * tint) - mean(guide) * mean(tint)) / (mean(guide**2) - mean(guide) ** 2 + 3e-4)
    return (1 + mean(slope)) * grey[..., None] + mean(mean(tint) - slope * mean(guide))


@jax.jit
def _soft(planes: jax.Array, camera: Camera, extent: jax.Array) -> jax.Array:
    def solve(frames: jax.Array) -> jax.Array:
        x = Real("x", camera.grid(frames))
        weight = len(frames) / camera.noise**2 / 8  # smooths over about half a frame pixel
        energy = observed(x, frames, camera) + smoothness(x, weight=weight)
        return compile(confine(energy, x.shape, extent, {})).map(tol=1e-4)["x"]

    return jax.lax.map(solve, planes)
