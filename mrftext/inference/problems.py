"""Lowered problems over real fields: all that the solvers know of an energy."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..energy.fields import Real, Values
from ..energy.stencils import Offset, back


def add(a: Any, b: Any) -> Any:
    return jax.tree.map(operator.add, a, b)


def dot(a: Any, b: Any) -> jax.Array:
    products = jax.tree.map(functools.partial(jnp.vdot, precision="highest"), a, b)
    return functools.reduce(operator.add, jax.tree.leaves(products))


def norm(a: Any) -> jax.Array:
    return jnp.sqrt(dot(a, a))


def largest(a: Any) -> jax.Array:
    """The largest absolute value."""
    return functools.reduce(jnp.maximum, (jnp.abs(leaf).max() for leaf in jax.tree.leaves(a)))


def everywhere(flags: Any) -> jax.Array:
    return functools.reduce(operator.and_, (leaf.all() for leaf in jax.tree.leaves(flags)))


def times(factor: Any, a: Any) -> Any:
    return jax.tree.map(lambda leaf: factor * leaf, a)


def rms(a: Any) -> jax.Array:
    return norm(a) / sum(leaf.size for leaf in jax.tree.leaves(a)) ** 0.5


def select(condition: Any, a: Any, b: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), a, b)


def shifted(grid: jax.Array, step: Offset) -> jax.Array:
    """`grid[i + step]` at every site `i`; zero beyond the border."""
    return jax.lax.pad(grid, jnp.zeros((), grid.dtype), [(-d, d, 0) for d in step])


@dataclass
class Coefficients:
    """A symmetric operator on grids, as one plane of coefficients for each coupled offset.

    Attributes:
        planes: `planes[a, b, step][i]` couples site `i` of field `a` with site `i + step` of field `b`. Of the two
            entries that symmetry makes equal, one is stored.
        row_sums: the sum of each row's entries within its own field. The diagonal does not tell them: there a strong
            prior on differences rounds a weak data term away.
    """

    planes: dict[tuple[str, str, Offset], jax.Array] = field(default_factory=dict)
    row_sums: Values = field(default_factory=dict)

    def add(self, a: str, b: str, step: Offset, plane: jax.Array) -> None:
        key = (a, b, step)
        self.planes[key] = self.planes[key] + plane if key in self.planes else plane

    def diagonal(self, like: Values) -> Values:
        return {name: self.planes.get((name, name, (0, 0)), jnp.zeros_like(v)) for name, v in like.items()}

    def apply(self, v: Values) -> Values:
        """Within a field, `(H v)_i = row_sum_i v_i + sum_j H_ij (v_j - v_i)`, in which nothing large cancels."""
        result = jax.tree.map(operator.mul, self.row_sums, v)
        for a, b, step, plane in self._off_diagonal():
            if a == b:
                flow = plane * (shifted(v[a], step) - v[a])
                result[a] += flow - shifted(flow, back(step))
            else:
                result[a] += plane * shifted(v[b], step)
                result[b] += shifted(plane * v[a], back(step))
        return result

    def margins(self) -> Values:
        """By how much the diagonal outweighs the rest of each row. The least is Gershgorin's bound on the spectrum."""
        result = dict(self.row_sums)
        for a, b, step, plane in self._off_diagonal():
            loss = 2 * jnp.maximum(plane, 0) if a == b else jnp.abs(plane)
            result[a] -= loss
            result[b] -= shifted(loss, back(step))
        return result

    def _off_diagonal(self) -> list[tuple[str, str, Offset, jax.Array]]:
        return [(a, b, step, plane) for (a, b, step), plane in self.planes.items() if a != b or step != (0, 0)]


