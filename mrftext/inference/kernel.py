"""What a Markov chain's driver needs to know of a sampler."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..energy.fields import Discrete, Field, Labels, Spin, Values
from .noise import uniform


class Dispersal(NamedTuple):
    """Chain `number`'s place among `count` chains, which all get the same `key`."""

    key: jax.Array
    number: jax.Array
    count: int


class Kernel:
    """A pure transition: key and state in, state out. The state's form is the kernel's own."""

    fields: Any

    def start(self, key: jax.Array, init: Values, temperature: jax.Array) -> Any:
        """The state at `init`. The kernel chooses a likely start for the fields that it lacks."""
        raise NotImplementedError

    def dispersed(self, key: jax.Array, init: Values, temperature: jax.Array, dispersal: Dispersal) -> Any:
        """The state of one of several chains, which start far apart so that they disagree until they have mixed.

        Discrete sites start at random, and each in a different state from one chain to the next.
        """
        scattered = {}
        for index, (name, field) in enumerate(self.fields.items()):
            if isinstance(field, Discrete):
                states = jnp.asarray(field.states)
                words = jax.random.bits(jax.random.fold_in(dispersal.key, index), (2,), jnp.uint32)
                turn = uniform(words, field.shape) + dispersal.number / dispersal.count
                scattered[name] = states[(turn * len(states)).astype(int) % len(states)]
        return self.start(key, scattered | init, temperature)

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
