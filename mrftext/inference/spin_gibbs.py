"""Colour-block updates for pairwise spins: the tuned path.

Each colour is a vector of bytes with a margin of zeros, so a whole update is one fused loop over slices, with
no test for borders and no random number wasted.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from ..energy.fields import Values
from .discrete import SpinProblem
from .estimate import Status
from .gibbs import SKIP
from .kernel import Kernel
from .noise import uniform
from .problems import shifted


def heat_bath(gain: jax.Array, spin: jax.Array, chance: jax.Array) -> jax.Array:
    """`gain` is `(E(-1) - E(+1)) / T` at each site. The result is true for +1."""
    return chance * (1 + jnp.exp(-gain)) < 1


def metropolis(gain: jax.Array, spin: jax.Array, chance: jax.Array) -> jax.Array:
    return (spin > 0) ^ (chance < (1 - SKIP) * jnp.exp(jnp.minimum(-gain * spin, 0)))


def descent(gain: jax.Array, spin: jax.Array, chance: jax.Array) -> jax.Array:
    return jnp.where(gain == 0, spin, gain) > 0


RULES = {"gibbs": heat_bath, "metropolis": metropolis, "descent": descent}


@jax.custom_batching.custom_vmap
def _write_middle(vector: jax.Array, middle: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(vector, middle, (vector.shape[-1] - middle.shape[-1]) // 2, axis=-1)


@_write_middle.def_vmap
def _write_middles(size: int, batched: list[bool], *arrays: jax.Array) -> tuple[jax.Array, bool]:
    # JAX's own rule makes a scatter, and the loop that is fused into that is seven times slower.
    whole = (a if has else jnp.broadcast_to(a, (size, *a.shape)) for a, has in zip(arrays, batched, strict=True))
    return _write_middle(*whole), True


@dataclass
class SpinKernel(Kernel):
    """A step is a sweep over every colour."""

    problem: SpinProblem
    rule: str

    def __post_init__(self) -> None:
        self.fields = self.problem.fields
        self.lattice = lattice = self.problem.lattices[self.problem.name]
        self.h = lattice.split(self.problem.h, fill=jnp.nan)  # NaN marks the gaps, whose spins stay 0
        # For each colour, its couplings with the (distance, colour) of the neighbours that they weigh.
        self.bonds: list[list[tuple[jax.Array, list[tuple[int, int]]]]] = [[] for _ in self.h]
        for step, J in self.problem.couplings.items():
            back = (-step[0], -step[1])
            for plane, steps in [(J, [step]), (shifted(J, back), [back])] if J.shape else [(J, [step, back])]:
                for colour, weights in enumerate(lattice.split(plane) if J.shape else [J] * lattice.colours):
                    self.bonds[colour].append((weights, [lattice.neighbour(colour, s) for s in steps]))
        distances = (abs(distance) for bonds in self.bonds for _, places in bonds for distance, _ in places)
        self.margin = max(distances, default=0)

    def start(self, key: jax.Array, init: Values, temperature: jax.Array) -> Any:
        h = self.problem.h
        if self.problem.name in init:
            up = init[self.problem.name] > 0
        else:  # as if there were no couplings
            up = heat_bath(2 * h / temperature, h, uniform(jax.random.bits(key, (2,), jnp.uint32), h.shape))
        return [jnp.pad(vector, self.margin) for vector in self.lattice.split(jnp.where(up, 1, -1).astype(jnp.int8))]

    def step(self, key: jax.Array, state: Any, temperature: jax.Array) -> Any:
        spins = list(state)
        for colour, words in enumerate(jax.random.bits(key, (len(spins), 2), jnp.uint32)):
            pull = h = self.h[colour]
            for weights, places in self.bonds[colour]:
                pull += weights * sum(self._read(spins[other], distance) for distance, other in places)
            up = RULES[self.rule](pull * (2 / temperature), self._read(spins[colour]), uniform(words, h.shape))
            new = jnp.where(jnp.isnan(h), 0, jnp.where(up, 1, -1)).astype(jnp.int8)
            spins[colour] = _write_middle(spins[colour], new)
        return spins

    def _read(self, vector: jax.Array, distance: int = 0) -> jax.Array:
        return vector[self.margin + distance :][: self.lattice.length]

    def values(self, state: Any) -> Values:
        return {self.problem.name: self.to_grid(list(map(self._read, state))).astype(self.problem.h.dtype)}

    def status(self, state: Any) -> jax.Array:
        return jnp.where(self.problem.sound(), Status.CONVERGED, Status.NOT_FINITE)

    def tally(self, state: Any) -> dict[str, Any]:
        return {self.problem.name: [self._read(vector) > 0 for vector in state]}

    def to_grid(self, tally: Any) -> jax.Array:
        return self.lattice.join(tally)