@dataclass(frozen=True)
class Curvature:
    """A Hessian.

    Attributes:
        apply: its product with a vector.
        diagonal: its diagonal; of a term on whole grids, an estimate.
        lumped: the same, with the whole row of a blur in its place.
        convex: true if it is known to be semidefinite; false says nothing.
        local: whether it comes from cliques alone.
        margins: where the cliques' diagonal dominates, by how much: a bound on the least curvature. Otherwise 0.
        holds: an estimate of the least curvature around each site, where terms on whole grids hold the coarse scales
            and cliques the fine ones. Otherwise 0.
        level: for each field, the curvature per site along a constant image.
        weakest: the least share that a term has in it; see `weakest_share`.
    """

    apply: Callable[[Values], Values]
    diagonal: Values
    lumped: Values
    convex: jax.Array
    local: bool
    margins: Values
    holds: Values
    level: Values
    weakest: jax.Array

    def scales(self) -> Values:
        """A positive stand-in for the diagonal."""
        return jax.tree.map(positive, self.diagonal)


def weakest_share(traces: Sequence[jax.Array], levels: Iterable[jax.Array]) -> jax.Array:
    """A cautious guess at one over a Hessian's condition number, from the mean diagonal of each of its terms.

    A weak term may be all that holds some direction. The same goes for the curvature along a constant, `levels`.
    """
    sizes = jnp.abs(jnp.array([*traces, *levels]))
    shares = sizes / sizes[: len(traces)].sum()
    return jnp.min(shares, where=shares > 0, initial=1)


def without_free_level(gradient: Values, level: Values) -> Values:
    """Where nothing holds a field's mean, the gradient's rounding along it would send CG far away."""
    return {name: g - jnp.where(level[name] == 0, g.mean(), 0) for name, g in gradient.items()}


def positive(diagonal: jax.Array) -> jax.Array:
    size = jnp.abs(diagonal)
    return jnp.where(size > 0, size, jnp.where(size.max() > 0, size.max(), 1))


class Stiffness(NamedTuple):
    """Rough sizes of a Hessian that need no second derivative of a general term.

    Attributes:
        diagonal: by site for the quadratic terms, and one number for all the others.
        weakest: the least share of a term, as for `Curvature`.
        least: the least curvature of a site, or of the weakest term.
    """

    diagonal: Values
    weakest: jax.Array
    least: jax.Array


@dataclass(frozen=True)
class Noise:
    """Gaussian noise for a key. Its covariance is the Hessian if `exact`: if every clique's own is semidefinite."""

    draw: Callable[[jax.Array], Values]
    exact: jax.Array


@dataclass(frozen=True)
class RealProblem:
    """An energy over real fields, with all else held.

    Attributes:
        guess: given zeros, a cheap first estimate of a quadratic energy's minimum, or `None`.
        units: where given, the variables are the fields' values times these.
    """

    fields: dict[str, Real]
    energy: Callable[[Values], jax.Array]
    curvature: Callable[[Values], Curvature]
    stiffness: Callable[[Values], Stiffness]
    noise: Callable[[Values], Noise | None]
    guess: Callable[[Values], Values | None]
    units: Values | None = None

    @property
    def bounded(self) -> bool:
        return any(field.bounds for field in self.fields.values())

    def box(self) -> tuple[Any, Any]:
        """The lower and the upper bound of each field."""
        bounds = {name: field.bounds or (-math.inf, math.inf) for name, field in self.fields.items()}
        units: Any = self.units or dict.fromkeys(bounds, 1.0)
        return {n: b[0] * units[n] for n, b in bounds.items()}, {n: b[1] * units[n] for n, b in bounds.items()}

    def project(self, x: Values) -> Values:
        return jax.tree.map(jnp.clip, x, *self.box()) if self.bounded else x

    def free(self, x: Values, gradient: Values) -> Values:
        """Which sites can move downhill: all but those that the gradient presses against a bound."""
        return jax.tree.map(
            lambda x, g, lower, upper: ~(((x <= lower) & (g > 0)) | ((x >= upper) & (g < 0))),
            x,
            gradient,
            *self.box(),
        )

    def projected(self, x: Values, gradient: Values) -> Values:
        """The gradient on the free sites, which is zero at a minimum."""
        if not self.bounded:
            return gradient
        return jax.tree.map(lambda free, g: jnp.where(free, g, 0), self.free(x, gradient), gradient)
