"""Cliques for grey images."""

import jax
import jax.numpy as jnp

from ..energy.declare import clique
from ..energy.stencils import NEIGHBOURS_4, SITE


@clique(SITE)
def example_fidelity(x: jax.Array, g: jax.Array, *, beta: float) -> jax.Array:
    """Park's C1: `beta (x - g)^2`, which pulls each pixel to the value `g` that the examples suggest."""
    return beta * (x - g) ** 2


@clique(NEIGHBOURS_4)
def edge_gated_smoothness(x: jax.Array, edges: jax.Array, *, alpha: float) -> jax.Array:
    """Park's C2: `alpha (x - x')^2` for neighbours that have the same value in `edges`."""
    return jnp.where(edges[0] == edges[1], alpha, 0) * (x[0] - x[1]) ** 2


@clique(NEIGHBOURS_4)
def smoothness(x: jax.Array, *, weight: float) -> jax.Array:
    """`weight (x - x')^2` for all neighbours."""
    return weight * (x[0] - x[1]) ** 2
