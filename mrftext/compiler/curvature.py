"""Lowering the second derivative: cliques become stencil coefficients, other terms linear operators."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..energy.algebra import total
from ..energy.fields import Values, float_dtype
from ..energy.stages import apart
from ..energy.stencils import SITE, Stencil
from ..energy.terms import Family, Term, Whole
from ..inference.noise import signs
from ..inference.problems import Coefficients, Curvature, Stiffness, add, dot, everywhere, weakest_share
from .analyse import once_or_each, term_degree

Matrix = list[list[jax.Array]]
Forms = tuple[Callable[[Values], Values], Callable[[Values], jax.Array]]
"""`v -> H v` and `v -> v' H v`."""

FACTORISED_SLOTS = 9
"""Cliques that differ from place to place are tested for convexity one by one only up to this size."""
SECANT_STEP = 0.01
"""As a share of the values' size, or of 1 if that is more."""
PIVOT_TOLERANCE = 1e-5
"""A pivot below this share of its diagonal entry is the rounding of a zero."""


class CliqueHessians(NamedTuple):
    """The second derivatives of a family's cliques; single numbers where all cliques agree.

    Attributes:
        entries: by slot and slot.
        row_sums: for each slot, the sum over the slots of its field. It is derived as one product, so that it is
            exactly 0 for a clique of differences.
    """

    entries: Matrix
    row_sums: list[jax.Array]


def curvature(terms: Sequence[Term], at: Values) -> Curvature:
    """The Hessian of the sum of `terms` in the fields of `at`. For quadratic terms `at` gives only shapes."""
    coefficients = Coefficients(row_sums=jax.tree.map(jnp.zeros_like, at))
    cliques: list[Matrix] = []
    operators: list[Callable[[Values], Values]] = []
    whole_diagonal = {name: jnp.zeros((), value.dtype) for name, value in at.items()}
    whole_lumped = dict(whole_diagonal)
    whole_sums = dict(whole_diagonal)
    traces: list[jax.Array] = []
    wholes_convex = jnp.array(True)
    for term in terms:
        order = term_degree(term, at)
        if order < 2:
            continue
        if isinstance(term.support, Stencil):
            for family in term.families():
                hessians = local_hessians(family, at, quadratic=order == 2)
                _add_family(coefficients, family, hessians)
                cliques.append(hessians.entries)
                traces.append(jnp.mean(sum(jnp.abs(row[n]) for n, row in enumerate(hessians.entries))))
            continue
        squares = term.support is Whole.RESIDUAL and order == 2
        operator, rayleigh = (_gauss_newton if squares else _hessian)(term, at)
        operators.append(operator)
        wholes_convex &= (term.scale >= 0) & squares
        for name in term.fields:
            mean, signed_sums = apart(functools.partial(_probe, operator, rayleigh, name), at)
            sums = jnp.abs(signed_sums)
            # The row sums share the trace out: exactly for a mask, and well for a blur. Those of differences cancel.
            telling = sums.mean() > 0.5 * jnp.abs(mean)
            whole_diagonal[name] += jnp.where(telling, sums * (mean / sums.mean()), mean)
            whole_lumped[name] += jnp.where(telling, sums, mean)
            whole_sums[name] += signed_sums
            traces.append(mean)

    diagonal, margins = coefficients.diagonal(at), coefficients.margins()
    dominant = wholes_convex & everywhere(jax.tree.map(lambda margin: margin >= 0, margins))
    level = jax.tree.map(jnp.mean, add(coefficients.row_sums, whole_sums))
    holds = jax.tree.map(_hold, diagonal, whole_diagonal, whole_sums)
    return Curvature(
        apply=lambda v: functools.reduce(add, (operator(v) for operator in operators), coefficients.apply(v)),
        diagonal=add(diagonal, whole_diagonal),
        lumped=add(diagonal, whole_lumped),
        convex=dominant | (wholes_convex & _each_convex(cliques)),
        local=not operators,
        margins=jax.tree.map(lambda margin: jnp.where(dominant, margin, 0), margins),
        holds=jax.tree.map(lambda hold: jnp.where(dominant, hold, 0), holds),
        level=level,
        weakest=weakest_share(traces, level.values()),
    )


def _hold(clique_diagonal: jax.Array, whole_diagonal: jax.Array, whole_sums: jax.Array) -> jax.Array:
    """A blur holds what is coarser than its area, by its row sums. At that scale the cliques' differences take over.

    A Gaussian blur of width 1 has the area `4 pi`, and leaves only the finest scale to the cliques.
    """
    area = whole_sums / whole_diagonal
    return jnp.where(area > 0, jnp.minimum(whole_sums, clique_diagonal / jnp.maximum(area / (4 * np.pi), 1)), 0)


def clique_roots(entries: Matrix) -> tuple[list[jax.Array], jax.Array]:
    """The columns of every clique's Cholesky factor, and whether all are semidefinite. Zero pivots are skipped."""
    rest = jnp.array(entries)
    tiny = PIVOT_TOLERANCE * jnp.abs(jnp.diagonal(rest, axis1=0, axis2=1))
    columns = []
    for slot in range(len(rest)):
        pivot = rest[slot, slot]
        useful = pivot > tiny[..., slot]
        columns.append(jnp.where(useful, rest[slot] * jax.lax.rsqrt(jnp.where(useful, pivot, 1)), 0))
        rest -= columns[-1] * columns[-1][:, None]
    return columns, jnp.all(jnp.abs(rest) <= 2 * tiny.max(axis=-1))


