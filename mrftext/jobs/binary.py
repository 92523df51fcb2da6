"""The two jobs whose result is ink on paper."""

import dataclasses
from typing import Any

import numpy as np

from ..imaging.arrays import as_grey, scaled_image
from ..imaging.tiles import LARGEST
from .loader import ModelSource, load
from .restore import Restoration, restore


def binarize(
    data: Any,
    *,
    model: ModelSource = "learned_binarize",
    uncertainty: bool = False,
    seed: int = 0,
    tile: int | None = LARGEST,
    **settings: Any,
) -> Restoration:
    """Separate the ink of a grey or colour page from its paper. The result has ink 0 on paper 1.

    Args:
        data: one page; grey or colour, integers or floats in [0, 1].
        model: a ready-made model's name, or the path of a model file.
        uncertainty: also find each pixel's probability of ink.
        seed: for whatever is drawn at random.
        tile: the longest side of a tile; `None` solves the page in one piece.
        settings: the model's settings.
    """
    return _ink("binarize", data, model, uncertainty, seed, tile, settings)


def denoise(
    data: Any,
    *,
    model: ModelSource = "learned_denoise",
    uncertainty: bool = False,
    seed: int = 0,
    tile: int | None = LARGEST,
    **settings: Any,
) -> Restoration:
    """Clean a noisy page that is binary or nearly so. The arguments and the result are those of `binarize`."""
    return _ink("denoise", data, model, uncertainty, seed, tile, settings)


def colour_of(job: str, data: Any) -> np.ndarray | None:
    """The page as `(rows, columns, 3)` float32, if it has any colour and the job reads it."""
    if job != "binarize" or np.ndim(data) < 3:
        return None
    pixels = scaled_image(data, colour=True).pixels
    return pixels if pixels.ndim == 3 else None


def _ink(
    job: str, data: Any, model: ModelSource, uncertainty: bool, seed: int, tile: int | None, settings: dict[str, Any]
) -> Restoration:
    chosen = load(model, job)
    page = as_grey(data)
    colour = colour_of(job, data)
    result = restore(chosen, (page,), "s", settings, uncertainty=uncertainty, seed=seed, tile=tile, colour=colour)
    return dataclasses.replace(result, image=(result.image <= 0).astype(np.float32))
