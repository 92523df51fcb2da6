"""Leaving out the cliques that touch a site with no data."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .calls import Call
from .errors import DeclarationError


def fill_missing(grids: Sequence[Any], owner: str) -> tuple[tuple[Any, ...], list[np.ndarray]]:
    """`grids` without masks, and for each one that had masked entries, the sites that it lacks."""
    filled, masks = list(grids), []
    for index, grid in enumerate(grids):
        if not np.ma.is_masked(grid) or grid.ndim < 2:
            continue
        by_site = np.ma.getmaskarray(grid).reshape(*grid.shape[:2], -1)
        if (by_site.any(axis=-1) != by_site.all(axis=-1)).any():
            raise DeclarationError(
                f"{owner}: grid {index + 1} is masked in only some channels of a site. Mask whole sites, or give "
                "those entries a value with its .filled(value); an infinite cost forbids a label."
            )
        # The cliques that are left out are still evaluated, so they get a value that the function is meant for.
        filled[index] = grid.filled(grid.compressed()[0] if grid.count() else 1)
        masks.append(by_site[..., 0])
    return tuple(filled), masks


def only_where(present: Any, call: Call) -> Call:
    """A clique's call, with an energy of zero unless the grid `present` is true at all the clique's sites."""
    return Call(_gated(call.function), (present, *call.grids), call.parameters)


@functools.lru_cache(maxsize=1024)
def _gated(function: Callable[..., Any]) -> Callable[..., Any]:
    """Cached, since a new function would need a new program."""

    @functools.wraps(function, updated=())
    def gated(present: jax.Array, /, *grids: jax.Array, **parameters: Any) -> jax.Array:
        whole = functools.reduce(operator.and_, (present[at] for at in np.ndindex(present.shape)))
        return jnp.where(whole, function(*grids, **parameters), 0)

    return gated
