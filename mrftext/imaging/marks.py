"""Finding the marks of a page that its binarisation lacks, with no model of ink or paper."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .masks import Mask

_CELLS = 600_000
"""About how many cells a page gets: those of A4 at 300 dpi are 4 pixels wide."""
_LEAST_SIDE = 2
_STRIP = 8
"""So many rows of cells are found at once, which keeps the work in the processor's cache."""
_PAPER_QUANTILE = 0.25
"""So many cells at least are taken to be plain, so that their range of values is the noise."""
_HOT_CELLS = 8
"""So many cells may hold a hot pixel, which lies in four at most."""
_NOISE_MULTIPLE = 4.0
_SHARE_OF_STRONGEST = 0.1
_SHARE_OF_LIGHTEST = 0.04
"""A mark's range of values exceeds these multiples of the noise, of the strongest marks, and of the lightest value."""


def lost_marks(page: NDArray, ink: Mask, least: float) -> float:
    """The share of the page's sharp edges that have no outline of `ink` in their own cell or the next.

    An edge is a cell with a wide range of values in some channel. It counts in full at twice the least range.
    `page` is grey or RGB, and at least the share `least` of it is taken to be edges.
    """
    side = max(round(math.sqrt(ink.size / _CELLS)), _LEAST_SIDE)
    ranges, lightest = _ranges(page, side)
    noise = np.quantile(ranges[::2, ::2], _PAPER_QUANTILE)
    faintest = max(_NOISE_MULTIPLE * noise, _SHARE_OF_STRONGEST * _top(ranges), _SHARE_OF_LIGHTEST * _top(lightest))
    if not faintest:
        return 0.0
    edges = np.clip(ranges / faintest - 1, 0, 1)
    outline, _ = _ranges(ink.view(np.uint8), side)
    near = ndimage.maximum_filter(outline, 3) > 0
    lost = max(float(edges[~near].sum()) - _HOT_CELLS, 0.0)
    return lost / max(float(edges.sum()), least * edges.size)


def _top(values: NDArray) -> float:
    """The highest value but for those of hot pixels."""
    rank = max(values.size - 1 - _HOT_CELLS, 0)
    return float(np.partition(values, rank, axis=None)[rank])


def _ranges(image: NDArray, side: int) -> tuple[NDArray, NDArray]:
    """For each cell, the widest range of values in any channel, and the highest value."""
    planes = np.atleast_3d(image)
    ranges, highs = [], []
    for top in range(0, len(planes), _STRIP * side):
        strip = planes[top : top + _STRIP * side + 1]
        low, high = (_extreme(choose, strip, side)[:, :_STRIP] for choose in (np.minimum, np.maximum))
        ranges.append((high - low).max(axis=0))
        highs.append(high.max(axis=0))
    return np.concatenate(ranges), np.concatenate(highs)


def _extreme(choose: np.ufunc, strip: NDArray, side: int) -> NDArray:
    """`(channels, rows, columns)` of cells. They overlap by a pixel, so that no edge falls between two."""

    def down(values: NDArray) -> NDArray:
        found = values[::side].copy()
        for offset in range(1, side + 1):
            part = values[offset::side]
            choose(found[: len(part)], part, out=found[: len(part)])
        return found

    return np.ascontiguousarray(down(np.ascontiguousarray(down(strip).T.swapaxes(0, 1))).transpose(1, 2, 0))
