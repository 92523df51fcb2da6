"""Cheap random bits, from a hash of the site's number.

JAX's own generator costs several times a Gibbs update. Here it only makes the two words that key each hash.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp

from ..energy.fields import float_dtype


def _bits(shape: tuple[int, ...], first: Any, second: Any) -> jax.Array:
    """Wellons' `triple32` of a counter. The second word keeps two streams from being shifts of each other.

    Hashes of two rounds leave sites a power of two apart measurably correlated.
    """
    x = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape) + first
    x = (x ^ (x >> 17)) * jnp.uint32(0xED5AD4BB)
    x = ((x ^ (x >> 11)) + second) * jnp.uint32(0xAC4C1B51)
    return (x ^ (x >> 15)) * jnp.uint32(0x31848BAB)  # only the high bits are used


def uniform(words: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Uniform numbers strictly between 0 and 1, of 23 bits, for two random uint32 `words`."""
    whole = (_bits(shape, words[0], words[1]) >> 9).astype(jnp.int32)
    return (whole.astype(float_dtype()) + 0.5) * 2.0**-23


def normal(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Standard normal numbers. They reach 5.3 standard deviations."""
    return 2**0.5 * jax.lax.erf_inv(2 * uniform(jax.random.bits(key, (2,), jnp.uint32), shape) - 1)


def signs(shape: tuple[int, ...], seed: int = 0) -> jax.Array:
    """A fixed pattern of -1 and +1 with no structure, for probing operators."""
    word = jnp.uint32((seed + 1) * 0x9E3779B9 % 2**32)
    return jnp.where(_bits(shape, word, word) >> 31, 1, -1).astype(float_dtype())
