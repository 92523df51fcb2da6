"""Putting a page and its examples on one scale, with ink 0 on paper 1."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, ndimage

from .arrays import as_grey, as_stack
from .camera import Camera
from .interpolation import bicubic_page
from .levels import Grey, levels, shading

_DEEPEST_SHADE = 0.2
_LEAST_SEEN = 0.2
_FAINTEST = 0.02


def flatten(image: ArrayLike) -> Grey:
    """A sharp page of either polarity with its shading taken out: ink 0 on paper 1, clipped to that range."""
    page = as_grey(image)
    ink, paper = _level_maps(shading(page), *levels(page))
    # Rounding keeps equal patches equal where the estimated shading wavers.
    return np.clip(np.round((page - ink) / (paper - ink) * 64) / 64, 0, 1)


def match_levels(frames: ArrayLike, camera: Camera, examples: Sequence[ArrayLike]) -> tuple[Grey, Grey]:
    """The levels that the examples' ink and paper have on the page behind `frames`. Runs outside `jit`.

    Blur makes thin strokes pale, even after a linear deblurring. The share of the contrast that is left is
    measured on the examples, blurred and deblurred in the same way, and the page's ink is corrected by it.

    Args:
        frames: `(frames, rows, columns)`. uint8 and uint16 are scaled so that white is 1.
        camera: the camera that took them.
        examples: sharp images of similar text, with ink 0 on paper 1.

    Returns:
        Maps `(ink, paper)` on the grid of the sharp image. They follow its shading and differ everywhere.
    """
    zoom, psf = camera.zoom, float(camera.psf)
    frames = as_stack(frames)

    def levels_behind(frame: np.ndarray) -> tuple[float, float]:
        return levels(_sharpen(frame, zoom, psf, damping=max(25 * float(camera.noise) ** 2, 0.003)))

    ink, paper = levels_behind(frames[0])
    blurred = [ndimage.gaussian_filter(as_grey(example), psf)[::zoom, ::zoom] for example in examples]
    seen = np.median([np.ptp(levels_behind(frame)) for frame in blurred])
    true_ink = np.clip(paper + (ink - paper) / max(seen, _LEAST_SEEN), 0, 1)
    ground = shading(bicubic_page(frames, camera))
    typical = float(np.median(ground))
    contrast = np.copysign(max(abs(true_ink - typical), _FAINTEST), ink - paper)
    return _level_maps(ground, typical + float(contrast), typical)


def _sharpen(frame: np.ndarray, zoom: int, psf: float, damping: float) -> Grey:
    """Enlarge a frame and undo most of its blur: a Tikhonov filter on its cosine transform."""
    shape = [zoom * side for side in frame.shape]
    down, across = (np.pi * np.arange(side, dtype=np.float32) / (zoom * side) for side in frame.shape)
    squared = down[:, None] ** 2 + across**2
    response = np.exp(-squared * psf**2 / 2)
    spectrum = fft.dctn(frame, norm="forward") * response / (response**2 + damping * squared)
    return np.clip(fft.idctn(spectrum, s=shape, norm="forward"), -1, 2)


def _level_maps(ground: Grey, ink: float, paper: float) -> tuple[Grey, Grey]:
    """Shade dims dark ink and paper by one factor. A dark ground says little of the light, so it only adds."""
    gain = np.maximum(ground / paper, _DEEPEST_SHADE) if 0 < paper > ink else 1
    return ground + gain * (ink - paper), ground
