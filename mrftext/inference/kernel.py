"""What a Markov chain's driver needs to know of a sampler."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..energy.fields import Discrete, Field, Labels, Spin, Values
from .noise import uniform

LEANING_SITES = 8
"""This many times the square root of a discrete field's sites start in their chain's own state, to outweigh chance."""
LEAST_LEAN, MOST_LEAN = 0.25, 0.99
"""The limits of that number, as shares of the field."""


class Dispersal(NamedTuple):
    """Chain `number`'s place among all the `chains`, which all get the same `key`."""

    key: jax.Array
    number: jax.Array
    chains: int


class Course(NamedTuple):
    """How a chain is run: step `n` is at `temperature(n)`, and is followed by `notes = note(n, state, notes)`."""

    key: jax.Array
    temperature: Callable[[Any], jax.Array]
    note: Callable[[Any, Any, Any], Any] = lambda n, state, notes: notes


class Kernel:
    """A pure transition: key and state in, state out. The state's form is the kernel's own."""

    fields: Any

    def start(self, key: jax.Array, init: Values, temperature: jax.Array) -> Any:
        """The state at `init`. The kernel chooses a likely start for the fields that it lacks."""
        raise NotImplementedError

    def dispersed(self, key: jax.Array, init: Values, temperature: jax.Array, dispersal: Dispersal) -> Any:
        """The state of one of several chains, which start far apart so that they disagree until they have mixed.

        Discrete sites start at random, and each in a different state from one chain to the next. Each chain leans to
        one state, so that strong couplings freeze the chains in different ones.
        """
        scattered = {}
        for index, (name, field) in enumerate(self.fields.items()):
            if isinstance(field, Discrete):
                states = jnp.asarray(field.states)
                words = jax.random.bits(jax.random.fold_in(dispersal.key, index), (2,), jnp.uint32)
                lean = min(max(LEANING_SITES / math.sqrt(math.prod(field.shape)), LEAST_LEAN), MOST_LEAN)
                chance = jnp.maximum(uniform(words, field.shape) - lean, 0) / (1 - lean)
                turn = dispersal.number * max(len(states) // dispersal.chains, 1)
                scattered[name] = states[((chance * len(states)).astype(int) + turn) % len(states)]
        return self.start(key, scattered | init, temperature)

    def step(self, key: jax.Array, state: Any, temperature: jax.Array) -> Any:
        raise NotImplementedError

    def run(self, course: Course, first: Any, end: Any, state: Any, notes: Any = None) -> tuple[Any, Any]:
        """The state and the notes after the steps from `first` up to `end`."""

        def advance(n: jax.Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
            state = self.step(jax.random.fold_in(course.key, n), carry[0], course.temperature(n))
            return state, course.note(n, state, carry[1])

        return jax.lax.fori_loop(first, end, advance, (state, notes))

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
