"""The one conversion for filters and operators, which take real numbers on any scale, traced or not."""

import jax
import jax.numpy as jnp
from numpy.typing import ArrayLike

from .missing import complete
from .whites import AnyArray, holds_levels, white_or_one


def as_real(array: ArrayLike) -> AnyArray:
    """Floats of the same shape. uint8 and uint16 are divided by their white; all else keeps its values.

    Floats pass untouched, so a traced program gains no operation. NumPy arrays stay on the host.
    """
    values = as_one_array(array)
    if values.dtype.kind not in "biu":
        return values
    numbers = values.astype(float)
    return numbers / white_or_one(values) if holds_levels(values) else numbers


def as_one_array(array: ArrayLike) -> AnyArray:
    """A JAX array as it is, and anything else as a plain array with nothing masked."""
    if isinstance(array, jax.Array):
        return array
    if not isinstance(array, list | tuple):
        return complete(array)
    # Stacking would give a uint8 frame the type, and so the white, of a uint16 or float one.
    types = {part.dtype for part in array if getattr(part, "ndim", 0) >= 2}
    parts = [as_real(part) for part in array] if len(types) > 1 else array
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(parts)):
        return jnp.asarray(parts)
    return complete(parts)