def _each_convex(cliques: Sequence[Matrix]) -> jax.Array | bool:
    """Whether each clique is shown convex. Pairs alone are left to the diagonal's dominance, which is cheaper."""
    if all(len(entries) <= 2 for entries in cliques):
        return False
    if any(len(entries) > FACTORISED_SLOTS and entries[0][0].shape for entries in cliques):
        return False
    return everywhere([clique_roots(entries)[1] for entries in cliques])


def site_minimum(terms: Sequence[Term], zero: Values) -> Values | None:
    """The minimum of those quadratic `terms` that look at one site each, and 0 where they have none.

    `None` if there are no such terms.
    """
    own = [term for term in terms if term.support == SITE and term_degree(term, zero) == 2]
    if not own:
        return None
    slope, bend = jax.grad(functools.partial(total, own, cheap=True))(zero), curvature(own, zero).diagonal
    return jax.tree.map(lambda slope, bend: jnp.where(bend > 0, -slope / bend, 0), slope, bend)


def stiffness(terms: Sequence[Term], at: Values) -> Stiffness:
    """The quadratic terms give their Hessian's diagonal, and each of the others a secant."""
    quadratic = [term for term in terms if term_degree(term, at) <= 2]
    known = curvature(quadratic, at)
    diagonal = jax.tree.map(jnp.abs, known.diagonal)
    steps = {name: SECANT_STEP * jnp.maximum(jnp.abs(x).mean(), 1) for name, x in at.items()}
    moved = {name: x + steps[name] * signs(x.shape) for name, x in at.items()}

    def secant(term: Term) -> Values:
        slope = jax.jit(jax.grad(functools.partial(total, [term])))
        change = jax.tree.map(lambda a, b, step: jnp.abs(a - b) / step, slope(moved), slope(at), steps)
        return jax.tree.map(lambda c: jnp.where(jnp.isfinite(c), c, 0), change)

    def mean(values: Values) -> jax.Array:
        return sum((value.mean() for value in values.values()), jnp.zeros(()))

    secants = [secant(term) for term in terms if term not in quadratic]
    by_site = functools.reduce(add, secants, diagonal)
    weakest_quadratic = known.weakest * mean(diagonal) / mean(by_site)
    weakest = weakest_share([mean(part) for part in (diagonal, *secants)], [])
    weakest = jnp.where(weakest_quadratic > 0, jnp.minimum(weakest, weakest_quadratic), weakest)
    least = jnp.array([weakest * mean(by_site), *(sites.min() for sites in by_site.values())]).min()
    return Stiffness(functools.reduce(add, jax.tree.map(jnp.mean, secants), diagonal), weakest, least)


def local_hessians(family: Family, at: Values, *, quadratic: bool) -> CliqueHessians:
    owners = [name for name, _ in family.slots]

    def hessian(unknowns: list[jax.Array], knowns: Any) -> CliqueHessians:
        _, product = jax.linearize(lambda u: jax.grad(family.local)(u, knowns), unknowns)
        entries = [product(list(unit)) for unit in np.eye(len(unknowns), dtype=float_dtype())]
        constants = {name: np.equal(owners, name).astype(float_dtype()) for name in owners}
        along = {name: product(list(constant)) for name, constant in constants.items()}
        return CliqueHessians(entries, [along[name][slot] for slot, name in enumerate(owners)])

    if not quadratic:
        return family.each(hessian, family.unknowns(at))
    return once_or_each(family, functools.partial(hessian, [jnp.zeros(())] * len(family.slots)))


def _add_family(coefficients: Coefficients, family: Family, hessians: CliqueHessians) -> None:
    spread = functools.partial(family.placement.spread, grid=family.grid, cheap=True)
    for a, (row_field, row) in enumerate(family.slots):
        coefficients.row_sums[row_field] += spread(hessians.row_sums[a], row)
        for b, (column_field, column) in enumerate(family.slots):
            step = (column[0] - row[0], column[1] - row[1])
            if (step, column_field) >= ((0, 0), row_field):
                coefficients.add(row_field, column_field, step, spread(hessians.entries[a][b], row))


def _probe(operator: Any, rayleigh: Any, name: str, like: Values) -> tuple[jax.Array, jax.Array]:
    """Hutchinson's estimate of the mean of an operator's diagonal in one field, and each row's sum."""
    zeros, grid = jax.tree.map(jnp.zeros_like, like), like[name]
    mean = rayleigh(zeros | {name: signs(grid.shape)}) / grid.size
    return mean, operator(zeros | {name: jnp.ones_like(grid)})[name]


def _hessian(term: Term, at: Values) -> Forms:
    _, product = jax.linearize(jax.grad(term.energy), at)
    return product, lambda v: dot(v, product(v))


def _gauss_newton(term: Term, at: Values) -> Forms:
    """`J' J`, which is the Hessian when the residual is linear."""
    _, forward = jax.linearize(term.output, jax.tree.map(jnp.zeros_like, at))
    backward = jax.linear_transpose(forward, at)
    return lambda v: backward(term.scale * forward(v))[0], lambda v: term.scale * jnp.sum(forward(v) ** 2)
