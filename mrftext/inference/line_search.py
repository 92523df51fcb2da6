"""jaxopt's L-BFGS-B and nonlinear conjugate gradients, with their own line searches."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from ._jaxopt import jaxopt
from .descent import Objective, Point
from .problems import RealProblem, dot, select

Started = tuple[Any, Callable[[Point], Point]]


def lbfgsb(problem: RealProblem, objective: Objective, first: Point) -> Started:
    """Byrd, Lu, Nocedal and Zhu's L-BFGS-B."""
    box = tuple(jax.tree.map(lambda x, b: jnp.broadcast_to(b, x.shape), first.x, side) for side in problem.box())
    solver = jaxopt.LBFGSB(objective, value_and_grad=True, linesearch_init="max", history_size=5)
    return _stepper(solver, problem, first, box)


def nonlinear_cg(problem: RealProblem, objective: Objective, first: Point) -> Started:
    """Polak and Ribière's conjugate gradients."""
    solver = jaxopt.NonlinearCG(objective, value_and_grad=True, max_stepsize=1e4)
    return _stepper(solver, problem, first)


def _stepper(solver: Any, problem: RealProblem, first: Point, *arguments: Any) -> Started:
    def restart(point: Point) -> Any:
        fresh = solver.init_state(point.x, *arguments)
        return fresh._replace(stepsize=jnp.ones_like(fresh.stepsize))

    def step(point: Point) -> Point:
        with jax.default_matmul_precision("highest"):
            x, state = solver.update(point.x, point.state, *arguments)
        move, change = (jax.tree.map(jnp.subtract, *pair) for pair in ((x, point.x), (state.grad, point.gradient)))
        reach = dot(move, change) / dot(change, change)
        compliance = jnp.where(reach > 0, dot(move, move) / dot(move, change), point.compliance)
        usable = jnp.where(reach > 0, reach, point.reach)
        moved = Point(problem.project(x), state.value, state.grad, usable, compliance, state)
        # Both solvers can lose their way, L-BFGS-B to NaN. They then start afresh from the last good point.
        slack = 8 * jnp.finfo(reach.dtype).eps * jnp.abs(point.value)
        sound = (state.value <= point.value + slack) & jnp.isfinite(reach)
        return jax.lax.cond(sound, lambda: moved, lambda: select(True, point._replace(state=restart(point)), moved))

    return restart(first), step
