"""Infinite costs between discrete states. They are computed with as huge finite ones, since `0 * inf` is NaN."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from .fields import Discrete
from .terms import Term

HUGE = 2.0**103
"""About 1e31, so that float32 holds the sum of many millions."""
FORBIDDING = 2.0**80
"""About 1e24. A cost this large counts as infinite, since a weight may have scaled `HUGE` down."""


def saturate(value: Any) -> Any:
    """`value` within `HUGE` of zero, if it is a float."""
    if not jnp.issubdtype(value.dtype, jnp.floating):
        return value
    return jnp.where(value > HUGE, HUGE, jnp.where(value < -HUGE, -HUGE, value))  # quicker than jnp.clip


def saturated(term: Term) -> Term:
    """The term with finite grids and parameters, if it has a discrete field."""
    if not any(isinstance(field, Discrete) for field in term.fields.values()):
        return term
    return dataclasses.replace(term, call=jax.tree.map(saturate, term.call))


def restore(energy: jax.Array) -> jax.Array:
    """An energy that holds a saturated cost is infinite."""
    return jnp.where(jnp.abs(energy) >= FORBIDDING, jnp.sign(energy) * jnp.inf, energy)
