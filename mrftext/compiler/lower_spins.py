"""Lowering one field of pairwise spins to fields and couplings, by enumerating each clique's states."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..energy.algebra import total
from ..energy.fields import Discrete, Values, float_dtype
from ..energy.infinities import FORBIDDING, restore, saturate, saturated
from ..energy.stages import apart
from ..energy.stencils import Offset, Stencil
from ..energy.terms import Family, Term
from ..inference.discrete import PairTable, SpinProblem
from ..inference.lattice import Lattice
from ..inference.problems import shifted
from .analyse import once_or_each
from .lower_discrete import cliques_of, families_of, wholes_of
from .symmetry import is_even

DOMINANCE = 1e5
"""How far a clique of three or more spins may outweigh their own fields, where its parts would cancel."""
ROUNDING = 8
"""A repulsion within this many machine epsilons of the numbers that it came from is taken for zero."""


class _Expansion(NamedTuple):
    """A clique as `constant - sum fields s - sum couplings s s'`, by slot and by pair of slots."""

    fields: list[jax.Array]
    couplings: list[jax.Array]


def lower_spins(terms: Sequence[Term], fields: dict[str, Discrete]) -> SpinProblem:
    """The problem for one field of spins whose cliques are pairwise and whose other terms are linear."""
    ((name, field),) = fields.items()
    terms = [saturated(term) for term in terms]
    families = [(family, is_even(family)) for family in families_of(terms, name)]
    directed = [family for family, even in families if len(family.slots) == 2 and not even]
    h, couplings = _fields_and_couplings([pair for pair in families if pair[0] not in directed], field.shape)
    for term in terms:
        if not isinstance(term.support, Stencil):
            h -= jax.grad(term.energy)({name: field.default()})[name]
    problem = SpinProblem(
        fields=fields,
        energy=functools.partial(_total, terms, name),
        lattices={name: Lattice.of(field.shape, [*couplings, *map(_step, directed)])},
        cliques=cliques_of(terms),
        wholes=wholes_of(terms),
        h=h,
        couplings=couplings,
        tables={},
    )
    return _with_tables(problem, directed) if directed else problem


def _fields_and_couplings(
    families: Sequence[tuple[Family, bool]], shape: tuple[int, int]
) -> tuple[jax.Array, dict[Offset, jax.Array]]:
    """Each family comes with whether it is even."""
    own = jnp.zeros(shape, float_dtype())
    for family, _ in families:
        if len(family.slots) == 1:
            (field,) = once_or_each(family, functools.partial(_expand, family, False)).fields
            own += family.placement.spread(field, family.slots[0][1], shape)
    usual = jnp.abs(own).mean()
    limit = jnp.where(usual > 0, DOMINANCE * usual, jnp.inf)

    h = own
    couplings: dict[Offset, jax.Array] = {}
    uniform: dict[Any, _Expansion] = {}  # shapes of a term with the same numbers share them, which a sampler can see
    for family, even in families:
        offsets, placement = [offset for _, offset in family.slots], family.placement
        if len(offsets) == 1:
            continue
        kind = id(family.term), *((id(read.grid), len(read.offsets)) for read in family.reads)
        expansion = uniform.get(kind) or once_or_each(family, functools.partial(_expand, family, even))
        if not any(coupling.shape for coupling in expansion.couplings):
            uniform[kind] = expansion
        for offset, field in zip(offsets, expansion.fields, strict=False):
            h += placement.spread(jnp.where(jnp.abs(field) > limit, jnp.nan, field), offset, shape)
        for pair, coupling in zip(itertools.combinations(offsets, 2), expansion.couplings, strict=True):
            if len(offsets) > 2:
                coupling = jnp.where(coupling < -limit, jnp.nan, coupling)
            first, second = sorted(pair)
            step = (second[0] - first[0], second[1] - first[1])
            everywhere = placement.count == (shape[0] - step[0], shape[1] - abs(step[1]))
            plane = coupling if everywhere and not coupling.shape else placement.spread(coupling, first, shape)
            couplings[step] = _add_couplings(couplings[step], plane, step, shape) if step in couplings else plane
    return h, couplings


def _add_couplings(a: jax.Array, b: jax.Array, step: Offset, shape: tuple[int, int]) -> jax.Array:
    if a.shape != b.shape:  # one number stands for the pairs that lie within the border
        within = shifted(jnp.ones(shape), step)
        a, b = a * within, b * within
    return _unless_rounding(a + b, jnp.abs(a))


def _unless_rounding(coupling: jax.Array, size: jax.Array) -> jax.Array:
    negligible = (coupling < 0) & (coupling >= -ROUNDING * jnp.finfo(coupling.dtype).eps * size)
    return jnp.where(negligible, 0, coupling)


def _energy_with_down(family: Family, knowns: Any, *down: int) -> jax.Array:
    spins = [jnp.array(-1.0 if slot in down else 1.0) for slot in range(len(family.slots))]
    return saturate(family.local(spins, knowns))


def _expand(family: Family, even: bool, knowns: Any) -> _Expansion:
    """From the clique's energy with up to two spins down. One that is `even` has no fields."""
    slots = range(len(family.slots))
    energy = functools.cache(functools.partial(_energy_with_down, family, knowns))
    if even and len(slots) == 2:
        return _Expansion([], [(energy(0) - energy()) / 2])
    if len(slots) == 1:
        possible = (energy() < FORBIDDING) | (energy(0) < FORBIDDING)
        return _Expansion([jnp.where(possible, (energy(0) - energy()) / 2, jnp.nan)], [])
    pairs = list(itertools.combinations(slots, 2))
    couplings = [((energy(a) - energy()) + (energy(b) - energy(a, b))) / 4 for a, b in pairs]
    shares = [sum(J for pair, J in zip(pairs, couplings, strict=True) if a in pair) for a in slots]
    fields = [] if even else [(energy(a) - energy()) / 2 - shares[a] for a in slots]
    sizes = [jnp.abs(energy(a)) + jnp.abs(energy(b)) + jnp.abs(energy()) for a, b in pairs]
    return _Expansion(fields, list(map(_unless_rounding, couplings, sizes, strict=True)))


