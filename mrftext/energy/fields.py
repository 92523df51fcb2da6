"""Fields: the unknown grids of an energy."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from .errors import DeclarationError

Values = dict[str, jax.Array]
"""One array per field, by name."""


def float_dtype() -> np.dtype:
    """float32, or float64 where JAX has it enabled."""
    return jax.dtypes.canonicalize_dtype(float)


@dataclass(frozen=True, init=False)
class Field:
    """An unknown grid. Two fields that are declared alike are the same field."""

    name: str
    shape: tuple[int, int]

    def __init__(self, name: str, shape: Sequence[int]) -> None:
        if not isinstance(name, str) or not name:
            raise DeclarationError(f"A field's first argument is its name, such as 'x'; got {name!r}.")
        try:
            sizes = tuple(operator.index(size) for size in shape)
        except TypeError:
            sizes = ()
        if len(sizes) != 2 or min(sizes) < 1:
            raise DeclarationError(f"Field {name!r} needs a shape (rows, columns), both 1 or more; got {shape}.")
        self.__dict__.update(name=name, shape=sizes)

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_static(cls)

    @property
    def dtype(self) -> np.dtype:
        return float_dtype()

    def default(self) -> jax.Array:
        """Where inference starts when the caller gives no start."""
        raise NotImplementedError

    def project(self, value: jax.Array) -> jax.Array:
        """The nearest array that this field can hold."""
        raise NotImplementedError


@dataclass(frozen=True, init=False)
class Real(Field):
    """A grid of real numbers.

    Args:
        name: the key of this field in starts and results.
        shape: `(rows, columns)`.
        bounds: `(lower, upper)`, two numbers. `None` on either side leaves it open.
    """

    bounds: tuple[float, float] | None

    def __init__(
        self, name: str, shape: Sequence[int], bounds: tuple[float | None, float | None] | None = None
    ) -> None:
        super().__init__(name, shape)
        try:
            lower, upper = (None, None) if bounds is None else bounds
            box = (-math.inf if lower is None else float(lower), math.inf if upper is None else float(upper))
        except TypeError, ValueError:
            box = (math.nan, math.nan)
        if not box[0] < box[1]:
            raise DeclarationError(
                f"The bounds of field {name!r} must be two plain numbers, lower < upper; got {bounds}."
            )
        self.__dict__.update(bounds=None if box == (-math.inf, math.inf) else box)

    def default(self) -> jax.Array:
        # Well inside the bounds: a barrier such as log(x) is infinite on them.
        lower, upper = self.bounds or (-math.inf, math.inf)
        margin = min(1, (upper - lower) / 2)
        level = min(max(0, lower + margin), upper - margin)
        return jnp.full(self.shape, level, self.dtype)

    def project(self, value: jax.Array) -> jax.Array:
        value = value.astype(self.dtype)
        return jnp.clip(value, *self.bounds) if self.bounds else value


@dataclass(frozen=True, init=False)
class Discrete(Field):
    """A grid whose sites each hold one of a few values, its `states`."""

    @property
    def states(self) -> np.ndarray:
        raise NotImplementedError

    def default(self) -> jax.Array:
        return jnp.full(self.shape, self.states[0])


@dataclass(frozen=True, init=False)
class Spin(Discrete):
    """`Spin(name, shape)`: a grid of the floats -1 and +1. Ink is +1 in every model."""

    @property
    def states(self) -> np.ndarray:
        return np.array([-1, 1], self.dtype)

    def project(self, value: jax.Array) -> jax.Array:
        return jnp.where(value > 0, 1, -1).astype(self.dtype)


@dataclass(frozen=True, init=False)
class Labels(Discrete):
    """A grid of int32 labels, from 0 to `count - 1`."""

    count: int

    def __init__(self, name: str, shape: Sequence[int], count: int) -> None:
        super().__init__(name, shape)
        if not hasattr(count, "__index__") or count < 1:
            raise DeclarationError(f"Field {name!r} needs a whole number of labels, 1 or more; got {count!r}.")
        self.__dict__.update(count=operator.index(count))

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.int32)

    @property
    def states(self) -> np.ndarray:
        return np.arange(self.count, dtype=self.dtype)

    def project(self, value: jax.Array) -> jax.Array:
        return jnp.clip(jnp.round(value.astype(float)), 0, self.count - 1).astype(self.dtype)
