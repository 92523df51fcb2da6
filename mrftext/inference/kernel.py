"""What a Markov chain's driver needs to know of a sampler."""

from typing import Any

import jax
import jax.numpy as jnp

from ..energy.fields import Field, Labels, Spin, Values


class Kernel:
    """A pure transition: key and state in, state out. The state's form is the kernel's own."""

    fields: Any

    def start(self, key: jax.Array, init: Values, temperature: jax.Array) -> Any:
        """The state at `init`. Fields that it lacks start at random, so that chains can disagree."""
        raise NotImplementedError

    def step(self, key: jax.Array, state: Any, temperature: jax.Array) -> Any:
        raise NotImplementedError

    def values(self, state: Any) -> Values:
        raise NotImplementedError

    def status(self, state: Any) -> jax.Array:
        """The worst `Status` met so far."""
        raise NotImplementedError

    def divergences(self, state: Any) -> jax.Array:
        return jnp.int32(0)

    def tally(self, state: Any) -> dict[str, Any]:
        """What is averaged, for each field, in any layout that `to_grid` undoes."""
        return {name: statistic(self.fields[name], value) for name, value in self.values(state).items()}

    def to_grid(self, tally: Any) -> jax.Array:
        return tally


def statistic(field: Field, value: jax.Array) -> jax.Array:
    """A real value itself; whether a spin is +1; which label a site has, along a last axis."""
    if isinstance(field, Labels):
        return value[..., None] == jnp.arange(field.count)
    return value > 0 if isinstance(field, Spin) else value
