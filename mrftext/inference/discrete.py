"""Lowered problems over spins and labels."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ..energy.fields import Discrete, Values
from ..energy.infinities import FORBIDDING
from ..energy.stencils import Offset, Placement, back
from ..energy.terms import Slot
from .lattice import Lattice
from .problems import everywhere, largest, shifted


class Cliques(NamedTuple):
    """All the cliques of one shape in one term.

    Attributes:
        slots: the unknowns of one clique.
        energies: from each slot's value in every clique, the energy of every clique.
    """

    slots: Sequence[Slot]
    placement: Placement
    energies: Callable[[Sequence[jax.Array]], jax.Array]

    def at(self, values: Values) -> jax.Array:
        return self.energies([self.placement.read(values[name], offset) for name, offset in self.slots])

    def offsets(self, name: str) -> list[Offset]:
        return [offset for field, offset in self.slots if field == name]


class WholeTerm(NamedTuple):
    """A term on the whole grids of the fields `names`."""

    names: Collection[str]
    at: Callable[[Values], jax.Array]


def summands(cliques: Sequence[Cliques], wholes: Sequence[WholeTerm], values: Values) -> list[jax.Array]:
    """The energy of every clique and of every whole term, not yet added up."""
    return [part.at(values) for part in cliques] + [whole.at(values) for whole in wholes]


@dataclass(frozen=True)
class DiscreteProblem:
    """An energy over discrete fields, with all else held. It is the sum of `cliques` and `wholes`.

    Attributes:
        lattices: each field's colouring.
    """

    fields: dict[str, Discrete]
    energy: Callable[[Values], jax.Array]
    lattices: dict[str, Lattice]
    cliques: Sequence[Cliques]
    wholes: Sequence[WholeTerm]

    def summands(self, values: Values) -> list[jax.Array]:
        return summands(self.cliques, self.wholes, values)

    def excess(self, part: Cliques | WholeTerm, name: str, values: Values, sites: jax.Array) -> jax.Array:
        """`(states, ...)`: the part's energies with each state at all of `sites`, over those that it has now.

        So a huge cost counts only where it tells states apart, and elsewhere rounds nothing away.
        """
        energies = jax.vmap(lambda state: part.at(values | {name: jnp.where(sites, state, values[name])}))(
            self.fields[name].states
        )
        return energies - part.at(values)

    def site_costs(self, name: str, values: Values, sites: jax.Array) -> list[jax.Array]:
        """What each clique of a site adds to `conditionals`."""
        shape, costs = values[name].shape, []
        for cliques in self.cliques:
            if not cliques.offsets(name):
                continue
            excess = self.excess(cliques, name, values, sites)
            for offset in cliques.offsets(name):
                costs.append(jax.vmap(functools.partial(cliques.placement.spread, offset=offset, grid=shape))(excess))
        wholes = (self.excess(whole, name, values, sites) for whole in self.wholes if name in whole.names)
        return costs + [jnp.broadcast_to(excess[:, None, None], (len(excess), *shape)) for excess in wholes]

    def conditionals(self, name: str, values: Values, sites: jax.Array) -> jax.Array:
        """`(states, rows, columns)`: the energy with each state at each of `sites`, which share no clique.

        Each site's energies lack a constant.
        """
        zeros = jnp.zeros((len(self.fields[name].states), *values[name].shape))
        return sum(self.site_costs(name, values, sites), zeros)

    def ties(self, name: str) -> dict[Offset, jax.Array]:
        """What it costs each pair `step` apart to differ, at its first site; one number if that is the same for all.

        Only adjacent states are tried, so this is a guess at which pairs must agree.
        """
        states, shape = jnp.asarray(self.fields[name].states), self.fields[name].shape
        found: dict[Offset, jax.Array] = {}
        for cliques in self.cliques:
            if not len(cliques.slots) == len(cliques.offsets(name)) == 2:
                continue

            def parting(state: jax.Array, other: jax.Array, cliques: Cliques = cliques) -> jax.Array:
                a, b = (jnp.full(cliques.placement.count, value) for value in (state, other))
                return jnp.minimum(cliques.energies([a, b]), cliques.energies([b, a])) - cliques.energies([a, a])

            cost = jax.vmap(parting)(states, jnp.roll(states, 1)).min(axis=0)
            first, second = sorted(cliques.offsets(name))
            step = (second[0] - first[0], second[1] - first[1])
            found[step] = found.get(step, 0) + cliques.placement.spread(cost, first, shape)
        return found


class PairTable(NamedTuple):
    """The cost of each state of each pair of spins, on the grid of its first site; 0 where there is no pair."""

    down_down: jax.Array
    down_up: jax.Array
    up_down: jax.Array
    up_up: jax.Array

    @classmethod
    def of_coupling(cls, J: jax.Array) -> PairTable:
        differing, agreeing = jnp.abs(J) + J, jnp.abs(J) - J
        return cls(agreeing, differing, differing, agreeing)


class Influence(NamedTuple):
    """The field that each site gets from its neighbour at `step`, while that is down and while it is up."""

    step: Offset
    when_down: jax.Array
    when_up: jax.Array


@dataclass(frozen=True)
class SpinProblem(DiscreteProblem):
    """One field of spins with `E = constant - sum h s - sum J s s' + sum table[s, s']`.

    Attributes:
        couplings: `couplings[step][i]` is the `J` between sites `i` and `i + step`, and 0 where that is beyond the
            border; or one number if all pairs have the same.
        tables: take the couplings' place if some pairs may favour one spin. In each, either the two states that agree
            cost nothing, or the two that differ.
    """

    h: jax.Array
    couplings: dict[Offset, jax.Array]
    tables: dict[Offset, PairTable]

    @property
    def name(self) -> str:
        return next(iter(self.fields))

    def planes(self) -> dict[Offset, jax.Array]:
        """The couplings as grids, 0 where the neighbour is beyond the border."""

        def within(step: Offset) -> jax.Array:
            down, across = (shifted(jnp.ones((size, 1)), (d, 0)) for size, d in zip(self.h.shape, step, strict=True))
            return down * across.T

        return {step: J if J.shape else J * within(step) for step, J in self.couplings.items()}

    def repulsion(self) -> jax.Array:
        """The most that pairs which repel can add to the energy."""
        total = jnp.zeros((), self.h.dtype)
        for (down, across), J in self.couplings.items():
            pairs = 1.0 if J.shape else float((self.h.shape[0] - down) * (self.h.shape[1] - abs(across)))
            total += pairs * (jnp.abs(J) - J).sum()
        return sum((jnp.maximum(table.down_down, table.up_up).sum() for table in self.tables.values()), total)

    def influences(self) -> list[Influence]:
        """The tables, as each of a pair's sites sees them."""
        found = []
        for step, table in self.tables.items():
            on_first = table.down_down - table.up_down, table.down_up - table.up_up
            on_second = table.down_down - table.down_up, table.up_down - table.up_up
            found.append(Influence(step, *(cost / 2 for cost in on_first)))
            found.append(Influence(back(step), *(shifted(cost / 2, back(step)) for cost in on_second)))
        return found

    def felt(self, spins: jax.Array) -> jax.Array:
        """The field on each site, from outside and from its neighbours in `spins`."""
        pulls = [J * shifted(spins, step) + shifted(J * spins, back(step)) for step, J in self.planes().items()]
        for step, when_down, when_up in self.influences():
            up = (1 + shifted(spins, step)) / 2
            pulls.append((1 - up) * when_down + up * when_up)
        return sum(pulls, self.h)

    def ties(self, name: str) -> dict[Offset, jax.Array]:
        tables = {step: jnp.minimum(table.down_up, table.up_down) for step, table in self.tables.items()}
        return {step: 2 * J for step, J in self.couplings.items()} | tables

    def forbids(self, spins: Callable[[], jax.Array]) -> jax.Array:
        """Whether `spins()` break a constraint. Only one between a pair can clash with another."""

        def broken() -> jax.Array:
            s = spins()
            costs = [-self.h * s, *(-J * s * shifted(s, step) for step, J in self.planes().items())]
            for step, table in self.tables.items():
                costs.append(jax.lax.select_n(2 * (s > 0) + (shifted(s, step) > 0), *table))
            return ~everywhere([cost < FORBIDDING for cost in costs])

        constrained = largest([jnp.zeros(()), self.couplings, self.tables]) >= FORBIDDING
        return jax.lax.cond(constrained, broken, lambda: jnp.array(False))

    def sound(self) -> jax.Array:
        """Whether the energy is a number."""
        parts = jax.tree.leaves((self.h, self.couplings, self.tables))
        return everywhere([~jnp.isnan(jnp.abs(part).sum()) for part in parts])
