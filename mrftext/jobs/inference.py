"""Running a model's inference on one page or tile."""

import functools
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from ..compiler.plan import plan
from ..compiler.posterior import compile
from ..compiler.sample import RERUNS
from ..energy.algebra import Energy
from ..energy.fields import Field, Labels, Spin
from ..imaging.tiles import Tile
from ..inference import chains, perturb
from ..inference.draws import Draws
from ..inference.estimate import ConvergenceWarning
from .doubt import flip_chance, squared_misfit
from .loader import Model
from .padding import confine

FINISHED_DRAWS = 24
"""How many draws go through a model's `finish`, one by one."""


class Inferred(NamedTuple):
    """Whether inference converged, and its grids by name.

    `value` is always there, with spins as int8. `std` is the RMS distance of a grey image's draws from it,
    `probability` that of ink if there is a field of spins `s`, and `draws` a stack of them for `finish`. `error` is
    each pixel's part in the page's doubt.
    """

    converged: bool
    grids: dict[str, np.ndarray]


def infer(
    model: Model,
    inputs: tuple[Any, ...],
    keywords: Mapping[str, Any],
    tile: Tile,
    field: str,
    key: jax.Array,
    uncertainty: bool,
) -> Inferred:
    energy = model.call("energy", inputs, keywords)
    if field not in compile(energy).declared.fields:
        raise ValueError(f"The energy of model {model.name} must have a field named {field!r}: it is the result.")
    start = model.call("start", inputs, keywords)
    init = start if start is None or isinstance(start, Mapping) else {field: start}
    options = model.call("options", inputs, keywords, absent={})
    if model.margin is not None and energy.fields[field].shape != tile.shape:
        raise ValueError(
            f"Model {model.name} sets MARGIN, so its field {field!r} must have the shape of the tile that `energy` "
            f"is given, {tile.shape}; got {energy.fields[field].shape}."
        )

    @functools.cache
    def on_page(sampling: bool) -> Energy:
        if model.margin is None:
            return energy
        return confine(energy, tile.shape, tile.extent, init or {}, sampling=sampling)

    def sample(init: Any, temperature: Any = 1.0, **arguments: Any) -> Draws:
        with warnings.catch_warnings():
            if "num_samples" in arguments:  # a budget, like max_iterations: the result says whether it was enough
                warnings.simplefilter("ignore", ConvergenceWarning)
            return compile(on_page(True), temperature).sample(key, init=init, **arguments)

    draws = None
    converged: Any
    if options is None:
        values, converged = {field: energy.fields[field].default()} | dict(init or {}), True
    elif "num_samples" in options:
        draws = sample(init, **options)
        values, converged = {name: _typical(f, draws) for name, f in energy.fields.items()}, draws.converged
    else:
        best = compile(on_page(False)).map(init, **options)
        values, converged = best.values, best.converged

    if uncertainty and (draws is None or model.has("sampling") or model.has("finish")):
        arguments = model.call("sampling", inputs, keywords, absent={} if draws is None else options)
        if energy.rules and "refreshes" in (options or {}):
            arguments = {"refreshes": options["refreshes"], **arguments}
        if model.has("finish"):
            total = arguments.get("num_samples", 0) * arguments.get("num_chains", 1) or _default_draws(energy)
            arguments = {**arguments, "keep_samples": True, "thinning": max(total // FINISHED_DRAWS, 1)}
        # A rerun with derived nodes retraces the path from the start; a chain is best begun at the result.
        draws = sample(init if energy.rules else values, **arguments)
        converged &= draws.converged

    compact = np.int8 if isinstance(energy.fields[field], Spin) else None
    value, grey = np.asarray(values[field]), model.job == "superres"
    grids = {"value": np.asarray(np.sign(value) if compact else value, compact)}
    if draws is not None and isinstance(energy.fields.get("s"), Spin):
        grids["probability"] = np.asarray(draws.probability["s"])
    if draws is not None and uncertainty and draws.samples is not None:
        grids["draws"] = np.asarray(draws.samples[field], compact).reshape(-1, *value.shape)
    if draws is not None and uncertainty and grey:
        grids["std"] = np.hypot(np.asarray(draws.std[field]), np.asarray(draws.mean[field]) - value)
        grids["error"] = grids["std"] ** 2
    elif grey and value.shape == tile.shape:
        grids["error"] = np.asarray(squared_misfit(values[field], *inputs))
    elif not grey and "probability" in grids:
        grids["error"] = np.abs((value > 0) - grids["probability"])
    elif not grey:
        temperature = model.call("sampling", inputs, keywords, absent={}).get("temperature", 1.0)
        if (chance := flip_chance(on_page(False), values, compile(energy, temperature).temperature)) is not None:
            grids["error"] = np.asarray(chance)
    return Inferred(bool(converged), grids)


def _default_draws(energy: Energy) -> int:
    if not plan(energy).structure.gaussian:
        return chains.SAMPLES * chains.CHAINS
    return RERUNS if energy.rules else perturb.SAMPLES


def _typical(field: Field, draws: Draws) -> jax.Array:
    """The mean of a real field, and the most frequent state of a discrete one."""
    return field.project(
        draws.probability[field.name].argmax(-1) if isinstance(field, Labels) else draws.mean[field.name]
    )
