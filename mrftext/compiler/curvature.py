"""Lowering the second derivative: cliques become stencil coefficients, other terms linear operators."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..energy.fields import Values, float_dtype
from ..energy.stencils import Stencil
from ..energy.terms import Family, Term, Whole
from ..inference.problems import Coefficients, Curvature, add, dot, signs
from .analyse import degree, term_degree

Matrix = list[list[jax.Array]]
Forms = tuple[Callable[[Values], Values], Callable[[Values], jax.Array]]
"""`v -> H v` and `v -> v' H v`."""


def curvature(terms: Sequence[Term], at: Values) -> Curvature:
    """The Hessian of the sum of `terms` in the fields of `at`. For quadratic terms `at` gives only shapes."""
    coefficients = Coefficients()
    operators: list[Callable[[Values], Values]] = []
    mean_diagonal = {name: jnp.zeros((), value.dtype) for name, value in at.items()}
    convex = jnp.array(True)
    for term in terms:
        order = term_degree(term, at)
        if order < 2:
            continue
        if isinstance(term.support, Stencil):
            for family in term.families():
                _add_family(coefficients, family, _local_hessian(family, at, quadratic=order == 2))
            continue
        squares = term.support is Whole.RESIDUAL and order == 2
        operator, rayleigh = (_gauss_newton if squares else _hessian)(term, at)
        operators.append(operator)
        convex &= (term.scale >= 0) & squares
        for name in term.fields:
            # Hutchinson's estimate of the trace: an operator's own diagonal is not at hand.
            probe = jax.tree.map(jnp.zeros_like, at) | {name: signs(at[name].shape)}
            mean_diagonal[name] += rayleigh(probe) / at[name].size

    diagonal = coefficients.diagonal(at)
    return Curvature(
        apply=lambda v: functools.reduce(add, (operator(v) for operator in operators), coefficients.apply(v)),
        diagonal=add(diagonal, mean_diagonal),
        convex=convex & coefficients.dominant(at),
        local=not operators,
    )


def _local_hessian(family: Family, at: Values, *, quadratic: bool) -> Matrix:
    """The second derivatives of each clique, by slot and slot; single numbers where all cliques agree."""

    def hessian(unknowns: list[jax.Array], knowns: Any) -> Matrix:
        _, product = jax.linearize(lambda u: jax.grad(family.local)(u, knowns), unknowns)
        return [product(list(unit)) for unit in np.eye(len(unknowns), dtype=float_dtype())]

    if not quadratic:
        return family.each(hessian, family.unknowns(at))
    anywhere = functools.partial(hessian, [jnp.zeros(())] * len(family.slots))
    if degree(anywhere, family.first_knowns()) == 0:
        return anywhere(family.first_knowns())
    return family.each(lambda _, knowns: anywhere(knowns), None)


def _add_family(coefficients: Coefficients, family: Family, hessian: Matrix) -> None:
    for a, (row_field, row) in enumerate(family.slots):
        for b, (column_field, column) in enumerate(family.slots):
            step = (column[0] - row[0], column[1] - row[1])
            if (step, column_field) >= ((0, 0), row_field):
                plane = family.placement.spread(hessian[a][b], row, family.grid)
                coefficients.add(row_field, column_field, step, plane)


def _hessian(term: Term, at: Values) -> Forms:
    _, product = jax.linearize(jax.grad(term.energy), at)
    return product, lambda v: dot(v, product(v))


def _gauss_newton(term: Term, at: Values) -> Forms:
    """`J' J`, which is the Hessian when the residual is linear."""
    _, forward = jax.linearize(term.output, jax.tree.map(jnp.zeros_like, at))
    backward = jax.linear_transpose(forward, at)
    return lambda v: backward(term.scale * forward(v))[0], lambda v: term.scale * jnp.sum(forward(v) ** 2)
