"""What `fit` minimises. Each takes an energy, the true values of its fields and a random key, and is per site."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import solve_triangular

from ..compiler.analyse import degree
from ..compiler.plan import Plan, plan
from ..compiler.posterior import compile
from ..energy.algebra import Energy, total
from ..energy.fields import Discrete, Values
from ..inference.discrete import SpinProblem

Objective = Callable[[Energy, Values, jax.Array], jax.Array]
Known = Mapping[str, Any]
"""Where the truth is known, for each field whose truth has masked entries."""

MEAN_FIELD_STEPS = 5
CONTRASTIVE_STEPS = 10
EVIDENCE_SIZE = 5000
"""The most unknowns and data, together, in one input."""


def implicit(energy: Energy, truth: Values, key: jax.Array, known: Known | None = None) -> jax.Array:
    """The RMS error of the MAP estimate, whose gradient passes through the solver."""
    if not plan(energy).structure.real:
        raise ValueError(f"The objective 'implicit' is for real fields. {_instead(energy, truth)}")
    best = compile(energy).map()
    squared_errors = {name: (best[name] - value) ** 2 for name, value in truth.items()}
    return jnp.sqrt(_mean(squared_errors, known) + 1e-12)


def mean_field(energy: Energy, truth: Values, key: jax.Array, known: Known | None = None) -> jax.Array:
    """The cross-entropy of the marginals that a few damped mean-field steps give."""
    if not _plain_spins(energy, chosen := plan(energy)):
        raise ValueError(
            "The objective 'mean-field' is for one field of pairwise spins with no derived nodes. "
            + _instead(energy, truth)
        )
    problem = chosen.lower(energy.terms)
    return _mean({problem.name: jax.nn.softplus(-2 * local_fields(problem) * truth[problem.name])}, known)


def local_fields(problem: SpinProblem) -> jax.Array:
    """Half the log odds of each spin being up, after a few damped mean-field steps."""
    mean = jnp.tanh(problem.h)
    for _ in range(MEAN_FIELD_STEPS):
        local = problem.felt(mean)
        mean = (mean + jnp.tanh(local)) / 2
    return local


def pseudo_likelihood(energy: Energy, truth: Values, key: jax.Array) -> jax.Array:
    """Minus the log probability of each site's true state, given the truth at all the others."""
    if not _discrete(energy):
        raise ValueError(f"The objective 'pseudo-likelihood' is for spins and labels. {_instead(energy, truth)}")
    _need_all(energy, truth, "pseudo-likelihood")
    problem = plan(energy).lower(energy.hold(energy.refresh(truth)))
    if isinstance(problem, SpinProblem):
        return jax.nn.softplus(-2 * problem.felt(truth[problem.name]) * truth[problem.name]).mean()

    def of_field(name: str) -> jax.Array:
        lattice, true = problem.lattices[name], problem.fields[name].states[:, None, None] == truth[name]

        def of_colour(colour: jax.Array) -> jax.Array:
            sites = lattice.colouring() == colour
            return -jnp.sum(jax.nn.log_softmax(-problem.conditionals(name, truth, sites), axis=0), where=true & sites)

        return jax.lax.map(of_colour, jnp.arange(lattice.colours)).sum()

    return sum(map(of_field, truth), jnp.zeros(())) / sum(value.size for value in truth.values())


def contrastive(energy: Energy, truth: Values, key: jax.Array) -> jax.Array:
    """The energy of the truth less that of a draw started from it. Only its gradient means anything."""
    _need_all(energy, truth, "contrastive")
    posterior = compile(energy)
    draws = jax.lax.stop_gradient(posterior).sample(
        key, init=truth, num_warmup=CONTRASTIVE_STEPS - 1, num_samples=1, num_chains=1, keep_samples=True
    )
    assert draws.samples is not None
    drawn = {name: draws.samples[name].reshape(value.shape) for name, value in truth.items()}
    return (posterior.energy(truth) - posterior.energy(drawn)) / sum(value.size for value in truth.values())


