"""Discrete energies with no exact method: simulated annealing, then descent to a local minimum."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..energy.fields import Values, float_dtype
from .discrete import DiscreteProblem
from .estimate import Budget, Estimate, Status
from .kernel import Course, Kernel
from .schedule import next_schedule, sampled_costs
from .ties import TiedKernel

SWEEPS = 300
STAGES = 4
DESCENT_SWEEPS = 1000
RESTART_SITES = 2048
"""A grid is annealed as many times at once as fit in this many sites, and at most 32 times."""

MakeKernel = Callable[[Any, str], Kernel]


class _Stage(NamedTuple):
    """The cooling for the costs below `ceiling`, down to the next gap in their sizes."""

    count: Any
    ceiling: jax.Array
    candidates: Values


def anneal(
    make: MakeKernel, problem: DiscreteProblem, start: Values | None, budget: Budget, wanted: Any = True
) -> Estimate:
    """Cool geometrically over `max_iterations` sweeps. The result is no worse than a descent from `start`.

    Costs of very different sizes are cooled one after another. Each size is then a constraint on the smaller ones.
    """
    plain, key = make(problem, "gibbs"), jax.random.key(0)
    sweeps = jnp.where(wanted, SWEEPS if budget.max_iterations is None else budget.max_iterations, 0)

    def scattered(key: jax.Array) -> Values:
        return plain.values(plain.start(key, {}, jnp.array(jnp.inf)))

    costs = sampled_costs(problem, scattered(key))
    sites = sum(math.prod(field.shape) for field in problem.fields.values())
    keys = jax.random.split(key, min(max(RESTART_SITES // sites, 1), 32))

    def run(stage: _Stage) -> _Stage:
        schedule = next_schedule(costs, stage.ceiling)
        kernel = TiedKernel(plain, problem, schedule.constraint)

        def temperature(n: jax.Array) -> jax.Array:
            return schedule.hot * (schedule.cold / schedule.hot) ** ((n - 1) / sweeps)

        def cool(key: jax.Array, values: Values) -> Values:
            key = jax.random.fold_in(key, stage.count)
            first = kernel.start(jax.random.fold_in(key, 0), values, schedule.hot)
            return kernel.values(kernel.run(Course(key, temperature), 1, sweeps + 1, first)[0])

        return _Stage(stage.count + 1, schedule.floor, jax.vmap(cool)(keys, stage.candidates))

    first = _Stage(0, jnp.array(jnp.inf, float_dtype()), jax.vmap(scattered)(keys))
    candidates = jax.lax.while_loop(lambda stage: (stage.ceiling > 0) & (stage.count < STAGES), run, first).candidates
    if start is not None:
        candidates = jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest]), start, candidates)
    ends = jax.vmap(lambda values: descend(make, problem, values, Budget()))(candidates)
    best = jax.tree.map(lambda each: each[_lowest(problem, ends)], ends)
    return Estimate.of(best.values, best.energy, best.residual, best.status)


def _lowest(problem: DiscreteProblem, ends: Estimate) -> jax.Array | int:
    """Clique by clique, since a huge cost that all share would round their differences away."""
    if len(ends.energy) == 1:
        return 0
    parts = [part.reshape(len(part), -1) for part in jax.vmap(problem.summands)(ends.values)]
    return jnp.argmin(sum(((part - part.min(axis=0)).sum(axis=1) for part in parts), jnp.zeros(len(ends.energy))))


def descend(make: MakeKernel, problem: DiscreteProblem, start: Values | None, budget: Budget) -> Estimate:
    """Iterated conditional modes: give each site its best state, until none changes."""
    kernel, key, one = make(problem, "descent"), jax.random.key(0), jnp.ones(())
    sweeps = DESCENT_SWEEPS if budget.max_iterations is None else budget.max_iterations

    def sweep(loop: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        count, before, _ = loop
        after = kernel.step(key, before, one)
        changes = jax.tree.map(lambda a, b: jnp.any(a != b), kernel.tally(before), kernel.tally(after))
        return count + 1, after, jnp.array(jax.tree.leaves(changes)).any()

    first = (0, kernel.start(key, start or {}, 1e-6 * one), True)
    _, state, moving = jax.lax.while_loop(lambda loop: loop[2] & (loop[0] < sweeps), sweep, first)
    values = kernel.values(state)
    status = jnp.maximum(kernel.status(state), jnp.where(moving, Status.OUT_OF_ITERATIONS, Status.CONVERGED))
    energy = problem.energy(values)
    return Estimate.of(values, energy, moving * one, jnp.where(energy < jnp.inf, status, Status.NOT_FINITE))
