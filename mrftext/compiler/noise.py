"""Lowering Gaussian noise whose covariance is the Hessian: each clique and each residual adds its own."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from ..energy.fields import Values
from ..energy.stencils import Stencil
from ..energy.terms import Family, Term, Whole
from ..inference.noise import normal
from ..inference.problems import Noise, add
from .analyse import term_degree
from .curvature import clique_roots, local_hessians

Source = tuple[Callable[[jax.Array], Values], jax.Array]
"""A draw from a key, and whether its covariance is the term's Hessian."""


def noise(terms: Sequence[Term], at: Values) -> Noise | None:
    """The noise of quadratic `terms`; `None` if one is a factor on whole grids, whose root is not at hand."""
    sources: list[Source] = []
    for term in (term for term in terms if term_degree(term, at) == 2):
        if term.support is Whole.ENERGY:
            return None
        if isinstance(term.support, Stencil):
            sources += [_of_cliques(family, at) for family in term.families()]
        else:
            sources.append(_of_residual(term, at))

    def draw(key: jax.Array) -> Values:
        total = jax.tree.map(jnp.zeros_like, at)
        for (source, _), own in zip(sources, jax.random.split(key, len(sources)), strict=True):
            total = add(total, source(own))
        return total

    return Noise(draw, jnp.array([exact for _, exact in sources], bool).all())


def _of_residual(term: Term, at: Values) -> Source:
    residual, backward = jax.vjp(term.output, at)
    return lambda key: backward(jnp.sqrt(jnp.abs(term.scale)) * normal(key, residual.shape))[0], term.scale >= 0


def _of_cliques(family: Family, at: Values) -> Source:
    columns, exact = clique_roots(local_hessians(family, at, quadratic=True).entries)

    def draw(key: jax.Array) -> Values:
        normals = [normal(own, family.placement.count) for own in jax.random.split(key, len(columns))]
        total = jax.tree.map(jnp.zeros_like, at)
        for slot, (name, offset) in enumerate(family.slots):
            share = sum((columns[n][slot] * normals[n] for n in range(slot + 1)), jnp.zeros(()))
            total[name] += family.placement.spread(share, offset, family.grid)
        return total

    return draw, exact