def evidence(declare: Callable[[Any], Energy], data: Any) -> jax.Array:
    """Minus the log density of `data` with the fields integrated out, for an energy that is quadratic in both.

    A Cholesky factor of the joint Hessian, fields first, ends in the factor of the data's own precision.
    """
    energy = declare(data)
    zero = {name: field.default() for name, field in energy.fields.items()}
    point, unravel = ravel_pytree((zero, data))

    def joint(point: jax.Array) -> jax.Array:
        values, data = unravel(point)
        return total(declare(data).terms, values, cheap=True)  # the form that `degree` can read

    if not plan(energy).structure.gaussian or energy.rules or degree(joint, point) > 2:
        raise ValueError(
            "The evidence needs an energy that is quadratic in its unbounded real fields and in its first input, "
            "with no derived nodes. For any other, fit to pairs with a truth."
        )
    if len(point) > EVIDENCE_SIZE:
        rows, columns = _patch_shape(data.shape, EVIDENCE_SIZE / len(point))
        raise ValueError(
            f"The evidence takes up to {EVIDENCE_SIZE} unknowns and data in one input; got {len(point)}. "
            f"Cut the data into patches of {rows}×{columns} or less, and pass them all."
        )
    slope, apply = jax.linearize(jax.grad(joint), point)
    hessian = jax.lax.map(jax.checkpoint(apply), jnp.eye(len(point)), batch_size=256)
    own = jnp.arange(len(point)) >= len(point) - data.size
    # A prior on differences leaves the data's mean free. The ridge makes that direction a constant of the loss.
    ridge = 100 * jnp.finfo(point.dtype).eps * jax.lax.stop_gradient(jnp.diag(hessian).mean(where=own))
    with jax.default_matmul_precision("highest"):
        lower = jnp.linalg.cholesky(hessian + jnp.diag(ridge * own))
        white = solve_triangular(lower, slope, lower=True)
    return jnp.mean(white**2 / 2 - jnp.log(jnp.diag(lower)), where=own) + jnp.log(2 * jnp.pi) / 2


def automatic(energy: Energy, truth: Values, key: jax.Array) -> jax.Array:
    return OBJECTIVES[_default(energy)](energy, truth, key)


OBJECTIVES: dict[str, Objective] = {
    "auto": automatic,
    "implicit": implicit,
    "mean-field": mean_field,
    "pseudo-likelihood": pseudo_likelihood,
    "contrastive": contrastive,
}


def measure(objective: str | Objective, energy: Energy, truth: Values, known: Known, key: jax.Array) -> jax.Array:
    """The loss of one pair, by an objective or its name."""
    chosen = _default(energy) if objective == "auto" else objective
    if not known:
        return (chosen if callable(chosen) else OBJECTIVES[chosen])(energy, truth, key)
    if chosen == "implicit":
        return implicit(energy, truth, key, known)
    if chosen == "mean-field":
        return mean_field(energy, truth, key, known)
    raise ValueError(
        f"The truth of {next(iter(known))!r} has masked entries, which only the objectives 'implicit' and "
        "'mean-field' can leave out. For this one, crop the pair to a part that is known, or fill them in."
    )


def _default(energy: Energy) -> str:
    """The name of the objective that suits an energy."""
    chosen = plan(energy)
    if chosen.structure.real:
        return "implicit"
    if _plain_spins(energy, chosen):
        return "mean-field"
    return "pseudo-likelihood" if _discrete(energy) else "contrastive"


def _instead(energy: Energy, truth: Values) -> str:
    """What to do about an objective that does not suit the energy."""
    name = _default(energy)
    if name != "implicit" and energy.fields.keys() - truth.keys():
        return f"Try {name!r}, with the truth of every field."
    return f"Try {name!r}."


def _mean(losses: Values, known: Known | None) -> jax.Array:
    """Over the sites of all the fields at which the truth is known; 0 if there are none."""
    every = jnp.concatenate([loss.ravel() for loss in losses.values()])
    if not known:
        return every.mean()
    counted = jnp.concatenate([jnp.ravel(known.get(name, jnp.ones(losses[name].shape, bool))) for name in losses])
    return every.sum(where=counted) / jnp.maximum(counted.sum(), 1)


def _patch_shape(shape: tuple[int, ...], share: float) -> tuple[int, int]:
    """The squarest patch that has at most this share of the last two axes of the data."""
    rows, columns = (1, 1, *shape)[-2:]
    pixels = max(int(share * rows * columns), 1)
    down = min(math.isqrt(pixels), rows)
    return down, min(pixels // down, columns)


def _plain_spins(energy: Energy, chosen: Plan) -> bool:
    """Whether it is one field of pairwise spins with no derived nodes."""
    return "relaxation" in chosen.row.minimisers and not energy.rules


def _discrete(energy: Energy) -> bool:
    return all(isinstance(field, Discrete) for field in energy.fields.values())


def _need_all(energy: Energy, truth: Values, objective: str) -> None:
    for name in energy.fields.keys() - truth.keys():
        raise ValueError(f"The objective {objective!r} needs the truth of every field, and {name!r} has none.")
