"""One figure for how much a page needs checking: the model's own errors, and what its result lacks of the page."""

import numpy as np

from ..imaging.documents import two_levels
from ..imaging.flips import unexplained_changes
from ..imaging.marks import lost_marks
from ..imaging.masks import Mask

LEAST_INK = 0.01
LEAST_CONTRAST = 0.25
"""Floors under the share of ink and the range of greys, so that a blank page is not in doubt."""


def of_ink(wrong: float, ink: np.ndarray) -> float:
    """From the expected share of wrong pixels on the page."""
    return min(wrong / max(np.count_nonzero(ink) / ink.size, LEAST_INK), 1.0)


def of_grey(squared_error: float, image: np.ndarray) -> float:
    """From the mean squared error on the page."""
    return min(squared_error**0.5 / max(float(np.ptp(image)), LEAST_CONTRAST), 1.0)


def with_losses(doubt: float, job: str, page: np.ndarray, colour: np.ndarray | None, ink: Mask) -> float:
    """Add the share of the page's content that `ink` lacks. The model has no say in it: it may be sure, and wrong."""
    if job == "denoise":
        lost = _lost_in_denoising(page, ink)
    else:
        lost = lost_marks(page if colour is None else colour, ink, LEAST_INK)
    return doubt + (1 - doubt) * lost  # a plain sum would tie the worst pages at 1


def _lost_in_denoising(page: np.ndarray, ink: Mask) -> float:
    """Specks are meant to go. So this counts the marks too pale for the threshold, and changes beyond the flips."""
    black, pale = page == 0, 0.0
    if not np.all(black | (page == 1)):
        black = page < sum(two_levels(page)) / 2
        pale = lost_marks(page, black, LEAST_INK)
    count = int(np.count_nonzero(black))
    marks = max(min(count, black.size - count), LEAST_INK * black.size)
    return min(pale + unexplained_changes(black, ink) / marks, 1.0)
