"""Putting a page and its examples on one scale, with ink 0 on paper 1."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from .arrays import as_grey
from .camera import Camera
from .interpolation import bicubic
from .levels import Grey, levels, shading

_DEEPEST_SHADE = 0.2
_LEAST_SEEN = 0.2


def flatten(image: ArrayLike) -> Grey:
    """A sharp page of either polarity with its shading taken out: ink 0 on paper 1, clipped to that range."""
    page = as_grey(image)
    ink, paper = _level_maps(shading(page), *levels(page))
    # Rounding keeps equal patches equal where the estimated shading wavers.
    return np.clip(np.round((page - ink) / (paper - ink) * 64) / 64, 0, 1)


def match_levels(frames: ArrayLike, camera: Camera, examples: Sequence[ArrayLike]) -> tuple[Grey, Grey]:
    """The levels that the examples' ink and paper have on the page behind `frames`. Runs outside `jit`.

    Blur makes thin strokes pale. How much of the true contrast is left is measured on the examples,
    under the same blur, and undone.

    Args:
        frames: `(frames, rows, columns)`.
        camera: the camera that took them.
        examples: sharp images of similar text, with ink 0 on paper 1.

    Returns:
        Maps `(ink, paper)` on the grid of the sharp image. They follow its shading and differ everywhere.
    """
    ink, paper = levels(np.asarray(frames)[0])
    blurred = [ndimage.gaussian_filter(as_grey(example), float(camera.psf)) for example in examples]
    seen = np.median([np.ptp(levels(image[:: camera.zoom, :: camera.zoom])) for image in blurred])
    true_ink = np.clip(paper + (ink - paper) / max(seen, _LEAST_SEEN), min(ink, 0), max(ink, 1))
    return _level_maps(shading(np.asarray(bicubic(frames, camera))), float(true_ink), paper)


def _level_maps(ground: Grey, ink: float, paper: float) -> tuple[Grey, Grey]:
    """Shade dims dark ink and paper by one factor. A dark ground says little of the light, so it only adds."""
    gain = np.maximum(ground / paper, _DEEPEST_SHADE) if 0 < paper > ink else 1
    return ground + gain * (ink - paper), ground
