"""Colour-block updates for any discrete energy: all sites of one colour at once, from their conditionals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from ..energy.fields import Values
from .discrete import DiscreteProblem
from .estimate import Status
from .kernel import Kernel
from .noise import uniform

SKIP = 1 / 16
"""How often Metropolis leaves a site alone. Without that it can cycle, as on a 2×2 grid with no field."""

Rule = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]
"""From each state's energy over the temperature, the current state's number and a uniform number, the next."""


def heat_bath(energies: jax.Array, current: jax.Array, chance: jax.Array) -> jax.Array:
    total = jnp.cumsum(jnp.exp(energies.min(axis=0) - energies), axis=0)
    return jnp.sum(total[:-1] < chance * total[-1], axis=0)


def metropolis(energies: jax.Array, current: jax.Array, chance: jax.Array) -> jax.Array:
    # The whole part picks one of the other states, and the fraction decides on it.
    pick, chance = jnp.divmod(chance * max(len(energies) - 1, 1), 1)
    proposal = (current + 1 + pick.astype(int)) % len(energies)
    odds = jnp.exp(_at(energies, current) - _at(energies, proposal))
    return jnp.where(chance < (1 - SKIP) * jnp.minimum(odds, 1), proposal, current)


def descent(energies: jax.Array, current: jax.Array, chance: jax.Array) -> jax.Array:
    return jnp.where(energies.min(axis=0) < _at(energies, current), energies.argmin(axis=0), current)


def _at(energies: jax.Array, states: jax.Array) -> jax.Array:
    return jnp.take_along_axis(energies, states[None], axis=0, mode="clip")[0]


RULES: dict[str, Rule] = {"gibbs": heat_bath, "metropolis": metropolis, "descent": descent}


@dataclass
class ColourKernel(Kernel):
    """A step is a sweep over every colour of every field. The state is the values, and whether NaN was met."""

    problem: DiscreteProblem
    rule: str

    def __post_init__(self) -> None:
        self.fields = self.problem.fields

    def start(self, key: jax.Array, init: Values, temperature: jax.Array) -> Any:
        keys = zip(self.fields.items(), jax.random.split(key, len(self.fields)), strict=True)
        drawn = {name: jax.random.choice(key, field.states, field.shape) for (name, field), key in keys}
        return drawn | init, jnp.array(False)

    def step(self, key: jax.Array, state: Any, temperature: jax.Array) -> Any:
        for name, words in zip(self.fields, jax.random.bits(key, (len(self.fields), 2), jnp.uint32), strict=True):
            state = self._sweep(name, words, state, temperature)
        return state

    def _sweep(self, name: str, words: jax.Array, state: Any, temperature: jax.Array) -> Any:
        field, lattice = self.fields[name], self.problem.lattices[name]
        chance, states = uniform(words, field.shape), jnp.asarray(field.states)

        def update(colour: jax.Array, state: Any) -> Any:
            values, broken = state
            sites = lattice.colouring() == colour
            energies = self.problem.conditionals(name, values, sites) / temperature
            broken |= (sites & jnp.isnan(energies)).any()
            # Where every state is forbidden, as at a random start, a blind move is the way out.
            energies = jnp.where(jnp.isinf(energies).all(axis=0), 0, energies)
            current = jnp.searchsorted(states, values[name], method="compare_all")
            chosen = states[RULES[self.rule](energies, current, chance)]
            return values | {name: jnp.where(sites, chosen, values[name])}, broken

        return jax.lax.fori_loop(0, lattice.colours, update, state)

    def values(self, state: Any) -> Values:
        return state[0]

    def status(self, state: Any) -> jax.Array:
        finite = ~state[1] & (self.problem.energy(state[0]) < jnp.inf)
        return jnp.where(finite, Status.CONVERGED, Status.NOT_FINITE)
