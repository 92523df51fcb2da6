"""Taking a tile's padding out of its energy, so that the page's border stays where it is."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..energy.algebra import Energy
from ..energy.declare import clique
from ..energy.fields import Real, Spin
from ..energy.missing import only_where
from ..energy.stencils import SITE, Stencil
from ..energy.terms import Term

STIFFNESS = 500.0
"""Holds a real site of the padding about as firmly as data hold one of the page, which suits the solvers."""


def confine(
    energy: Energy, shape: Sequence[int], extent: Any, start: Mapping[str, Any], *, sampling: bool = False
) -> Energy:
    """`energy` without the cliques that reach past `extent`, on a tile of `shape`. Sites there are held at `start`.

    The extent is a value, not a shape: all tiles of one shape share a compiled program. Discrete sites are held only
    for `sampling`, where their noise would hide chains that have not mixed. In a search it would heat the annealing.
    """

    @functools.cache
    def inside(grid: tuple[int, int]) -> jax.Array:
        rows, columns = (np.arange(grid[n]) * (shape[n] / grid[n]) < extent[n] for n in range(2))
        return jax.device_put(rows[:, None] & columns)

    def confined(term: Term) -> Term:
        if not isinstance(term.support, Stencil):
            return term
        return Term(only_where(inside(term.grid), term.call), term.support, term.scale)

    holds = (
        _held(field, start.get(name, int(isinstance(field, Spin))), inside(field.shape), stiffness=STIFFNESS)
        for name, field in energy.fields.items()
        if sampling or isinstance(field, Real)
    )
    return sum(holds, Energy(tuple(map(confined, energy.terms))))


@clique(SITE)
def _held(value: jax.Array, start: jax.Array, inside: jax.Array, *, stiffness: float) -> jax.Array:
    return jnp.where(inside, 0, stiffness * (value - start) ** 2)
