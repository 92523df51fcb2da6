"""Attractive pairwise spins: the global minimum, through the convex relaxation.

With spins anywhere in [-1, 1], the energy is `-sum h s + sum J |s - s'|` up to a constant, and thresholding a
minimiser of that gives one of the discrete problem. Chambolle and Pock's primal-dual steps find it. Their dual
variables are flows `|p| <= J` between neighbours, and any such flows bound the energy from below.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..energy.fields import Values
from ..energy.stencils import Offset
from ._jaxopt import jaxopt
from .annealing import anneal
from .discrete import SpinProblem
from .estimate import Budget, Estimate, Status, first_status
from .problems import shifted
from .spin_gibbs import SpinKernel

TOLERANCE = 1e-4
"""The gap, as a share of the energy, at which a result is certified by default."""
SMALL = 2**18
"""Below this many sites steps are cheap, and by default they go on to a proportionally smaller gap."""
ITERATIONS = 20_000
STEPS = 20
"""Between two looks at the gap; half as many at first, since a strong field needs no more."""
BALANCE = 6.0
"""Lengthens the primal steps and shortens the dual ones."""
OVERSHOOT = 1.5

Flows = dict[Offset, jax.Array]


def minimise(problem: SpinProblem, start: Values | None, budget: Budget) -> Estimate:
    """The relaxation if the couplings attract, and annealing if not."""
    attractive = _attractive(problem)
    # Under vmap both branches run, so the one that is not wanted is given no iterations.
    return jax.lax.cond(
        attractive,
        lambda: relax(problem, start, budget, wanted=attractive),
        lambda: anneal(SpinKernel, problem, start, budget, wanted=~attractive),
    )


def relax(problem: SpinProblem, start: Values | None, budget: Budget, wanted: Any = True) -> Estimate:
    """Step until the duality gap is below `tol` times the energy. Repulsive couplings only add to the gap."""
    planes = problem.planes()
    cut = _Cut(problem.h, {step: jnp.maximum(J, 0) for step, J in planes.items()})
    # A field that outweighs its site's couplings decides the site, and may as well be finite.
    limit = 2 * cut.degree() + 1e-30
    cut = cut._replace(h=jnp.clip(cut.h, -limit, limit))
    ignored = sum(2 * jnp.maximum(-J, 0).sum() for J in planes.values())
    # Most of a page has the value that the field prefers overall, and news travels under a pixel a step.
    usual = jnp.where(2 * jnp.abs(cut.h) > limit, jnp.sign(cut.h), jnp.sign(cut.h.sum()))
    s = usual if start is None else start[problem.name]

    tol = TOLERANCE if budget.tol is None else budget.tol
    aim = tol * min(max(s.size / SMALL, 1e-3), 1) if budget.tol is None else tol
    iterations = jnp.where(wanted, ITERATIONS if budget.max_iterations is None else budget.max_iterations, 0)
    weight = jnp.abs(cut.h).sum() + sum(J.sum() for J in cut.couplings.values())

    def iterate(state: tuple[jax.Array, Flows], steps: jax.Array) -> Any:
        state = cut.advance(*state, steps)
        energy = problem.energy({problem.name: _threshold(state[0])})
        # The gap is set against the energy as declared, unless a constant inflates or cancels that.
        return state, (energy, cut.gap(*state), jnp.clip(jnp.abs(energy), 1e-3 * jnp.abs(cut.h).sum(), weight))

    solver = jaxopt.FixedPointIteration(iterate, has_aux=True, jit=False, implicit_diff=False)

    def unfinished(loop: Any) -> jax.Array:
        _, done, (_, gap, size) = loop
        return (done < 0) | ((gap > aim * size) & (done < iterations))

    def advance(loop: Any) -> Any:
        state, done = loop[0], jnp.maximum(loop[1], 0)
        steps = jnp.minimum(jnp.where(done < STEPS, STEPS // 2, STEPS + done // 16), iterations - done)
        state, information = solver.update(state, solver.init_state(state), steps)
        return state, done + steps, information.aux

    first = (s, jax.tree.map(jnp.zeros_like, cut.couplings)), jnp.int32(-1), (weight,) * 3
    (s, _), _, (energy, gap, size) = jax.lax.while_loop(unfinished, advance, first)
    gap += ignored
    residual = jnp.where(gap > 0, gap / size, 0)
    status = first_status(
        (~problem.sound() | jnp.isnan(energy), Status.NOT_FINITE),
        (residual <= tol, Status.CONVERGED),
        otherwise=Status.OUT_OF_ITERATIONS,
    )
    return Estimate.of({problem.name: _threshold(s)}, energy, residual, status, certified=True, gap=gap)


def _attractive(problem: SpinProblem) -> jax.Array:
    """Whether no coupling is negative by more than the rounding of its enumeration."""
    excess = (jnp.sum(jnp.maximum(-J, 0) - 1e-6 * jnp.abs(J)) for J in problem.planes().values())
    return sum(excess, jnp.zeros(())) <= 0


class _Cut(NamedTuple):
    h: jax.Array
    couplings: Flows

    def pull(self, flows: Flows) -> jax.Array:
        """The field on each site once the flows have moved some of it."""
        return self.h + sum(p - shifted(p, _back(step)) for step, p in flows.items())

    def degree(self) -> jax.Array:
        return sum((J + shifted(J, _back(step)) for step, J in self.couplings.items()), jnp.zeros_like(self.h))

    def advance(self, s: jax.Array, flows: Flows, steps: Any) -> tuple[jax.Array, Flows]:
        rate = BALANCE / jnp.maximum(self.degree(), 1e-30)

        def step(_: Any, state: Any) -> Any:
            s, flows = state
            ahead = 2 * jnp.clip(s + rate * self.pull(flows), -1, 1) - s
            aims = {
                k: jnp.clip(flows[k] + J * (shifted(ahead, k) - ahead) * (0.5 / BALANCE), -J, J)
                for k, J in self.couplings.items()
            }
            return s + OVERSHOOT / 2 * (ahead - s), jax.tree.map(lambda p, aim: p + OVERSHOOT * (aim - p), flows, aims)

        return jax.lax.fori_loop(0, steps, step, (s, flows))

    def gap(self, s: jax.Array, flows: Flows) -> jax.Array:
        """How far the thresholded `s` lies above the flows' bound, as a sum in which nothing cancels."""
        flows = {step: jnp.clip(flows[step], -J, J) for step, J in self.couplings.items()}
        spins, pull = _threshold(s), self.pull(flows)
        gaps = jnp.abs(pull) - pull * spins
        for step, J in self.couplings.items():
            jump = shifted(spins, step) - spins
            gaps += J * jnp.abs(jump) - flows[step] * jump
        return gaps.sum()


def _back(step: Offset) -> Offset:
    return -step[0], -step[1]


def _threshold(s: jax.Array) -> jax.Array:
    return jnp.where(s > 0, 1, -1).astype(s.dtype)
