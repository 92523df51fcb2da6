"""Telling the random flips on a 1-bit page from its dots, leaders and halftones.

A flip is independent of the pixels around it. So flips are as frequent on open ground as beside another speck, and
their count in a block is Poisson. The dots of text keep close to their letters, and those of a halftone keep apart.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage, special

from .cells import pooled, spread
from .masks import Mask, as_mask

_CELL = 8
_CELLS_IN_BLOCK = 4
_BLOCK = _CELL * _CELLS_IN_BLOCK
_LEAST_RATE = 2e-4
"""Good scans have up to about half of this in dust."""
_LEAST_RATE_IN_INK = 0.02
"""The same for pinholes, where the paper is clean."""
_LEAST_SPECKS = 10
_QUIET_SHARES = 0.25, 0.05
"""The rate is sought among this share of the blocks, the quietest; among fewer if those turn out to be a halftone."""
_LEAST_AREA = 0.1
"""Specks on a smaller share of the scan than this are part of a picture."""
_LEAST_SITES = 16
"""A block with fewer sites at which to see a speck says nothing of the rate."""
_ROUNDS = 6
_UNEVEN = 2.0
"""Real noise is uneven, so a block may have this multiple of the page's rate."""
_SIGMAS = 3.0
_DITHER_LONE = 64
"""More lone pixels than a block of the smallest type has."""
_MOUNT_SPECKS = 12
"""A blank square that should hold this many specks lies outside the noisy scan."""
_TESTED_PIXELS, _BAND = 1_500_000, 64
"""Randomness is tested on about so many pixels, in bands of so many rows."""
_RADII = 1, 2, 4, 8, 16
_LETTER_REACH = 4
"""How far a dot of one pixel lies from its letter."""
_FULLEST_WINDOW = 0.8
"""If a window is expected to hold more specks than this, one of twice its radius is too seldom empty for a test."""
_MOST_OTHERS = 2
_PATTERNS = 2**8
_PURE_NOISE = 0.5
_SHORTFALL, _SIGNIFICANCE = 0.4, 0.001
"""Specks are not random if some kind of site has under this share of its due, and chance is this unlikely to do it."""
_SMOOTH_TONE = 0.85
"""A halftone's cells vary by less than this share of the variance that independent pixels would give them."""


class _Counts(NamedTuple):
    """For each cell: the sites whose eight neighbours are ground, the specks at them, the pixels that differ from
    their four neighbours, and whether it has no marks.
    """

    sites: NDArray
    specks: NDArray
    lone: NDArray
    blank: Mask


class _Fit(NamedTuple):
    """A rate of specks, and the cells that it was measured in."""

    rate: float
    cells: Mask


def flip_rate(mask: ArrayLike) -> float:
    """The share of pixels flipped at random: how often one differs from eight neighbours that all agree.

    Blank mounts are left out, and so are blocks with far more specks than the quietest quarter of the page. The rate
    is 0 if the remaining specks are too few, or do not lie at random.
    """
    mask = as_mask(mask)
    if mask.ndim != 2:
        raise ValueError(f"flip_rate takes one page, of shape (rows, columns); got {mask.shape}.")
    mask = _trimmed(mask)
    if not mask.size:
        return 0.0
    true, false = pooled(mask, _CELL), pooled(~mask, _CELL)
    marks = ~mask if true[false > 0].sum() > false[true > 0].sum() else mask  # a mount has no say in the polarity
    around = _neighbours(marks, 1)
    on_paper, in_ink = around == 0, around == 8
    if rate := _speck_rate(marks, on_paper, _LEAST_RATE):
        return rate
    pinholes = _speck_rate(~marks, in_ink, _LEAST_RATE_IN_INK)
    return pinholes and pinholes * int(np.count_nonzero(in_ink)) / int(np.count_nonzero(in_ink | on_paper))


