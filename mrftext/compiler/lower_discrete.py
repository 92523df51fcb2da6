"""Lowering any energy over spins and labels to its cliques and a colouring of each field."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import jax

from ..energy.algebra import total
from ..energy.fields import Discrete, Values, float_dtype
from ..energy.infinities import restore, saturate, saturated
from ..energy.stencils import Stencil
from ..energy.terms import Family, Term
from ..inference.discrete import Cliques, DiscreteProblem, WholeTerm
from ..inference.lattice import Lattice

DENSE_SITES = 64 * 64
"""The largest field on which a factor of whole grids may act. Its sites are then updated one at a time."""


def lower_discrete(terms: Sequence[Term], fields: dict[str, Discrete]) -> DiscreteProblem:
    """The problem in `fields`, for terms in which nothing else is unknown."""
    terms = [saturated(term) for term in terms]
    lattices = {name: _lattice(terms, field) for name, field in fields.items()}
    return DiscreteProblem(
        fields, lambda values: restore(total(terms, values)), lattices, cliques_of(terms), wholes_of(terms)
    )


def cliques_of(terms: Sequence[Term]) -> list[Cliques]:
    def energies(family: Family, unknowns: Sequence[jax.Array]) -> jax.Array:
        return saturate(family.each(family.local, [value.astype(float_dtype()) for value in unknowns]))

    families = (f for term in terms if term.fields and isinstance(term.support, Stencil) for f in term.families())
    return [Cliques(family.slots, family.placement, functools.partial(energies, family)) for family in families]


def wholes_of(terms: Sequence[Term]) -> list[WholeTerm]:
    def energy(term: Term, values: Values) -> jax.Array:
        return saturate(term.energy(values))

    wholes = (term for term in terms if not isinstance(term.support, Stencil))
    return [WholeTerm(term.fields.keys(), functools.partial(energy, term)) for term in wholes]


def families_of(terms: Sequence[Term], name: str) -> Iterator[Family]:
    for term in terms:
        if name in term.fields and isinstance(term.support, Stencil):
            yield from term.families()


def _lattice(terms: Sequence[Term], field: Discrete) -> Lattice:
    for term in terms:
        if field.name in term.fields and not isinstance(term.support, Stencil):
            if math.prod(field.shape) > DENSE_SITES:
                raise ValueError(
                    f"{term.call.name} ties every site of {field.name!r} to every other, so each must be updated "
                    f"alone, and that is limited to {DENSE_SITES} sites. Write it as a clique, or let it act on a "
                    "Real field that a clique ties to this one."
                )
            return Lattice(field.shape, math.prod(field.shape), field.shape[1])
    shapes = ([offset for name, offset in f.slots if name == field.name] for f in families_of(terms, field.name))
    steps = {(b[0] - a[0], b[1] - a[1]) for shape in shapes for a, b in itertools.combinations(shape, 2)}
    return Lattice.of(field.shape, steps)
