"""Whether an uncertainty map is right: coverage and rank correlation for grey images, reliability for ink.

A result and its truth share one scale. White is 1 in uint8 and uint16, unless the other is plain numbers in grey
levels. `std` is on that scale too, or in the grey levels of a uint8 or uint16 result if any of it is above 1.
Masked entries of `numpy.ma` arrays are left out.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from .comparing import errors
from .masks import as_mask, is_mask
from .missing import known_in_all, split_missing, where_known
from .whites import holds_levels

DOUBT = 0.02
"""Paper with a lower probability of ink is left out of the reliability: it would swamp the rest."""
_ROUNDING = 1e-3  # A probability that was summed in 16-bit floats may stray this far from [0, 1].


class Reliability(NamedTuple):
    """For each bin of stated probability that is not empty: its mean, the share of ink in it, and its pixels."""

    stated: np.ndarray
    observed: np.ndarray
    pixels: np.ndarray

    @property
    def error(self) -> float:
        """The expected calibration error: the mean distance, by pixels, between stated and observed."""
        return float(np.abs(self.stated - self.observed) @ self.pixels / max(self.pixels.sum(), 1))


def coverage(result: ArrayLike, std: ArrayLike, truth: ArrayLike, level: float = 0.9) -> float:
    """The share of true values inside the Gaussian intervals of this `level` about `result`."""
    found = errors(result, std, truth)
    error, spread = where_known(found.known, found.error, found.std)
    return float(np.mean(error <= stats.norm.ppf((1 + level) / 2) * spread))


def rank_correlation(result: ArrayLike, std: ArrayLike, truth: ArrayLike) -> float:
    """Spearman's correlation between the standard deviation and the absolute error."""
    found = errors(result, std, truth)
    error, spread = where_known(found.known, found.error, found.std.reshape(found.error.shape))
    return float(stats.spearmanr(spread.ravel(), error.ravel()).statistic)


def reliability(probability: ArrayLike, ink: ArrayLike, bins: int = 10) -> Reliability:
    """How often ink is true where it was given each probability, over pixels that are ink or in doubt.

    `ink` is a mask: booleans, 0 and 1, 0 and 255, or spins. A uint8 or uint16 probability spans its type's range.
    """
    chances, chances_known = split_missing(probability)
    truth, truth_known = split_missing(ink)
    probability, ink = where_known(known_in_all(chances_known, truth_known), _as_probability(chances), as_mask(truth))
    counted = ink | (probability > DOUBT)
    stated, ink = probability[counted], ink[counted]
    place = np.minimum(stated * bins, bins - 1).astype(int)
    pixels, total, hits = (np.bincount(place, weights, bins) for weights in (None, stated, ink))
    used = pixels > 0
    return Reliability(total[used] / pixels[used], hits[used] / pixels[used], pixels[used])


def _as_probability(values: np.ndarray) -> np.ndarray:
    if is_mask(values):
        return (values > 0).astype(float)
    if holds_levels(values):
        return values / np.iinfo(values.dtype).max
    if not -_ROUNDING <= values.min() <= values.max() <= 1 + _ROUNDING:
        raise ValueError(f"a probability lies on [0, 1], but these go from {values.min():g} to {values.max():g}")
    return values.astype(float).clip(0, 1)
