"""Running a model's inference on one page or tile."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax

from ..compiler.plan import plan
from ..compiler.posterior import compile
from ..compiler.sample import RERUNS
from ..energy.algebra import Energy
from ..energy.fields import Field, Labels, Spin
from ..inference import chains, perturb
from ..inference.draws import Draws
from ..inference.estimate import ConvergenceWarning
from .doubt import flip_chance, squared_misfit
from .loader import Model

FINISHED_DRAWS = 24
"""How many draws go through a model's `finish`, one by one."""


class Inferred(NamedTuple):
    """Whether inference converged, and its grids by name.

    `value` is always there. `std` is the RMS distance of the draws from it, `probability` that of ink if there is a
    field of spins `s`, and `draws` a stack of them for `finish`.
    """

    converged: bool
    grids: dict[str, jax.Array]


def infer(
    model: Model, inputs: tuple[Any, ...], keywords: Mapping[str, Any], field: str, key: jax.Array, uncertainty: bool
) -> Inferred:
    energy = model.call("energy", inputs, keywords)
    if field not in compile(energy).declared.fields:
        raise ValueError(f"The energy of model {model.name} must have a field named {field!r}: it is the result.")
    start = model.call("start", inputs, keywords)
    init = start if start is None or isinstance(start, Mapping) else {field: start}
    options = model.call("options", inputs, keywords, absent={})

    def sample(init: Any, temperature: Any = 1.0, **arguments: Any) -> Draws:
        with warnings.catch_warnings():
            if "num_samples" in arguments:  # a budget, like max_iterations: the result says whether it was enough
                warnings.simplefilter("ignore", ConvergenceWarning)
            return compile(energy, temperature).sample(key, init=init, **arguments)

    draws = None
    converged: Any
    if options is None:
        values, converged = {field: energy.fields[field].default()} | dict(init or {}), True
    elif "num_samples" in options:
        draws = sample(init, **options)
        values, converged = {name: _typical(f, draws) for name, f in energy.fields.items()}, draws.converged
    else:
        best = compile(energy).map(init, **options)
        values, converged = best.values, best.converged

    grids = {"value": values[field]}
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
    if draws is not None and uncertainty:
        grids["std"] = jax.numpy.hypot(draws.std[field], draws.mean[field] - values[field])
        if draws.samples is not None:
            kept = draws.samples[field].reshape(-1, *values[field].shape)
            grids["draws"] = kept.astype("int8") if isinstance(energy.fields[field], Spin) else kept
    if draws is not None and isinstance(energy.fields.get("s"), Spin):
        grids["probability"] = draws.probability["s"]
    if not uncertainty and model.job == "superres":
        grids["error"] = squared_misfit(values[field], *inputs)
    elif not uncertainty and "probability" not in grids:
        temperature = model.call("sampling", inputs, keywords, absent={}).get("temperature", 1.0)
        if (chance := flip_chance(energy, values, jax.numpy.asarray(temperature, float))) is not None:
            grids["error"] = chance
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
