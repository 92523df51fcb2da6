"""Which stored value stands for white: in one image, in a burst, and in two images that are compared."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:  # Reading a file must not load JAX.
    import jax

type AnyArray = NDArray | jax.Array

WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))
"""The depths at which scanners and cameras fill a 16-bit sample."""
FLOAT_RANGE = (-2.0, 3.0)
"""Noise takes a few pixels of a [0, 1] image outside it, but not this far."""

_STRETCH = 257  # 8 bits are stretched to 16 by this factor, and such a page is as dark as it looks.
_PAPER_QUANTILE = 0.99  # Above the ink, and below hot pixels and glints.
_OVERSHOOT = 1.25  # Noise and ringing may take the paper this far past white.


class Scaled(NamedTuple):
    """An image with white at 1, and the stored value that was taken for `white`, if that had to be inferred."""

    pixels: NDArray
    white: int | None = None

    def with_white(self, white: int | None) -> Scaled:
        """The same stored values, had `white` been inferred instead."""
        if self.white is None or white is None or white == self.white:
            return self
        return Scaled(self.pixels * (self.white / white), white)


def holds_levels(image: AnyArray) -> bool:
    """Whether its type is uint8 or uint16, which hold grey levels. Other integers are plain numbers."""
    return image.dtype.kind == "u" and image.dtype.itemsize <= 2


def stored_white(image: AnyArray) -> AnyArray:
    """The white of a uint8 or uint16 image. The image may be traced."""
    xp = image.__array_namespace__()
    whites = xp.asarray(WHITES)
    if image.dtype.itemsize == 1:
        return whites[0]
    least = whites[xp.sum(whites < image.max(initial=0))]
    stretched = xp.all(image // _STRETCH * _STRETCH == image)
    return xp.where(stretched, whites[-1], least)


def white_or_one(image: AnyArray) -> AnyArray:
    """As `stored_white`, but 1 for a mask of zeros and ones."""
    xp = image.__array_namespace__()
    return xp.where(image.max(initial=0) == 1, 1, stored_white(image))


def paper_level(image: NDArray) -> float:
    """How bright the brightest part is, whatever a few stray pixels hold."""
    return float(np.quantile(image, _PAPER_QUANTILE))


def in_grey_levels(numbers: NDArray) -> bool:
    """Whether plain numbers are too bright for a scale on which white is 1."""
    return paper_level(numbers) > FLOAT_RANGE[1]


def burst_on_one_white(frames: Sequence[Scaled]) -> list[Scaled]:
    """Give frames of like brightness one white: noise may take one of them past 4095 and leave the next below it."""
    # A hot pixel hides the likeness of the peaks. A few light letters on a black ground hide that of the paper.
    peaks = np.array([frame.pixels.max() * frame.white if frame.white else 0 for frame in frames])
    papers = np.array([paper_level(frame.pixels) * frame.white if frame.white else 0 for frame in frames])
    alike = (peaks > peaks.max(initial=0) / 2) | (papers > papers.max(initial=0) / 2)
    common = max((frame.white for frame, like in zip(frames, alike, strict=True) if like and frame.white), default=None)
    return [frame.with_white(common) if like else frame for frame, like in zip(frames, alike, strict=True)]


def pair_on_one_white(result: Scaled, truth: Scaled) -> tuple[Scaled, Scaled]:
    """Two uint16 images take the truth's white, so that the scores of all its results are on one scale."""
    if result.white and truth.white:
        return result.with_white(truth.white), truth
    return as_bright_as(result, truth.pixels), as_bright_as(truth, result.pixels)


def as_bright_as(image: Scaled, other: NDArray) -> Scaled:
    """A uint16 image, at the depth that brings its paper nearest to that of another view of the same page."""
    if image.white is None:
        return image
    # Only stretched 8-bit values get the highest white without needing it, and then it is no guess.
    if image.white == WHITES[-1] and image.pixels.max() * image.white <= WHITES[-2]:
        return image
    stored = paper_level(image.pixels) * image.white
    wanted = paper_level(other)
    # Under a few light letters, the level is that of a dark ground, which says little of white.
    if not (stored > 0 and wanted > other.max() / 2 > 0):
        return image
    possible = [white for white in WHITES if stored <= _OVERSHOOT * white]
    return image.with_white(min(possible, key=lambda white: abs(np.log(stored / white / wanted))))
