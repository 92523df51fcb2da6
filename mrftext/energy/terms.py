"""Terms: the summands of an energy, and how each is evaluated."""

import enum
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp

from .calls import Call, PerClique
from .fields import Field, Values, float_dtype
from .indexing import call_stacked
from .stages import apart, transposed_apart
from .stencils import Offset, Placement, Stencil

Slot = tuple[str, Offset]
"""One unknown of a clique: a field's name and the offset at which it is read."""


class Whole(enum.Enum):
    """What a function of whole grids returns."""

    ENERGY = "factor"
    RESIDUAL = "least squares"


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Term:
    """`scale` times a sum of cliques, or times one function of whole grids.

    Terms are evaluated once their derived nodes have been replaced by arrays.
    """

    call: Call
    support: Stencil | Whole = field(metadata={"static": True})
    scale: Any

    @property
    def fields(self) -> dict[str, Field]:
        return {grid.name: grid for grid in self.call.inputs() if isinstance(grid, Field)}

    @property
    def grid(self) -> tuple[int, int]:
        """The rows and columns that a clique's grids share."""
        return next(grid.shape[:2] for grid in self.call.inputs() if grid.shape)

    def given(self, values: Values) -> Term:
        """The same term with the fields named in `values` known."""
        call = self.call.map_inputs(lambda g: values.get(g.name, g) if isinstance(g, Field) else g)
        return Term(call, self.support, self.scale)

    def output(self, values: Values) -> jax.Array:
        """What the function of whole grids returns: an energy or a residual, not yet scaled."""
        return jnp.asarray(self.call.apply(*self.given(values).call.grids), float_dtype())

    def families(self) -> Iterator[Family]:
        """The cliques of this term, one family for each shape that fits on the grid."""
        assert isinstance(self.support, Stencil)
        grid = self.grid
        for index, shape in enumerate(self.support.shapes):
            placement = Placement.of(shape, grid)
            if min(placement.count) > 0:
                yield Family(self, placement, grid, tuple(reads(self.call, self.support, index, placement.offsets)))

    def energy(self, values: Values, *, cheap: bool = False) -> jax.Array:
        """The term's value. Unless its cliques are `cheap`, they get passes of their own, as do their derivatives."""
        if self.support is Whole.ENERGY:
            return self.scale * self.output(values)
        if self.support is Whole.RESIDUAL:
            return self.scale * 0.5 * jnp.sum(jnp.square(self.output(values)))
        families = list(self.families())
        if cheap:
            return sum((f.each(f.local, f.unknowns(values)).sum() for f in families), jnp.zeros((), float_dtype()))
        unknowns = transposed_apart(
            lambda grids: [family.unknowns(grids) for family in families], {name: values[name] for name in self.fields}
        )
        sums = (apart(jnp.sum, f.each(f.local, own)) for f, own in zip(families, unknowns, strict=True))
        return sum(sums, jnp.zeros((), float_dtype()))


@dataclass(frozen=True)
class Read:
    """One argument of a clique's function: `grid` at `offsets`, arranged in `layout`."""

    grid: Any
    offsets: Sequence[Offset]
    layout: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.layout, *self.grid.shape[2:])


def reads(call: Call, stencil: Stencil, index: int, offsets: Sequence[Offset]) -> Iterator[Read]:
    """The arguments that the function gets for the stencil's shape number `index`."""
    layout = (len(offsets),) if stencil.layout == (-1,) else stencil.layout
    for grid in call.grids:
        yield (Read(grid.grids[index], offsets[:1], ()) if isinstance(grid, PerClique) else Read(grid, offsets, layout))


@dataclass(frozen=True)
class Family:
    """All the cliques of one shape in one term."""

    term: Term
    placement: Placement
    grid: tuple[int, int]
    reads: tuple[Read, ...]

    @property
    def slots(self) -> list[Slot]:
        """The unknowns of one clique, each once."""
        unknown = (read for read in self.reads if isinstance(read.grid, Field))
        return list(dict.fromkeys((read.grid.name, offset) for read in unknown for offset in read.offsets))

    def unknowns(self, values: Values) -> list[jax.Array]:
        """Each slot's value in every clique."""
        return [self.placement.read(values[name], offset).astype(float_dtype()) for name, offset in self.slots]

    def knowns(self) -> list[list[jax.Array]]:
        """The known grids at each of their offsets, `(*count, *channels)`. Single numbers are left out."""
        known = (read for read in self.reads if not isinstance(read.grid, Field) and read.grid.shape)
        return [[self.placement.read(read.grid, offset) for offset in read.offsets] for read in known]

    def first_knowns(self) -> list[list[jax.Array]]:
        """The known values of the first clique."""
        return jax.tree.map(lambda known: known[0, 0], self.knowns())

    def local(self, unknowns: Sequence[jax.Array], knowns: Sequence[Sequence[jax.Array]]) -> jax.Array:
        """The energy of one clique, from the values of its slots and of its known grids."""
        slots, remaining = dict(zip(self.slots, unknowns, strict=True)), iter(knowns)
        pieces: list[Sequence[jax.Array]] = []
        for read in self.reads:
            if isinstance(read.grid, Field):
                pieces.append([slots[read.grid.name, offset].astype(read.grid.dtype) for offset in read.offsets])
            else:
                pieces.append(next(remaining) if read.grid.shape else [read.grid] * len(read.offsets))
        energy = call_stacked(self.term.call.apply, pieces, [read.layout for read in self.reads])
        return self.term.scale * jnp.asarray(energy, float_dtype())

    def each(self, function: Callable[..., Any], unknowns: Any) -> Any:
        """`function(unknowns, knowns)` of one clique, mapped over all. The results start with `count`."""
        for size in reversed(self.placement.count):
            function = jax.vmap(function, axis_size=size)
        return function(unknowns, self.knowns())
