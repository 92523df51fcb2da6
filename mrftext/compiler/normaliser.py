"""The normalising constant of a small quadratic energy."""

import functools

import jax
import jax.numpy as jnp

from ..energy.algebra import Energy
from ..inference import cholesky
from .plan import plan


def log_normaliser(prior: Energy, *, flat: int = 0) -> jax.Array:
    """The logarithm of the integral of `exp(-prior)`, for a quadratic energy of at most 8,192 unknowns.

    Subtract it from the log density when the prior's parameters are unknown too. `grad` passes through it.

    Args:
        prior: an energy of unbounded real fields.
        flat: how many directions it leaves free, such as 1 for a prior on differences alone. The integral is then
            over the others.

    Raises:
        ValueError: if the integral diverges. Under `jit` the result is NaN instead.
    """
    result = _log_normaliser(prior, flat)
    if not isinstance(result, jax.core.Tracer) and jnp.isnan(result):
        raise ValueError(
            f"{prior} is improper with flat={flat}: it must rise in every direction but that many. A prior on "
            "differences alone needs flat=1."
        )
    return result


@functools.partial(jax.jit, static_argnames="flat")
def _log_normaliser(prior: Energy, flat: int) -> jax.Array:
    chosen = plan(prior)
    if not chosen.structure.gaussian or prior.rules:
        raise ValueError(f"log_normaliser needs a quadratic energy of unbounded real fields; got {chosen.row.name}.")
    return cholesky.log_normaliser(chosen.lower(prior.terms), flat)
