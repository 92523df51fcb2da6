"""The derivative of a minimiser with respect to the energy's parameters, by the implicit function theorem."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from ..energy.fields import Values
from . import linear_cg
from ._jaxopt import jaxopt
from .estimate import Estimate
from .problems import RealProblem, add, times


def minimiser_tangent(
    problem: RealProblem,
    energy: Callable[[Values, Any], jax.Array],
    estimate: Estimate,
    parameters: Any,
    tangents: Any,
) -> Values:
    """How the minimiser of `energy(x, parameters)` moves along `tangents`.

    Sites held by a bound do not move. The answer is NaN if the estimate or this linear solve did not converge.
    """
    x = estimate.values
    gradient = jax.grad(problem.energy)(x)
    free = problem.free(x, gradient)

    def restrict(v: Values) -> Values:
        return jax.tree.map(lambda free, v: jnp.where(free, v, 0), free, v) if problem.bounded else v

    full = problem.curvature(x)
    curvature = dataclasses.replace(
        full, apply=lambda v: restrict(full.apply(restrict(v))), local=full.local or problem.bounded
    )

    def solve(_: Any, right: Values) -> Values:
        spoil = jnp.where(estimate.converged, 1, jnp.nan)
        return jax.tree.map(lambda v: spoil * v, restrict(linear_cg.inverse(curvature, restrict(right))))

    # In a soft direction, `H^-1` magnifies even the rounding of x. So the gradient is taken, to first order, at the
    # true minimum, which lies one Newton step further on. That step is too small to survive being added to x.
    downhill = jax.lax.stop_gradient(times(-1, restrict(gradient)))
    correction = jax.lax.stop_gradient(restrict(linear_cg.rough_inverse(curvature, downhill)))

    def gradient_at_minimum(x: Values, parameters: Any) -> Values:
        return add(*jax.jvp(lambda x: jax.grad(energy)(x, parameters), (x,), (correction,)))

    return jaxopt.implicit_diff.root_jvp(gradient_at_minimum, x, (parameters,), (tangents,), solve)
