"""Annealing's temperatures, from how much one site's choice matters in a random state."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..energy.fields import Values
from .discrete import DiscreteProblem

SAMPLED_SITES = 256
"""Of each field, about this many sites are looked at."""
GAP = 32
"""Costs are of different sizes if none lies between one and this many times it."""
LEAST_SHARE = 0.01
"""A gap with fewer than this share of the costs below it is only the tail of their distribution."""
HOT, COLD = 0.5, 0.02
"""The first temperature over the mean stake of a site, and the last over the geometric mean."""


class Schedule(NamedTuple):
    """The temperatures for the costs above `floor`, which is 0 if there are no smaller ones.

    From `constraint` upwards a cost is of a larger size, which the sample may have missed.
    """

    hot: jax.Array
    cold: jax.Array
    floor: jax.Array
    constraint: jax.Array


def sampled_costs(problem: DiscreteProblem, values: Values) -> list[jax.Array]:
    """For each field, `(cliques, states, sites)`: what each clique of some sites charges for each state."""
    found = []
    for name, lattice in problem.lattices.items():
        # Sites of the first colour lie this many apart along the lattice's rows, laid end to end.
        places = np.arange(0, lattice.shape[0] * lattice.stride, lattice.colours)
        places = places[places % lattice.stride < lattice.shape[1]]
        places = np.random.default_rng(0).choice(places, min(SAMPLED_SITES, len(places)), replace=False)
        rows, columns = np.divmod(places, lattice.stride)
        costs = problem.site_costs(name, values, lattice.colouring() == 0)
        nothing = jnp.zeros((len(problem.fields[name].states), len(places)))
        sampled = jnp.stack([nothing, *(cost[:, rows, columns] for cost in costs)])
        found.append(sampled - sampled.min(axis=1, keepdims=True))
    return found


def next_schedule(costs: list[jax.Array], ceiling: jax.Array) -> Schedule:
    """For the largest costs below `ceiling`."""
    pooled = jnp.concatenate([each.ravel() for each in costs])
    floor = _highest_gap(pooled, ceiling)
    dearest = jnp.max(pooled, where=pooled < ceiling, initial=0)
    constraint = jnp.where(dearest > 0, jnp.minimum(GAP * dearest, ceiling), ceiling)
    totals = [jnp.sum(each, axis=0, where=(each > floor) & (each < ceiling)) for each in costs]
    stakes = jnp.concatenate([jnp.ptp(total, axis=0) for total in totals])
    stakes = jnp.where(stakes > 0, stakes, jnp.nan)
    hot, cold = HOT * jnp.nanmean(stakes), COLD * jnp.exp(jnp.nanmean(jnp.log(stakes)))
    return Schedule(jnp.nan_to_num(hot, nan=1.0), jnp.nan_to_num(cold, nan=0.01), floor, constraint)


def _highest_gap(costs: jax.Array, ceiling: jax.Array) -> jax.Array:
    """A size within the highest gap among the costs below `ceiling`, or 0. They are counted by powers of two."""
    exponents = np.arange(-126, 127)
    present = (costs > 0) & (costs < ceiling)
    counts = jnp.zeros(len(exponents)).at[jnp.frexp(costs)[1] - exponents[0]].add(present, mode="clip")
    below = jnp.cumsum(counts)
    width = int(math.log2(GAP))
    empty = below[width:] == below[:-width]
    between = empty & (below[:-width] >= LEAST_SHARE * below[-1]) & (below[:-width] > 0) & (below[width:] < below[-1])
    sizes = jnp.asarray(2.0 ** (exponents[:-width] + width / 2), costs.dtype)
    return jnp.max(sizes, where=between, initial=0)
