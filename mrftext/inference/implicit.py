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
from .problems import RealProblem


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
    free = problem.free(x, jax.grad(problem.energy)(x))

    def restrict(v: Values) -> Values:
        return jax.tree.map(lambda free, v: jnp.where(free, v, 0), free, v) if problem.bounded else v

    full = problem.curvature(x)
    curvature = dataclasses.replace(
        full, apply=lambda v: restrict(full.apply(restrict(v))), local=full.local or problem.bounded
    )

    def solve(_: Any, right: Values) -> Values:
        spoil = jnp.where(estimate.converged, 1, jnp.nan)
        return jax.tree.map(lambda v: spoil * v, restrict(linear_cg.inverse(curvature, restrict(right))))

    return jaxopt.implicit_diff.root_jvp(jax.grad(energy), x, (parameters,), (tangents,), solve)
