"""Lowering the second derivative: cliques become stencil coefficients, other terms linear operators."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from ..energy.fields import Values
from ..energy.stencils import Stencil
from ..energy.terms import Family, Term, Whole
from ..inference.problems import Coefficients, Curvature, add, dot, signs
from .analyse import degree, term_degree


def curvature(terms: Sequence[Term], at: Values) -> Curvature:
    """The Hessian of the sum of `terms` in the fields of `at`. For quadratic terms `at` gives only shapes."""
    coefficients = Coefficients()
    operators: list[Callable[[Values], Values]] = []
    mean_diagonal = {name: jnp.zeros((), value.dtype) for name, value in at.items()}
    convex = jnp.array(True)
    probe = {name: signs(value.shape, seed) for seed, (name, value) in enumerate(at.items())}
    for term in terms:
        order = term_degree(term, at)
        if order < 2:
            continue
        if isinstance(term.support, Stencil):
            for family in term.families():
                _add_family(coefficients, family, _local_hessian(family, at, quadratic=order == 2))
            continue
        squares = term.support is Whole.RESIDUAL and order == 2
        operator = _gauss_newton(term, at) if squares else jax.linearize(jax.grad(term.energy), at)[1]
        operators.append(operator)
        convex &= (term.scale >= 0) & squares
        # Hutchinson's estimate of the trace: an operator's own diagonal is not at hand.
        response = operator(probe)
        mean_diagonal = add(mean_diagonal, {n: dot(probe[n], response[n]) / probe[n].size for n in at})

    diagonal = coefficients.diagonal(at)
    return Curvature(
        apply=lambda v: functools.reduce(add, (operator(v) for operator in operators), coefficients.apply(v)),
        diagonal=add(diagonal, mean_diagonal),
        convex=convex & coefficients.dominant(at),
    )


def _local_hessian(family: Family, at: Values, *, quadratic: bool) -> jax.Array:
    """`(slots, slots, *count)`, or `(slots, slots)` where all cliques have the same."""
    hessian = jax.jacfwd(jax.grad(family.local))
    if not quadratic:
        return family.each(hessian, family.unknowns(at))
    zero = jnp.zeros(len(family.slots))
    first = [known[..., 0, 0] for known in family.knowns()]
    if degree(functools.partial(hessian, zero), first) == 0:
        return hessian(zero, first)
    return family.each(hessian, jnp.zeros((len(zero), *family.placement.count)))


def _add_family(coefficients: Coefficients, family: Family, hessian: jax.Array) -> None:
    for a, (row_field, row) in enumerate(family.slots):
        for b, (column_field, column) in enumerate(family.slots):
            step = (column[0] - row[0], column[1] - row[1])
            if (step, column_field) >= ((0, 0), row_field):
                plane = family.placement.spread(hessian[a, b], row, family.grid)
                coefficients.add(row_field, column_field, step, plane)


def _gauss_newton(term: Term, at: Values) -> Callable[[Values], Values]:
    """`J' J`, which is the Hessian when the residual is linear."""
    _, forward = jax.linearize(term.output, jax.tree.map(jnp.zeros_like, at))
    backward = jax.linear_transpose(forward, at)
    return lambda v: backward(term.scale * forward(v))[0]
