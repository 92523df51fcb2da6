"""Measuring how many of a 1-bit page's pixels were flipped at random."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from .masks import as_mask


def flip_rate(mask: ArrayLike) -> float:
    """The share of pixels flipped at random: how often one differs from eight neighbours that all agree."""
    mask = as_mask(mask)
    around = ndimage.convolve(mask.astype(np.uint8), np.ones((3, 3), np.uint8), mode="mirror") - mask
    agreed = (around == 0) | (around == 8)
    return float(np.mean(mask[agreed] != (around[agreed] == 8))) if agreed.any() else 0.0
