"""Page-wide measurements for binarising and denoising. They run outside `jit`, on pages of any size.

A page is anything that `as_grey` takes. A mask holds booleans, 0 and 1, 0 and 255, or spins.
"""

from typing import NamedTuple

import numpy as np
import skimage.feature
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage
from skimage.filters import threshold_otsu

from .arrays import as_page, scaled_numbers
from .flips import flip_rate, halftones
from .levels import Grey, is_negative
from .masks import Mask, as_mask
from .reals import as_real
from .survey import NEUTRAL, WHITE, Overview, Relief, below, blots, overview, relief, survey
from .tiles import SIDES

__all__ = [
    "NEUTRAL", "WHITE", "Edges", "Overview", "Relief", "below", "bit_plane", "bright_outliers", "busiest", "even_paper",
    "flip_rate", "halftones", "most_stable", "overview", "relief", "survey", "text_edges", "two_levels", "valley_depth",
]  # fmt: skip

_EIGHT = np.ones((3, 3), bool)
_FAINTEST_EDGE, _PLAIN_EDGE = 0.08, 0.9
"""Sobel magnitudes, about three times the step in grey: less is never text, and more is never noise."""


class Edges(NamedTuple):
    """Where the outlines of the text are, and their typical Sobel magnitude."""

    mask: Mask
    strength: float


def bit_plane(page: ArrayLike, plane: int = 8) -> Mask:
    """Bit `plane` of the 8-bit grey value, from 1 to 8. The eighth is `grey >= 128`, so ink is false."""
    if not 1 <= plane <= 8:
        raise ValueError(f"A bit plane is numbered from 1 to 8; got {plane}.")
    return (np.rint(as_page(page).clip(0, 1) * 255).astype(np.uint8) >> (plane - 1) & 1).astype(bool)


def even_paper(page: ArrayLike, window: int = 0) -> tuple[Grey, int]:
    """A page of either polarity as dark ink on paper of level 1, and the window used.

    The paper is a morphological closing over `window` pixels; by default four times the strokes' width.
    """
    page = as_page(page)
    page = 1 - page if is_negative(page) else page
    soft = ndimage.uniform_filter(page, 3)
    window = window or max(15, round(4 * _stroke_width(_divide(page, ndimage.grey_closing(soft, 61))))) | 1
    paper = ndimage.grey_closing(soft, window)
    wide, inner = blots(paper, 6 * window + 1)
    # The erosion takes back the pixel by which the softening spread the paper into a dark surround.
    return _divide(page, np.where(inner, wide, ndimage.grey_erosion(paper, 3))), window


def two_levels(page: ArrayLike) -> tuple[float, float]:
    """The dark and the light level of a page that is binary or nearly so. With one level only, black and white."""
    counts = np.histogram(as_page(page), 256, (-0.5 / 255, 1 + 0.5 / 255))[0]
    if np.count_nonzero(counts) < 2:
        return 0.0, 1.0
    split = int(threshold_otsu(hist=counts)) + 1
    parts = np.arange(256)[:split], np.arange(256)[split:]
    dark, light = (float(np.quantile(part, 0.5, weights=counts[part], method="inverted_cdf")) for part in parts)
    deviations = np.arange(256) - np.where(np.arange(256) < split, dark, light)
    spread = float(np.sqrt(counts @ deviations**2 / counts.sum()))
    # The two halves of one Gaussian lie 2.2 of their spreads apart.
    return (dark / 255, light / 255) if light - dark > max(4 * spread, 25) else (0.0, 1.0)


def _divide(page: Grey, paper: Grey) -> Grey:
    # In a dark surround the plain ratio would be mostly noise.
    floor = max(0.4 * float(np.quantile(paper[::4, ::4], 0.8)), 0.05)
    return np.minimum(1 - (paper - page) / np.maximum(paper, floor), 1.2)


def _stroke_width(flat: Grey) -> float:
    """Twice the ink's area over the length of its outline."""
    ink = flat < threshold_otsu(flat)
    outline = np.count_nonzero(ink[1:] != ink[:-1]) + np.count_nonzero(ink[:, 1:] != ink[:, :-1])
    return min(8 / np.pi * int(ink.sum()) / max(int(outline), 1), 40)