def _step(family: Family) -> Offset:
    first, second = sorted(offset for _, offset in family.slots)
    return second[0] - first[0], second[1] - first[1]


def _with_tables(problem: SpinProblem, directed: Sequence[Family]) -> SpinProblem:
    """All pairs as tables. As a field and a coupling, a huge cost on one state of a pair would cancel in the others."""
    h, shape = problem.h, problem.h.shape
    tables = {step: PairTable.of_coupling(J) for step, J in problem.planes().items()}
    for family in directed:
        first = min(offset for _, offset in family.slots)
        own = once_or_each(family, functools.partial(_table, family))
        placed = PairTable(*(family.placement.spread(cost, first, shape) for cost in own))
        step = _step(family)
        tables[step] = jax.tree.map(jnp.add, tables[step], placed) if step in tables else placed
    for step, table in tables.items():
        on_first, on_second, tables[step] = _reduced(table)
        h += on_first + shifted(on_second, (-step[0], -step[1]))
    return SpinProblem(problem.fields, problem.energy, problem.lattices, problem.cliques, problem.wholes, h, {}, tables)


def _table(family: Family, knowns: Any) -> PairTable:
    """One pair's costs over its least, with the site that comes first on the grid first."""
    first, second = sorted(range(2), key=lambda slot: family.slots[slot][1])
    costs = [_energy_with_down(family, knowns, *down) for down in ((first, second), (first,), (second,), ())]
    least = functools.reduce(jnp.minimum, costs)
    table = PairTable(*(cost - least for cost in costs))
    # What only the rounding of a constant makes repulsive is mended in the costlier of the states that agree.
    repulsion = (table.down_down - table.down_up) + (table.up_up - table.up_down)
    slip = repulsion + _unless_rounding(-repulsion, jnp.abs(least))
    down_is_costlier = table.down_down > table.up_up
    return table._replace(
        down_down=table.down_down - jnp.where(down_is_costlier, slip, 0),
        up_up=table.up_up - jnp.where(down_is_costlier, 0, slip),
    )


def _reduced(table: PairTable) -> tuple[jax.Array, jax.Array, PairTable]:
    """The fields on both sites, and what is left once each row's and each column's least cost has gone into them.

    Then either both states that agree cost nothing, and the pair attracts, or both that differ do.
    """
    first_down, first_up = jnp.minimum(table.down_down, table.down_up), jnp.minimum(table.up_down, table.up_up)
    rest = PairTable(
        table.down_down - first_down, table.down_up - first_down, table.up_down - first_up, table.up_up - first_up
    )
    second_down, second_up = jnp.minimum(rest.down_down, rest.up_down), jnp.minimum(rest.down_up, rest.up_up)
    moved = first_down + first_up + second_down + second_up
    rest = PairTable(
        down_down=-_unless_rounding(second_down - rest.down_down, moved),
        down_up=rest.down_up - second_up,
        up_down=rest.up_down - second_down,
        up_up=-_unless_rounding(second_up - rest.up_up, moved),
    )
    return (first_down - first_up) / 2, (second_down - second_up) / 2, rest


def _total(terms: Sequence[Term], name: str, values: Values) -> jax.Array:
    """`total`, with the cliques added site by site first: one pass over memory, where it takes one for each slot."""

    def by_site(values: Values) -> jax.Array:
        families = families_of(terms, name)
        planes = (f.placement.spread(saturate(f.each(f.local, f.unknowns(values))), (0, 0), f.grid) for f in families)
        return sum(planes, jnp.zeros(values[name].shape, float_dtype()))

    others = (term for term in terms if name not in term.fields or not isinstance(term.support, Stencil))
    return restore(apart(by_site, values).sum() + total(others, values))
