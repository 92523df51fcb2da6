"""Giving restored grey images the colours of their frames."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from scipy import ndimage, special

from ..compiler.posterior import compile
from ..energy.fields import Real
from ..factors.observation import observed
from ..factors.smoothness import smoothness
from ..imaging.camera import Camera
from ..imaging.tiles import Tile, stitch
from ..imaging.views import burst_tiles, view
from .channels import BRIGHTNESS, LEAST_GRADIENT, LEAST_SHARE, Channel
from .padding import confine

MARGIN = 16
"""In frame pixels."""
REACH = 2
"""Colour is fitted over this many frame pixels on each side."""
RIDGE = 3e-4
"""Where a channel's variance is under this, it is mostly noise, and the fit falls back on the channel's own axis."""
DECISIVENESS = 4
"""A channel's weight is this power of its votes, so that one channel nearly always has it all."""
FEWEST_VOTES = 1e-6
"""Keeps the logarithm finite on perfectly flat paper, where any channel serves."""


class Restored(NamedTuple):
    """A channel's sharp image, and its standard deviation if that was asked for."""

    channel: Channel
    image: np.ndarray
    uncertainty: np.ndarray | None


def colourise(
    restored: Sequence[Restored], frames: np.ndarray, camera: Camera, largest: int | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """The `(rows, columns, 3)` image behind `(frames, rows, columns, 3)`, and the uncertainty of the channels used.

    Among a few letters there is one ink and one paper, so colour is a linear function of any channel that tells them
    apart. That function is fitted on softly restored images, and applied to the sharp one: strokes get no fringes.
    """
    (brightness,) = (part.image for part in restored if part.channel is BRIGHTNESS)

    def colours(tile: Tile) -> tuple[np.ndarray, np.ndarray | None]:
        seen = view(tile, camera)
        rows, columns = tile.extent
        planes = _soft(np.moveaxis(seen.cut(frames), -1, 0), seen.camera, tile.extent)
        soft = np.moveaxis(np.asarray(planes)[:, :rows, :columns], 0, -1)
        shares = _shares([part.channel for part in restored], soft, camera.zoom)
        image, spreads = np.zeros_like(soft), []
        for share, (channel, sharp, uncertainty) in zip(shares, restored, strict=True):
            image += share[..., None] * _transfer(soft, channel, sharp[tile.window], camera.zoom)
            if uncertainty is not None:
                spreads.append(share * uncertainty[tile.window])
        # Where JPEG has halved the resolution of colour, even a faint difference in brightness holds more detail.
        image += (brightness[tile.window] - BRIGHTNESS.of(image))[..., None]
        return np.moveaxis(image, -1, 0), np.sum(spreads, axis=0) if spreads else None

    image, uncertainty = stitch(burst_tiles(frames[..., 0], camera, MARGIN * camera.zoom, largest), colours)
    return np.moveaxis(image, 0, -1), uncertainty


def _local_mean(image: np.ndarray, zoom: int) -> np.ndarray:
    return ndimage.uniform_filter(image, 2 * REACH * zoom + 1, axes=(0, 1))


def _shares(channels: Sequence[Channel], soft: np.ndarray, zoom: int) -> np.ndarray:
    """`(channels, rows, columns)`, adding up to 1. Brightness is preferred: JPEG and cameras keep it sharpest."""
    if len(channels) == 1:
        return np.ones((1, *soft.shape[:2]), np.float32)

    def strength(channel: Channel) -> np.ndarray:
        squared = np.sum(np.square(np.gradient(soft @ channel.unit)), axis=0) * zoom**2
        return squared / LEAST_SHARE if channel is BRIGHTNESS else squared

    # Each pixel on an edge has one vote, so that the strong edge of a band does not outvote the text beside it.
    strengths = np.stack([strength(channel) for channel in channels], axis=-1)
    votes = strengths / (strengths.sum(axis=-1, keepdims=True) + LEAST_GRADIENT**2)
    local = _local_mean(_local_mean(votes, zoom), zoom).clip(FEWEST_VOTES)
    return np.moveaxis(special.softmax(DECISIVENESS * np.log(local), axis=-1), -1, 0)


def _transfer(soft: np.ndarray, channel: Channel, sharp: np.ndarray, zoom: int) -> np.ndarray:
    """The local least-squares fit of the `soft` colours to their `channel`, at that channel's `sharp` values."""
    mean = functools.partial(_local_mean, zoom=zoom)
    guide = channel.of(soft)[..., None]
    tint = soft - guide * channel.axis
    covariance = mean(guide * tint) - mean(guide) * mean(tint)
    variance = mean(guide**2) - mean(guide) ** 2
    slope = covariance / (variance + RIDGE)
    offset = mean(tint) - slope * mean(guide)
    return (channel.axis + mean(slope)) * sharp[..., None] + mean(offset)


@jax.jit
def _soft(planes: jax.Array, camera: Camera, extent: jax.Array) -> jax.Array:
    def solve(frames: jax.Array) -> jax.Array:
        x = Real("x", camera.grid(frames))
        weight = len(frames) / camera.noise**2 / 8  # smooths over about half a frame pixel
        energy = observed(x, frames, camera) + smoothness(x, weight=weight)
        return compile(confine(energy, x.shape, extent, {})).map(tol=1e-4)["x"]

    return jax.lax.map(solve, planes)