def text_edges(flat: ArrayLike, *, sigma: float, high: float, low: float) -> Edges:
    """Canny's edges on a page from `even_paper`. Blank paper has none.

    Args:
        high: the high threshold, as a multiple of Otsu's threshold between the weak ridges and the strong.
        low: the low threshold, as a share of the high one.
    """
    flat = scaled_numbers(flat).pixels
    smooth = ndimage.gaussian_filter(flat, sigma, mode="nearest")
    magnitude = np.hypot(ndimage.sobel(smooth, 0), ndimage.sobel(smooth, 1))
    ridges = skimage.feature.canny(smooth, 0, 1e-4, 1e-4, mode="nearest")
    # The magnitude of noise is Rayleigh's: about one pixel in ten million passes 7.5 times its lower quartile.
    noise = float(np.clip(7.5 * np.quantile(magnitude[::2, ::2], 0.25), _FAINTEST_EDGE, _PLAIN_EDGE))
    heights = magnitude[ridges]
    if not (heights > noise).any():
        return Edges(np.zeros_like(ridges), 2 * noise)
    split = float(threshold_otsu(heights))
    strength = max(float(np.median(heights[heights >= split])), noise)
    threshold = max(min(high * split, 0.9 * strength), noise)
    chains, count = ndimage.label(ridges & (magnitude > low * threshold), _EIGHT)
    kept = np.bincount(chains[magnitude >= threshold], minlength=count + 1) > 0
    return Edges(_onto_ink(kept[chains] & (chains > 0), 1 - flat, threshold), strength)


def _onto_ink(edges: Mask, depth: Grey, threshold: float) -> Mask:
    """In a sharp image a ridge can fall on plain paper, or miss a corner. The edge is then the ink beside the step."""
    cross = ndimage.generate_binary_structure(2, 1)
    on_paper = edges & (4 * depth < ndimage.maximum_filter(depth, footprint=cross))
    lightest = ndimage.minimum_filter(depth, footprint=cross)
    steps = (4 * lightest < depth) & (depth - lightest > threshold / 4)
    return (edges & ~on_paper) | (steps & ndimage.binary_dilation(edges, _EIGHT))


def valley_depth(page: ArrayLike) -> Grey:
    """Howe's Laplacian, the central divergence of the forward gradient: positive in dark valleys.

    It is a linear filter, so it takes real numbers on any scale, as `gaussian` does.
    """
    page = np.asarray(as_real(page))
    taps = np.array([0, 1, -1, -1, 1]) / 2
    down, across = (ndimage.correlate1d(page, taps, axis, mode="nearest") for axis in (0, 1))
    return down + across


def bright_outliers(page: ArrayLike, sigma: float = 20.0) -> Mask:
    """The pixels more than two standard deviations above the mean of their surroundings."""

    def blur(image: Grey) -> Grey:
        for _ in range(3):  # three boxes are all but a Gaussian, at a tenth of the cost
            image = ndimage.uniform_filter(image, 2 * round(sigma) + 1)
        return image

    page = scaled_numbers(page).pixels
    excess = page - blur(page)
    return (excess > 1e-3) & (excess**2 > 4 * blur(excess**2))


def busiest(mask: ArrayLike, side: int) -> tuple[NDArray[np.intp], ...]:
    """The index of the square, of at most `side`, that holds the most of `mask`. A smaller page is mirrored."""
    mask = as_mask(mask)
    density = ndimage.uniform_filter(mask[::4, ::4].astype(np.float32), side // 4, mode="constant")
    centre = np.unravel_index(density.argmax(), density.shape)
    top, left = (max(min(4 * int(at) - side // 2, size - side), 0) for at, size in zip(centre, mask.shape, strict=True))
    rows, columns = (np.arange(at, min(at + side, size)) for at, size in zip((top, left), mask.shape, strict=True))
    side = min([side, *(n for n in SIDES if n >= max(mask.shape))])  # few sides, so few compilations
    return np.ix_(*(np.pad(each, (0, side - len(each)), "symmetric") for each in (rows, columns)))


def most_stable(masks: ArrayLike) -> float:
    """Where along a ladder of results they change least: the deepest valley between two peaks, or the middle.

    The answer counts rungs from 0, and falls halfway between two.
    """
    masks = as_mask(masks)
    changes = np.log1p(np.count_nonzero(masks[1:] != masks[:-1], axis=(1, 2)))
    changes = ndimage.gaussian_filter1d(changes, 0.5, mode="nearest")
    before, after = np.maximum.accumulate(changes), np.maximum.accumulate(changes[::-1])[::-1]
    depth = np.minimum(before, after) - changes
    return float(depth.argmax() + 0.5) if depth.any() else len(changes) / 2
