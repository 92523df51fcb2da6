"""Cliques for spins and labels."""

import jax
import jax.numpy as jnp

from ..energy.declare import clique
from ..energy.stencils import NEIGHBOURS_4, SITE


@clique(NEIGHBOURS_4)
def ising_coupling(s: jax.Array, *, J: float) -> jax.Array:
    """`-J s s'`. Neighbours attract where `J` is positive."""
    return -J * s[0] * s[1]


@clique(SITE)
def ising_field(s: jax.Array, h: jax.Array) -> jax.Array:
    """`-h s`; `h` is a grid or one number."""
    return -h * s


@clique(NEIGHBOURS_4)
def edge_coupling(s: jax.Array, J: jax.Array) -> jax.Array:
    """`-J s s'` with a coupling for each pair: `mrf.per_clique(right, down)`. Of a plain grid, each pair's mean."""
    return -jnp.mean(J) * s[0] * s[1]


@clique(NEIGHBOURS_4)
def edge_gated_coupling(s: jax.Array, edges: jax.Array, *, J: float) -> jax.Array:
    """`-J s s'` for neighbours that have the same value in `edges`."""
    return -jnp.where(edges[0] == edges[1], J, 0) * s[0] * s[1]


@clique(NEIGHBOURS_4)
def potts(labels: jax.Array, *, J: float) -> jax.Array:
    """`-J` for neighbours with the same label."""
    return jnp.where(labels[0] == labels[1], -J, 0)


@clique(SITE)
def label_cost(label: jax.Array, costs: jax.Array) -> jax.Array:
    """`costs[row, column, label]`."""
    return costs[label]
