"""Running a model on one page: prepare, declare, infer, finish."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compiler.posterior import compile
from .loader import Model

log = logging.getLogger("mrftext")
"""Each stage of a job is announced here at the level INFO."""


@dataclass(frozen=True)
class Restoration:
    """The result of a job.

    Attributes:
        image: intensities in [0, 1].
        converged: whether the last solve reached its tolerance.
        settings: the settings used, with the numbers that the model found on the page.
    """

    image: np.ndarray
    converged: bool
    settings: dict[str, Any]


def restore(model: Model, inputs: tuple[Any, ...], field: str, settings: Mapping[str, Any]) -> Restoration:
    """Run `model` on `inputs` and return the finished value of `field`."""
    model.check(settings)
    log.info("Preparing")
    prepared = model.call("prepare", inputs, model.defaults | dict(settings), absent={})
    if not isinstance(prepared, Mapping):
        raise ValueError(f"`prepare` of model {model.name} must return a dict of keywords.")
    # A setting that `prepare` was not shown still beats what it found.
    unseen = {name: value for name, value in settings.items() if not model.takes("prepare", name)}
    keywords = {**model.defaults, **settings, **prepared, **unseen}

    log.info("Compiling and solving")
    posterior = compile(model.call("energy", inputs, keywords))
    if field not in posterior.declared.fields:
        raise ValueError(f"The energy of model {model.name} must have a field named {field!r}: it is the result.")
    start = model.call("start", inputs, keywords)
    init = start if start is None or isinstance(start, Mapping) else {field: start}
    best = posterior.map(init, **model.call("options", inputs, keywords, absent={}))
    image = model.call("finish", (best[field], *inputs), keywords, absent=best[field])
    return Restoration(np.asarray(image), bool(best.converged), _plain(keywords))


def _plain(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that are single values, as Python values; examples and other arrays are left out."""
    values = {name: v.item() if getattr(v, "shape", None) == () else v for name, v in keywords.items()}
    return {name: value for name, value in values.items() if isinstance(value, bool | int | float | str | None)}
