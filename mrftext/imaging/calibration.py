"""Whether an uncertainty map is right: coverage and rank correlation for grey images, reliability for ink."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

DOUBT = 0.02
"""Paper with a lower probability of ink is left out of the reliability: it would swamp the rest."""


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
    return float(np.mean(np.abs(np.subtract(result, truth)) <= stats.norm.ppf((1 + level) / 2) * np.asarray(std)))


def rank_correlation(result: ArrayLike, std: ArrayLike, truth: ArrayLike) -> float:
    """Spearman's correlation between the standard deviation and the absolute error."""
    return float(stats.spearmanr(np.ravel(std), np.abs(np.subtract(result, truth)).ravel()).statistic)


def reliability(probability: ArrayLike, ink: ArrayLike, bins: int = 10) -> Reliability:
    """How often ink is true where it was given each probability, over pixels that are ink or in doubt."""
    probability, ink = np.asarray(probability, float), np.asarray(ink, bool)
    counted = ink | (probability > DOUBT)
    stated, ink = probability[counted], ink[counted]
    place = np.minimum(stated * bins, bins - 1).astype(int)
    pixels, total, hits = (np.bincount(place, weights, bins) for weights in (None, stated, ink))
    used = pixels > 0
    return Reliability(total[used] / pixels[used], hits[used] / pixels[used], pixels[used])
