"""Running a model on one page: prepare, declare, infer, finish."""

import logging
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from ..compiler.posterior import compile
from ..imaging.tiles import Window, stitch, windows
from ..inference.estimate import ConvergenceWarning
from .loader import Model

log = logging.getLogger("mrftext")
"""Each stage of a job is announced here at the level INFO, and progress within one at DEBUG."""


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

    def warn_if_short(self, name: object) -> None:
        if not self.converged:
            log.warning("%s: inference stopped at the model's limit on steps, before it converged.", name)


def restore(
    model: Model,
    inputs: tuple[Any, ...],
    field: str,
    settings: Mapping[str, Any],
    *,
    seed: int = 0,
    margin: int | None = None,
) -> Restoration:
    """Run `model` on `inputs` and return the finished value of `field`.

    With a `margin`, inference runs in tiles of the first input, and of every keyword with its shape.
    """
    keywords = _prepare(model, inputs, settings)
    key, shape = jax.random.key(seed), inputs[0].shape
    count, converged = len(windows(shape, margin)) if margin is not None else 1, list[bool]()

    def solve(tile: Window | None) -> jax.Array:
        def cut(value: Any) -> Any:
            return value[tile] if tile and getattr(value, "shape", ())[:2] == shape else value

        log.debug("Solving tile %d of %d", len(converged) + 1, count)
        parts = tuple(map(cut, inputs)), {name: cut(value) for name, value in keywords.items()}
        value, done = _infer(model, *parts, field, jax.random.fold_in(key, len(converged)))
        converged.append(bool(done))
        return value

    log.info("Solving")
    value = np.asarray(solve(None)) if margin is None else stitch(shape, margin, solve)
    image = model.call("finish", (value, *inputs), keywords, absent=value)
    return Restoration(np.asarray(image), all(converged), {"model": model.name, **_plain(keywords)})


def _prepare(model: Model, inputs: tuple[Any, ...], settings: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for the other hooks."""
    model.check(settings)
    log.info("Preparing")
    prepared = model.call("prepare", inputs, model.defaults | dict(settings), absent={})
    if not isinstance(prepared, Mapping):
        raise ValueError(f"`prepare` of model {model.name} must return a dict of keywords.")
    # A setting that `prepare` was not shown still beats what it found.
    unseen = {name: value for name, value in settings.items() if not model.takes("prepare", name)}
    return {**model.defaults, **settings, **prepared, **unseen}


def _infer(
    model: Model, inputs: tuple[Any, ...], keywords: Mapping[str, Any], field: str, key: jax.Array
) -> tuple[jax.Array, Any]:
    """The value of `field`, and whether inference converged."""
    energy = model.call("energy", inputs, keywords)
    if field not in compile(energy).declared.fields:
        raise ValueError(f"The energy of model {model.name} must have a field named {field!r}: it is the result.")
    start = model.call("start", inputs, keywords)
    init = start if start is None or isinstance(start, Mapping) else {field: start}
    options = model.call("options", inputs, keywords, absent={})
    if options is None:
        return (init or {}).get(field, energy.fields[field].default()), True
    posterior = compile(energy, options.pop("temperature", 1.0))
    if "num_samples" in options:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the model set the length, as it may set a budget
            draws = posterior.sample(key, init=init, **options)
        return energy.fields[field].project(draws.mean[field]), draws.converged
    best = posterior.map(init, **options)
    return best[field], best.converged


def _plain(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that are single values, as Python values; examples and other arrays are left out."""
    values = {name: v.item() if getattr(v, "shape", None) == () else v for name, v in keywords.items()}
    return {name: value for name, value in values.items() if isinstance(value, bool | int | float | str | None)}
