"""Putting a result and its truth on one scale, and finding where both are known."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import scaled_image, scaled_numbers
from .masks import Mask, is_mask, is_spins
from .missing import known_in_all, split_missing
from .whites import WHITES, Scaled, holds_levels, in_grey_levels, pair_on_one_white, white_or_one

_SPIN_SCALE = -0.5  # The mean of spins goes below this. An image on [0, 1] does not, for all its noise.


class Pair(NamedTuple):
    """A result and its truth on one scale, and where both are `known`: `None` if everywhere."""

    result: NDArray
    truth: NDArray
    known: Mask | None


class Errors(NamedTuple):
    """A result, its absolute error and its stated standard deviation, on one scale, and where all are `known`."""

    result: NDArray
    error: NDArray
    std: NDArray
    known: Mask | None


def grey_pair(result: ArrayLike | Scaled, truth: ArrayLike | Scaled) -> Pair:
    """Two images of one size, as `as_grey` takes them or already scaled."""
    found, found_known = _grey(result)
    true, true_known = _grey(truth)
    if found.pixels.shape != true.pixels.shape:
        raise ValueError(
            f"the result has shape {found.pixels.shape} and the truth {true.pixels.shape}: they must be the same size"
        )
    found, true = pair_on_one_white(found, true)
    return Pair(found.pixels, true.pixels, known_in_all(found_known, true_known))


def errors(result: ArrayLike, std: ArrayLike, truth: ArrayLike) -> Errors:
    """For arrays of any shape. White is 1, unless the result or the truth is plain numbers on a larger scale."""
    found, found_known = split_missing(result)
    spread, spread_known = split_missing(std)
    true, true_known = split_missing(truth)
    known = known_in_all(found_known, spread_known, true_known)
    if found.size == 0:
        raise ValueError("the result is empty")
    if _sets_scale(found, true) or _sets_scale(true, found):
        return Errors(found, np.abs(found.astype(float) - true), spread.astype(float), known)
    scaled, scaled_truth = pair_on_one_white(scaled_numbers(found), scaled_numbers(true))
    white = int(scaled.white or white_or_one(found)) if holds_levels(found) else 1
    error = np.abs(scaled.pixels - scaled_truth.pixels)
    return Errors(scaled.pixels, error, _scaled_std(spread, found, white), known)


def _grey(image: ArrayLike | Scaled) -> tuple[Scaled, Mask | None]:
    if isinstance(image, Scaled):
        return image, None
    values, known = split_missing(image)
    if known is not None and known.ndim == 3:
        known = np.logical_and.reduce(known, axis=2)
    return scaled_image(values, colour=False), known


def _sets_scale(values: NDArray, other: NDArray) -> bool:
    """Whether these are plain numbers on the scale on which `other` is stored: grey levels, or the means of spins."""
    if holds_levels(values) or is_mask(values):
        return False
    if is_spins(other):
        return bool(values.min() < _SPIN_SCALE)
    return in_grey_levels(values)


def _scaled_std(std: NDArray, result: NDArray, white: int) -> NDArray:
    """A standard deviation with white at 1, given the stored `white` of its result.

    Its own values cannot show a depth, as a page's do. But no page is in doubt by more than white, so plain numbers
    above 1 are in the result's grey levels.
    """
    if holds_levels(std) and (std.dtype != result.dtype or white not in WHITES):
        return std / np.iinfo(std.dtype).max
    if holds_levels(std) or std.max() > 1:
        return std / white
    return std.astype(float)
