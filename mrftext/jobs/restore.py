"""Running a model on one page: prepare, declare, infer, finish."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..imaging.tiles import LARGEST, Tile, stitch
from .doubt import of_grey, of_ink, with_losses
from .inference import at_once, infer
from .loader import COLOUR, Model
from .parts import check_tile, cover, part

log = logging.getLogger("mrftext")
"""Each stage of a job is announced here at the level INFO, and progress within one at DEBUG."""


@dataclass(frozen=True)
class Restoration:
    """The result of a job.

    Attributes:
        image: intensities in [0, 1].
        uncertainty: if asked for: of a grey image the standard deviation about it, else the probability of ink.
        probability: of ink, if the model drew samples of an ink mask `s`.
        converged: whether the last solve reached its tolerance, and any chains mixed.
        settings: the settings used, with the numbers that the model found on the page.
        doubt: from 0 to 1, how much the page needs checking; see `docs/models.md`.
    """

    image: np.ndarray
    uncertainty: np.ndarray | None
    probability: np.ndarray | None
    converged: bool
    settings: dict[str, Any]
    doubt: float | None = None


def restore(
    model: Model,
    inputs: tuple[Any, ...],
    field: str,
    settings: Mapping[str, Any],
    *,
    uncertainty: bool,
    seed: int,
    tile: int | None = LARGEST,
    colour: np.ndarray | None = None,
) -> Restoration:
    """Run `model` on `inputs` and return the finished value of `field`, in tiles if the model has a margin."""
    check_tile(tile)
    keywords = prepare(model, inputs, settings, colour)
    tiles = cover(model, inputs, tile)
    numbers = {tuple(tile.origin): n for n, tile in enumerate(tiles)}
    converged, errors = list[bool](), list[float]()

    def solve(tile: Tile) -> dict[str, np.ndarray]:
        number = numbers[tuple(tile.origin)]
        log.debug("Solving tile %d of %d", number + 1, len(tiles))
        found = infer(model, *part(model, inputs, keywords, tile), tile, field, (seed, number), uncertainty)
        converged.append(found.converged)
        if "error" in found.grids:
            errors.append(float(tile.kept(found.grids.pop("error")).sum()))
        return found.grids

    def finish(value: np.ndarray) -> np.ndarray:
        if not model.has("finish"):
            return value
        spins = value.dtype == np.int8
        return np.asarray(model.call("finish", (value.astype(np.float32) if spins else value, *inputs), keywords))

    log.info("Solving and sampling" if uncertainty else "Solving")
    # Without a margin, the field need not even have the page's shape.
    grids = solve(tiles[0]) if model.margin is None else stitch(tiles, solve, at_once(model))
    error = math.fsum(errors) / grids["value"].size if errors else None
    image, binary = finish(grids.pop("value")), model.job != "superres"
    if "draws" in grids:
        log.info("Finishing the draws")
        each = (draw > 0 if binary else (draw - image) ** 2 for draw in map(finish, grids["draws"]))
        average = sum(each, np.zeros(image.shape, np.float32)) / len(grids["draws"])
        grids |= {"probability": average} if binary else {"std": np.sqrt(average)}
        error = float(np.mean(np.abs((image > 0) - average) if binary else average))
    if uncertainty and binary and "probability" not in grids:
        raise ValueError(f"Model {model.name} gives no probability of ink: its field 's' is not a Spin.")
    spread = np.asarray(grids["probability" if binary else "std"], np.float32) if uncertainty else None
    doubt = None if error is None else of_ink(error, image > 0) if binary else of_grey(error, image)
    if binary and image.shape == inputs[0].shape:
        doubt = with_losses(doubt or 0.0, model.job, inputs[0], colour, image > 0)
    used = {"model": model.name, **_plain(keywords)}
    if model.colour_hooks:
        used.pop(COLOUR, None)
    return Restoration(image, spread, grids.get("probability"), all(converged), used, doubt)


def prepare(
    model: Model, inputs: tuple[Any, ...], settings: Mapping[str, Any], colour: np.ndarray | None = None
) -> dict[str, Any]:
    """The keywords for the other hooks: the defaults, the settings, and what `prepare` finds on the whole page.

    `colour` is the page as `(rows, columns, 3)`, if it has any. It joins them only if one of those hooks names it.
    """
    model.check(settings)
    log.info("Preparing")
    for_prepare = {COLOUR: colour} if "prepare" in model.colour_hooks else {}
    for_others = {COLOUR: colour} if model.colour_hooks - {"prepare"} else {}
    prepared = model.call("prepare", inputs, {**model.defaults, **settings, **for_prepare}, absent={})
    if not isinstance(prepared, Mapping):
        raise ValueError(f"`prepare` of model {model.name} must return a dict of keywords.")
    # A setting that `prepare` was not shown still beats what it found.
    unseen = {name: value for name, value in settings.items() if not model.takes("prepare", name)}
    return {**model.defaults, **settings, **for_others, **prepared, **unseen}


def _plain(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that are single values, as Python values; examples and other arrays are left out."""
    values = {name: v.item() if getattr(v, "shape", None) == () else v for name, v in keywords.items()}
    return {name: value for name, value in values.items() if isinstance(value, bool | int | float | str | None)}