def halftones(mask: ArrayLike, rate: float) -> Mask:
    """Where a page that has flips at `rate` is dithered: it has too many lone pixels, and they lie too evenly."""
    mask = as_mask(mask)
    lone = pooled(_lone(mask), _CELL).astype(np.float32)
    expected = _CELL**2 * (rate * (1 - rate) ** 4 + (1 - rate) * rate**4)
    window = _CELLS_IN_BLOCK - 1
    busy = ndimage.uniform_filter(lone, window) > expected + (_SIGMAS * math.sqrt(expected) + 1) / window
    labels, count = ndimage.label(ndimage.binary_opening(busy, np.ones((window, window))))
    if not count:
        return np.zeros(mask.shape, bool)
    dithered = np.zeros(count + 1, bool)
    for side in _CELL // 2, _CELL:
        dithered |= _is_even(mask, side, labels, count)
    dithered[0] = False
    cells = ndimage.binary_fill_holes(dithered[labels])
    # The window reaches a cell past the halftone's edge, and the text there is to be cleaned.
    cells &= (lone > _UNEVEN * expected + 1) | ndimage.binary_erosion(cells, border_value=1)
    return spread(cells, _CELL, mask.shape)


def unexplained_changes(before: Mask, after: Mask) -> float:
    """How many pixels differ, beyond those that the flips measured in `before` can account for in each block."""
    changed = pooled(before != after, _BLOCK)
    if not changed.any():
        return 0.0
    due = flip_rate(before) * _BLOCK**2
    return float(np.maximum(changed - _most(due), 0).sum())


def _speck_rate(marks: Mask, ground: Mask, least: float) -> float:
    """The rate of random `marks` at the sites of `ground`, or 0 if it is under `least`."""
    sites, specks, lone, filled = (pooled(each, _CELL) for each in (ground, marks & ground, _lone(marks), marks))
    counts = _Counts(sites, specks, lone, filled == 0)
    for share in _QUIET_SHARES:
        fit = _fit(counts, share)
        if fit.rate < least:
            break
        if _is_random(marks, fit):
            return fit.rate
    return 0.0


def _fit(counts: _Counts, share: float) -> _Fit:
    """Start from the quietest `share` of the blocks, and take in all that a Poisson count allows."""
    rate = math.nan
    lone = pooled(counts.lone, _CELLS_IN_BLOCK)
    for _ in range(_ROUNDS):
        scanned = ~_mount(counts.blank, rate)
        sites, specks = (pooled(each * scanned, _CELLS_IN_BLOCK) for each in (counts.sites, counts.specks))
        telling = sites >= _LEAST_SITES
        if not telling.any():
            return _Fit(0.0, scanned)
        if math.isnan(rate):
            rate = float(np.quantile(specks[telling] / sites[telling], share))
        # A dense halftone has few sites for specks, and shows in its lone pixels. The blocks at its edge go with it.
        dithered = ndimage.maximum_filter(lone > _DITHER_LONE + _most(_UNEVEN * rate * _BLOCK**2), 3)
        quiet = (specks <= _most(_UNEVEN * rate * sites) + 1) & ~dithered
        rate = float(specks[quiet].sum() / max(sites[quiet].sum(), 1))
        cells = scanned & spread(quiet & telling, _CELLS_IN_BLOCK, scanned.shape)
        if not rate:
            break
    return _Fit(rate if cells.sum() >= _LEAST_AREA * scanned.sum() else 0.0, cells)


def _most(mean: NDArray | float) -> NDArray | float:
    """The highest Poisson count to expect."""
    return mean + _SIGMAS * np.sqrt(mean)


def _mount(blank: Mask, rate: float) -> Mask:
    """Blank areas too wide for noise at `rate`, with the cells that border on them."""
    side = _CELLS_IN_BLOCK if math.isnan(rate) else math.ceil(math.sqrt(_MOUNT_SPECKS / rate) / _CELL)
    side = min(side, max(blank.shape)) | 1
    mount = ndimage.maximum_filter(ndimage.minimum_filter(blank, side, mode="constant"), side, mode="constant")
    return ndimage.maximum_filter(mount, 3)


def _trimmed(mask: Mask) -> Mask:
    """Without the rows and columns of one colour at its edges."""
    for _ in range(2):
        used = np.flatnonzero(mask.any(axis=1) & ~mask.all(axis=1))
        mask = (mask[used[0] : used[-1] + 1] if used.size else mask[:0]).T
    return mask


