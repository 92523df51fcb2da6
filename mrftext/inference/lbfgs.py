"""General and bounded energies: jaxopt's L-BFGS with one gradient an iteration.

jaxopt's line searches take several gradients a step and seconds to compile, and in float32 they cannot see
the last decreases of a sum over a million pixels. Here every trial is an iteration: a step that fails is
taken back and shortened, and what it showed of the curvature is kept.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from ..energy.fields import Values
from ._jaxopt import jaxopt
from .descent import Objective, Point
from .problems import RealProblem, dot, select

HISTORY = 5


def lbfgs(problem: RealProblem, objective: Objective, first: Point) -> tuple[Any, Callable[[Point], Point]]:
    """L-BFGS. With bounds, sites pressed against one stay there, and each step is projected onto the box."""

    def solver(function: Callable[..., Any], length: Any) -> Any:
        options = {"value_and_grad": True, "has_aux": True, "history_size": HISTORY, "jit": False}
        # jaxopt reads its own gamma back from the history, for which XLA copies all of that four times a step.
        return jaxopt.LBFGS(function, stepsize=lambda _: length, use_gamma=False, **options)

    def step(point: Point) -> Point:
        history, length = point.state
        free = problem.free(point.x, point.gradient)
        downhill = problem.projected(point.x, point.gradient)

        def trial(x: Values) -> tuple[tuple[jax.Array, Any], Values]:
            if problem.bounded:
                x = jax.tree.map(jnp.where, free, problem.project(x), point.x)
            value, gradient = objective(x)
            finite = jnp.isfinite(value + dot(gradient, gradient))
            seen = select(finite, gradient, point.gradient)  # NaN must not enter the history
            if problem.bounded:
                seen = jax.tree.map(lambda free, g: jnp.where(free, g, 0), free, seen)
            return (value, (x, gradient, finite)), seen

        _, updated = solver(trial, length).update(point.x, history._replace(grad=downhill))
        x, gradient, finite = updated.aux
        move = jax.tree.map(jnp.subtract, x, point.x)
        slope, end_slope = dot(point.gradient, move), dot(updated.grad, move)

        slot, bend = history.iter_num % HISTORY, end_slope - slope
        convex = (bend > 1e-4 * jnp.abs(slope)) & jnp.isfinite(1 / bend)
        if problem.bounded:  # jaxopt recorded the step before it was projected
            moves = jax.tree.map(lambda all, one: all.at[slot].set(one), history.s_history, move)
            updated = updated._replace(s_history=moves)
        # A pair without positive curvature gets no weight, and the direction stays downhill.
        weights = history.rho_history.at[slot].set(jnp.where(convex, 1 / bend, 0))
        change = jax.tree.map(jnp.subtract, updated.grad, downhill)
        gamma = jnp.where(convex, bend / dot(change, change), history.gamma)

        # Where the decrease is lost in the rounding of the sum, the slopes at both ends tell it.
        decrease = updated.value - point.value
        blurred = jnp.abs(decrease) <= 8 * jnp.finfo(decrease.dtype).eps * jnp.abs(point.value)
        decrease = jnp.where(blurred, (slope + end_slope) / 2, decrease)
        accept = finite & (slope < 0) & (decrease <= 1e-4 * slope)

        # Still falling as steeply as before, or not moving at all: the steps are too short.
        gamma = jnp.where(~convex & (accept | (slope == 0)), 3 * gamma, gamma)
        weights = jnp.where(slope >= 0, 0, weights)
        length = jnp.where(accept | (slope == 0), jnp.minimum(1, 4 * length), 0.3 * length)
        history = updated._replace(rho_history=weights, gamma=gamma, aux=None, grad=None)
        compliance = jnp.where(convex, dot(move, move) / bend, gamma)
        x, value, gradient = select(accept, (x, updated.value, gradient), (point.x, point.value, point.gradient))
        return Point(x, value, gradient, gamma, compliance, (history, length))

    one = jnp.ones_like(first.value)
    history = solver(lambda _: ((first.value, None), first.gradient), one).init_state(first.x)
    return (history._replace(grad=None), one), step
