"""What a tile of the sharp image sees of the frames: a window of each, and a camera for those windows."""

from typing import Any, NamedTuple

import numpy as np

from .camera import Camera
from .projection import Crop
from .tiles import LARGEST, STEP, Tile, tiles


class View(NamedTuple):
    """A tile's `camera`, and the rows and columns of each frame that make its window: `(frames, side)` each."""

    camera: Camera
    rows: np.ndarray
    columns: np.ndarray

    def cut(self, frames: Any) -> np.ndarray:
        """The windows of `(frames, rows, columns, ...)`, or of the first few. Borders are replicated, and masked."""
        windows = zip(np.asarray(frames), self.rows, self.columns, strict=False)
        return np.stack([frame[rows[:, None], columns] for frame, rows, columns in windows])


def burst_tiles(frames: Any, camera: Camera, margin: int, largest: int | None = LARGEST) -> list[Tile]:
    """A cover of the image behind `frames`, as from `tiles`. Lengths are in that image's pixels."""
    page, step = camera.grid(frames), STEP * camera.zoom
    cover = tiles(page, margin, largest, step=step, slack=_slack(camera))
    # A tile that spans the page has no slack that way, and a frame on its side would need some.
    sideways = (np.cos(2 * _angles(camera)) < 0).any() and np.greater_equal(cover[0].shape, page).any()
    return tiles(page, margin, None, step=step) if sideways and len(cover) > 1 else cover


def view(tile: Tile, camera: Camera) -> View:
    """Each frame's window is as large as the tile, and lies where the frame's shift and rotation bring the tile."""
    zoom, page, shape = camera.zoom, np.array(tile.page), np.array(tile.shape)
    size, side, origin = page // zoom, shape // zoom, tile.origin // zoom

    # The tile turns about its own centre. The turn of that centre about the page's becomes a shift.
    arm, angles = tile.origin + (shape - page) / 2, _angles(camera)
    back = np.array([[np.cos(angles), np.sin(angles)], [-np.sin(angles), np.cos(angles)]]).transpose(2, 0, 1)
    shifts = np.asarray(camera.shifts, float) + arm - back @ arm
    # Pixels just beyond the page still see it, so a window leans out over the page's border.
    outwards = (tile.origin + shape >= page).astype(int) - (tile.origin == 0)
    lean = back @ (outwards * (camera.radius + 2 * zoom + _slack(camera) * shape / 2))
    last = np.maximum(-(-size // STEP) * STEP - side, 0)
    corners = np.clip(origin + np.trunc((lean - shifts) / zoom), 0, last).astype(np.int32)

    crop = Crop(tile.extent, np.minimum(size - corners, side).astype(np.int32))
    rows, columns = (np.minimum(corners[:, n, None] + np.arange(side[n]), size[n] - 1) for n in range(2))
    return View(camera.cropped(shifts + zoom * (corners - origin), crop), rows, columns)


def _angles(camera: Camera) -> np.ndarray:
    return np.zeros(len(camera.shifts)) if camera.angles is None else np.asarray(camera.angles, float)


def _slack(camera: Camera) -> float:
    """The share of a tile's side that a turned window of its size can fail to cover."""
    angles = _angles(camera)
    return float(1 - 1 / (np.abs(np.cos(angles)) + np.abs(np.sin(angles))).max())