def _is_random(marks: Mask, fit: _Fit) -> bool:
    """Whether marks come at the fitted rate or more, whatever lies beside them or in each ring around them."""
    step = math.ceil(np.count_nonzero(fit.cells) * _CELL**2 / _TESTED_PIXELS)
    rows = np.arange(len(marks)) // _BAND % step == 0
    marks, clear = marks[rows], spread(fit.cells, _CELL, marks.shape)[rows]
    if fit.rate >= _PURE_NOISE or _falls_short(*_by_pattern(marks, clear), fit.rate):
        return False
    for radius in _RADII:
        around = _neighbours(marks, radius)
        for others in range(_MOST_OTHERS, -1, -1):
            sites = clear & (around == others)
            found = np.count_nonzero(sites & marks)
            if _falls_short(found, np.count_nonzero(sites), fit.rate):
                return False
        clear = sites
        if radius <= _LETTER_REACH and found < _LEAST_SPECKS:
            return False
        if fit.rate * (2 * radius + 1) ** 2 > _FULLEST_WINDOW:
            break
    return True


def _by_pattern(marks: Mask, inside: Mask) -> tuple[NDArray, NDArray]:
    """The marks and the sites `inside` that have each pattern of eight neighbours, but for the empty one."""
    windows = sliding_window_view(np.pad(marks, 1).view(np.uint8), marks.shape)
    patterns = np.zeros(marks.shape, np.uint8)
    for offset in set(np.ndindex(3, 3)) - {(1, 1)}:
        patterns += patterns
        patterns += windows[offset]
    patterns *= inside
    found, sites = (np.bincount(patterns[where], minlength=_PATTERNS) for where in (marks, patterns > 0))
    return found[1:], sites[1:]


def _falls_short(found: ArrayLike, sites: ArrayLike, rate: float) -> bool:
    """Whether any count of marks is well below its due, by more than chance allows."""
    due = rate * np.asarray(sites)
    unlikely = special.pdtr(found, due) < _SIGNIFICANCE / due.size
    return bool(np.any(unlikely & (np.asarray(found) < _SHORTFALL * due)))


def _neighbours(marks: Mask, radius: int) -> NDArray:
    """How many other marks lie in the square around each pixel. `radius` is a power of 2."""
    kind = np.min_scalar_type((2 * radius + 1) ** 2)
    sums = np.pad(marks, radius).astype(kind)
    for _ in range(2):
        last, width = sums[2 * radius :], 1
        while width <= radius:
            sums = sums[:-width] + sums[width:]
            width *= 2
        sums = (sums[:-1] + last).T
    return sums - marks


def _lone(mask: Mask) -> Mask:
    """The pixels that differ from their four neighbours."""
    wide = np.pad(mask, 1, "reflect")
    return (mask != wide[:-2, 1:-1]) & (mask != wide[2:, 1:-1]) & (mask != wide[1:-1, :-2]) & (mask != wide[1:-1, 2:])


def _is_even(mask: Mask, side: int, labels: NDArray, count: int) -> Mask:
    """For each labelled region of cells: whether squares of that `side` vary less than independent pixels would.

    The mixed second difference of four squares takes out the picture's gradients, and its edges along the axes.
    """
    ink = np.pad(pooled(mask, side).astype(np.float32), (0, 1), "edge")
    corners = ink[:-1, :-1], ink[:-1, 1:], ink[1:, :-1], ink[1:, 1:]
    total = np.sum(corners, axis=0)
    binomial = total * (1 - total / (2 * side) ** 2)
    squared = (corners[0] - corners[1] - corners[2] + corners[3]) ** 2
    regions = spread(labels, _CELL // side, squared.shape).ravel()
    # A picture's other edges would swamp the sum.
    squared = np.minimum(squared, _SIGMAS**2 * binomial)
    found, due = (np.bincount(regions, each.ravel(), count + 1) for each in (squared, binomial))
    error = np.sqrt(2 / np.maximum(np.bincount(regions, minlength=count + 1), 1))
    return found < due * np.minimum(_SMOOTH_TONE, 1 - _SIGMAS * error)
