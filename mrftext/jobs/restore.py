"""Running a model on one page: prepare, declare, infer, finish."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from ..imaging.tiles import Window, stitch, windows
from .doubt import of_grey, of_ink
from .inference import infer
from .loader import Model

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

    def warn_if_short(self, name: object) -> None:
        if not self.converged:
            log.warning(
                "%s: inference did not converge, or its chains did not mix, in the model's number of steps.", name
            )


def restore(
    model: Model,
    inputs: tuple[Any, ...],
    field: str,
    settings: Mapping[str, Any],
    *,
    uncertainty: bool,
    seed: int,
    margin: int | None = None,
) -> Restoration:
    """Run `model` on `inputs` and return the finished value of `field`.

    With a `margin`, inference runs in tiles of the first input, and of every keyword with its shape.
    """
    keywords = prepare(model, inputs, settings)
    key, shape = jax.random.key(seed), inputs[0].shape
    count, converged = len(windows(shape, margin)) if margin is not None else 1, list[bool]()

    def solve(tile: Window | None) -> dict[str, jax.Array]:
        def cut(value: Any) -> Any:
            return value[tile] if tile and getattr(value, "shape", ())[:2] == shape else value

        log.debug("Solving tile %d of %d", len(converged) + 1, count)
        parts = tuple(map(cut, inputs)), {name: cut(value) for name, value in keywords.items()}
        found = infer(model, *parts, field, jax.random.fold_in(key, len(converged)), uncertainty)
        converged.append(found.converged)
        return found.grids

    def finish(value: np.ndarray) -> np.ndarray:
        return np.asarray(model.call("finish", (value, *inputs), keywords, absent=value))

    log.info("Solving and sampling" if uncertainty else "Solving")
    grids = jax.device_get(solve(None)) if margin is None else stitch(shape, margin, solve)
    image, binary = finish(grids["value"]), model.job != "superres"
    if "draws" in grids:
        log.info("Finishing the draws")
        each = (finish(draw.astype(grids["value"].dtype)) for draw in grids["draws"])
        average = sum(draw > 0 if binary else (draw - image) ** 2 for draw in each) / len(grids["draws"])
        grids |= {"probability": average} if binary else {"std": np.sqrt(average)}
    if uncertainty and binary and "probability" not in grids:
        raise ValueError(f"Model {model.name} gives no probability of ink: its field 's' is not a Spin.")
    spread = grids["probability" if binary else "std"].astype(np.float32) if uncertainty else None
    used = {"model": model.name, **_plain(keywords)}
    if binary and "probability" in grids:
        grids["error"] = np.abs((image > 0) - grids["probability"])
    elif uncertainty:
        grids["error"] = grids["std"] ** 2
    error = float(grids["error"].mean()) if "error" in grids else None
    doubt = None if error is None else of_ink(error, image > 0) if binary else of_grey(error, image)
    return Restoration(image, spread, grids.get("probability"), all(converged), used, doubt)


def prepare(model: Model, inputs: tuple[Any, ...], settings: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for the other hooks."""
    model.check(settings)
    log.info("Preparing")
    prepared = model.call("prepare", inputs, model.defaults | dict(settings), absent={})
    if not isinstance(prepared, Mapping):
        raise ValueError(f"`prepare` of model {model.name} must return a dict of keywords.")
    # A setting that `prepare` was not shown still beats what it found.
    unseen = {name: value for name, value in settings.items() if not model.takes("prepare", name)}
    return {**model.defaults, **settings, **prepared, **unseen}


def _plain(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that are single values, as Python values; examples and other arrays are left out."""
    values = {name: v.item() if getattr(v, "shape", None) == () else v for name, v in keywords.items()}
    return {name: value for name, value in values.items() if isinstance(value, bool | int | float | str | None)}
