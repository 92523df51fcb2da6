"""Attractive pairwise spins: the global minimum, by thresholding a minimiser of the convex relaxation.

A pair that costs far more than anything the result gives up is a constraint, not a part of the energy's size. It is
kept out of the size that the gap is judged against, and out of the step sizes, which it would shrink to nothing.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..energy.fields import Values
from ..energy.infinities import FORBIDDING
from .annealing import anneal
from .discrete import SpinProblem
from .estimate import Budget, Estimate, Status, first_status
from .primal_dual import Grids, Network, threshold, violations
from .problems import largest
from .rounds import Goal, Progress, close_gap
from .spin_gibbs import SpinKernel
from .windows import Windows

TOLERANCE = 1e-4
"""The gap, as a share of the energy, at which a result is certified by default."""
SMALL = 2**18
"""Below this many sites steps are cheap, and by default they go on to a proportionally smaller gap."""
ITERATIONS = 20_000
LEAN = 0.8
"""How far the spins start towards the value that the field prefers overall."""
HARD = 4.0
"""A coupling is a constraint if it is this many times the strongest field or coupling that the result goes against."""
AVOIDABLE = 0.05
"""Whatever the tolerance, the gap is at most this share of all that the result goes against."""


def minimise(problem: SpinProblem, start: Values | None, budget: Budget) -> Estimate:
    """The relaxation if no pair repels, and annealing if one does."""
    attractive = ~(problem.repulsion() > 0)
    # Under vmap both branches run, so the one that is not wanted is given no iterations.
    return jax.lax.cond(
        attractive,
        lambda: relax(problem, start, budget, wanted=attractive),
        lambda: anneal(SpinKernel, problem, start, budget, wanted=~attractive),
    )


class _Sizes(NamedTuple):
    """The energy's parts, without the couplings above `limit`.

    Attributes:
        degree: the mean sum of a site's couplings, each at most `limit`.
        fields: the sum of the fields' sizes. A pinned site counts for little more than the `degree`.
        couplings: the sum of the others.
        lean: the sign of the fields' sum.
    """

    limit: jax.Array
    degree: jax.Array
    fields: jax.Array
    couplings: jax.Array
    lean: jax.Array


class _Round(NamedTuple):
    """`size` is what the gap is judged against, and `against` the sum of all that the spins go against."""

    progress: Progress
    sizes: _Sizes
    energy: jax.Array
    size: jax.Array
    against: jax.Array


def relax(problem: SpinProblem, start: Values | None, budget: Budget, wanted: Any = True) -> Estimate:
    """Step until the duality gap is below `tol` times the energy. Repulsive couplings only add to the gap."""
    windows, sites = Windows.of(problem.h.shape, [*problem.couplings, *problem.tables]), problem.h.size
    network = jax.tree.map(windows.pad, _network(problem))
    strongest = largest([jnp.zeros(()), network.strengths()])
    sizes = _sizes(network, sites, _limit(largest(network.fields)), strongest)
    # Most of a page has the value that the field prefers overall, and news travels under a pixel a step.
    usual = jnp.where(jnp.abs(network.fields) > sizes.degree, jnp.sign(network.fields), LEAN * sizes.lean)
    state = Grids(
        usual if start is None else windows.pad(start[problem.name]), jax.tree.map(jnp.zeros_like, network.rising)
    )

    tol = TOLERANCE if budget.tol is None else budget.tol
    aim = tol * min(max(sites / SMALL, 1e-3), 1) if budget.tol is None else tol
    iterations = jnp.where(wanted, ITERATIONS if budget.max_iterations is None else budget.max_iterations, 0)

    def values(progress: Progress) -> Values:
        return {problem.name: threshold(windows.crop(progress.state.sites))}

    def goal(last: _Round) -> Goal:
        return Goal(jnp.minimum(aim * last.size, AVOIDABLE * last.against), iterations, last.sizes.limit)

    def with_lower_limit(progress: Progress, limit: jax.Array) -> tuple[Progress, _Sizes]:
        flows = jax.tree.map(lambda flow: jnp.clip(flow, -limit, limit), progress.state.pairs)
        return progress._replace(state=Grids(progress.state.sites, flows)), _sizes(network, sites, limit, strongest)

    def advance(loop: tuple[_Round, Any]) -> tuple[_Round, Any]:
        last = loop[0]
        progress = close_gap(windows, network, last.progress, goal(last))
        costs = violations(network, progress.state.sites, windows.halo)
        against, limit = 2 * costs.sum(), _limit(costs.max())
        progress = progress._replace(gap=jnp.minimum(progress.gap, against))
        inflated = limit < jnp.minimum(last.sizes.limit, strongest) / 2
        progress, sizes = jax.lax.cond(inflated, with_lower_limit, lambda same, _: (same, last.sizes), progress, limit)
        energy = problem.energy(values(progress))
        # The gap is set against the energy as declared, unless a constant inflates or cancels that.
        size = jnp.clip(jnp.abs(energy), 1e-3 * sizes.fields, sizes.fields + sizes.couplings)
        done = _Round(progress, sizes, energy, size, against)
        return done, goal(done).unmet(progress.gap, progress.steps)

    # The energy is dear to evaluate, so its size is first guessed. One look is enough unless it turns out smaller.
    guess = 0.75 * (sizes.fields + sizes.couplings)
    far = jnp.full_like(guess, jnp.inf)
    first = _Round(Progress(state, far, jnp.int32(0)), sizes, guess, guess, far)
    last, _ = jax.lax.while_loop(lambda loop: loop[1], advance, (first, True))
    gap = last.progress.gap + problem.repulsion()
    residual = jnp.where(gap > 0, gap / last.size, 0)
    status = first_status(
        (~problem.sound() | jnp.isnan(last.energy), Status.NOT_FINITE),
        ((residual > tol) | (last.progress.gap > AVOIDABLE * last.against), Status.OUT_OF_ITERATIONS),
        ((last.energy == jnp.inf) | (last.against >= FORBIDDING), Status.NOT_FINITE),
        otherwise=Status.CONVERGED,
    )
    return Estimate.of(values(last.progress), last.energy, residual, status, certified=True, gap=gap)


def _network(problem: SpinProblem) -> Network:
    """The part of the problem that attracts."""
    if not problem.tables:
        return Network(problem.h, {step: jnp.maximum(J, 0) for step, J in problem.planes().items()}, None)
    rising = {step: table.down_up / 2 for step, table in problem.tables.items()}
    falling = {step: table.up_down / 2 for step, table in problem.tables.items()}
    return Network(problem.h, rising, falling)


def _limit(strongest_opposed: jax.Array) -> jax.Array:
    """Where nothing is opposed, nothing shows a coupling to be a constraint."""
    return jnp.where(strongest_opposed > 0, HARD * strongest_opposed, jnp.inf)


def _sizes(network: Network, sites: int, limit: jax.Array, strongest: jax.Array) -> _Sizes:
    strengths = network.strengths().values()
    zero = jnp.zeros((), network.fields.dtype)
    capped = sum((jnp.minimum(J, limit).sum() for J in strengths), zero)
    couplings = jax.lax.cond(
        strongest > limit, lambda: sum((jnp.sum(J, where=limit >= J) for J in strengths), zero), lambda: capped
    )
    degree = 2 * capped / sites + 1e-30
    fields = jnp.clip(network.fields, -2 * degree, 2 * degree)
    return _Sizes(limit, degree, jnp.abs(fields).sum(), couplings, jnp.sign(fields.sum()))
