"""Colour-block updates for pairwise spins: the tuned path.

Each colour is a vector of bytes, 1 where the spin is up, with a margin of zeros. So a whole update is one fused loop
over slices, with no test for borders and no random number wasted.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..energy.fields import Values
from ..energy.stages import apart
from ..energy.stencils import Offset, back
from . import noise
from .discrete import SpinProblem
from .estimate import Status
from .gibbs import SKIP
from .kernel import Kernel
from .problems import shifted

TO_BITS = 2 / math.log(2)
"""From a field to the log to base 2 of the odds."""
REACH = 2.0**31 + 2**8
"""Just beyond an int32, so that a chance is never 0 or 1 and a pinned spin never turns."""


def heat_bath(gain: jax.Array, up: jax.Array, bits: jax.Array) -> jax.Array:
    """`gain` is the log to base 2 of the odds of +1 at each site, and `bits` a random int32. True for +1."""
    (above, below), chance = _power_of_two(gain), bits.astype(jnp.float32)
    return (REACH + chance) * below < (REACH - chance) * above


def metropolis(gain: jax.Array, up: jax.Array, bits: jax.Array) -> jax.Array:
    above, below = _power_of_two(jnp.minimum(jnp.where(up, -gain, gain), 0))
    return up ^ ((REACH + bits.astype(jnp.float32)) * below < (1 - SKIP) * 2 * REACH * above)


def descent(gain: jax.Array, up: jax.Array, bits: jax.Array) -> jax.Array:
    return jnp.where(gain == 0, up, gain > 0)


def _power_of_two(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """`2**x` as a fraction, to one part in a million within `|x| < 40`, in half the operations of `exp`."""
    x = x.astype(jnp.float32)
    x = jnp.where(x > -40, x, -40)
    x = jnp.where(x < 40, x, 40)
    whole = jnp.rint(x)
    # Adding 2**23 leaves a whole number in the low bits, from where it is moved into the exponent.
    exponent = jax.lax.bitcast_convert_type(whole + (2.0**23 + 127), jnp.int32) << 23
    part = x - whole
    even = 2.885408 + 0.115236 * part * part
    return jax.lax.bitcast_convert_type(exponent, jnp.float32) * (even + part), even - part


RULES = {"gibbs": heat_bath, "metropolis": metropolis, "descent": descent}


@jax.custom_batching.custom_vmap
def _write_middle(vector: jax.Array, middle: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(vector, middle, (vector.shape[-1] - middle.shape[-1]) // 2, axis=-1)


@_write_middle.def_vmap
def _write_middles(size: int, batched: list[bool], *arrays: jax.Array) -> tuple[jax.Array, bool]:
    # JAX's own rule makes a scatter, and the loop that is fused into that is seven times slower.
    whole = (a if has else jnp.broadcast_to(a, (size, *a.shape)) for a, has in zip(arrays, batched, strict=True))
    return _write_middle(*whole), True


def _shared(couplings: dict[Offset, jax.Array]) -> list[tuple[jax.Array, list[Offset]]]:
    """Each coupling as a site sees it, with the steps to the neighbours that it weighs; a byte can count those."""
    groups: dict[Any, tuple[jax.Array, list[Offset]]] = {}
    for n, (step, J) in enumerate(couplings.items()):
        if J.shape:
            groups[step, "ahead"], groups[step, "behind"] = (J, [step]), (shifted(J, back(step)), [back(step)])
        else:
            groups.setdefault((id(J), n // 127), (J, []))[1].extend([step, back(step)])
    return list(groups.values())


class _Switch(NamedTuple):
    """An `Influence` on one colour's sites, from the neighbours that lie `distance` along the vector of `colour`."""

    distance: int
    colour: int
    when_down: jax.Array
    when_up: jax.Array


@dataclass
class SpinKernel(Kernel):
    """A step is a sweep over every colour.

    The state is the colours' vectors and the place in a stream of random numbers, which the key given to `start`
    chooses. To draw on a key at each step would cost as much as a sweep of 64² sites.
    """

    problem: SpinProblem
    rule: str

    def __post_init__(self) -> None:
        self.fields = self.problem.fields
        self.lattice = lattice = self.problem.lattices[self.problem.name]
        self.columns = noise.columns(lattice.blocks[1])
        # For each colour, what a neighbour adds by being up, with the (distance, colour) of the neighbours that do.
        self.bonds: list[list[tuple[jax.Array, list[tuple[int, int]]]]] = [[] for _ in range(lattice.colours)]
        for J, steps in _shared(self.problem.couplings):
            for colour, weights in enumerate(self._split(2 * J) if J.shape else [2 * J] * lattice.colours):
                self.bonds[colour].append((weights, [lattice.neighbour(colour, step) for step in steps]))
        # The same for tables, where a neighbour adds one weight while it is down and another while it is up.
        self.switches: list[list[_Switch]] = [[] for _ in range(lattice.colours)]
        for step, when_down, when_up in self.problem.influences():
            for colour, both in enumerate(zip(self._split(when_down), self._split(when_up), strict=True)):
                self.switches[colour].append(_Switch(*lattice.neighbour(colour, step), *both))
        distances = [distance for bonds in self.bonds for _, places in bonds for distance, _ in places]
        distances += [switch.distance for switches in self.switches for switch in switches]
        self.margin = max(map(abs, distances), default=0)
        # The field without the tables, while every neighbour is down. In the gaps it pins the bytes at 0.
        h = self.problem.h
        self.least = self._split(h if self.problem.tables else self.problem.felt(-jnp.ones_like(h)), fill=-jnp.inf)

    def start(self, key: jax.Array, init: Values, temperature: jax.Array) -> Any:
        h, words = self.problem.h, jax.random.bits(key, (2, 2), jnp.uint32)
        if self.problem.name in init:
            up = init[self.problem.name] > 0
        else:  # as if there were no couplings
            bits = noise.table(words[0], len(h), noise.columns(h.shape[1]))
            up = heat_bath(h * (TO_BITS / temperature), h, bits)
        return [jnp.pad(vector, self.margin) for vector in self.lattice.split(up.astype(jnp.uint8))], words[1]

    def step(self, key: jax.Array, state: Any, temperature: jax.Array) -> Any:
        spins, words, rows = list(state[0]), state[1], self.lattice.blocks[0]
        for colour in range(len(spins)):
            arguments = spins, words, TO_BITS / temperature
            if rows == 1:
                spins[colour] = apart(functools.partial(self._in_place, colour), *arguments)
            else:  # a loop that writes in place has one core, so a long one is better stored and then copied
                new = apart(functools.partial(self._update, colour), *arguments)
                spins[colour] = _write_middle(spins[colour], new.ravel())
            words = noise.following(words, rows)
        return spins, words

    def _in_place(self, colour: int, spins: list[jax.Array], words: jax.Array, scale: jax.Array) -> jax.Array:
        return _write_middle(spins[colour], self._update(colour, spins, words, scale).ravel())

    def _update(self, colour: int, spins: list[jax.Array], words: jax.Array, scale: jax.Array) -> jax.Array:
        pull = self.least[colour]
        for weights, places in self.bonds[colour]:
            pull += weights * sum(self._read(spins[other], distance) for distance, other in places)
        for switch in self.switches[colour]:
            pull += jnp.where(self._read(spins[switch.colour], switch.distance) > 0, switch.when_up, switch.when_down)
        bits = noise.table(words, len(pull), self.columns)
        return RULES[self.rule](pull * scale, self._read(spins[colour]) > 0, bits).astype(jnp.uint8)

    def _split(self, grid: jax.Array, fill: Any = 0) -> list[jax.Array]:
        return [vector.reshape(self.lattice.blocks) for vector in self.lattice.split(grid, fill)]

    def _read(self, vector: jax.Array, distance: int = 0) -> jax.Array:
        return vector[self.margin + distance :][: self.lattice.length].reshape(self.lattice.blocks)

    def values(self, state: Any) -> Values:
        return {self.problem.name: 2 * self.to_grid(state[0]).astype(self.problem.h.dtype) - 1}

    def status(self, state: Any) -> jax.Array:
        forbidden = self.problem.forbids(lambda: self.values(state)[self.problem.name])
        return jnp.where(self.problem.sound() & ~forbidden, Status.CONVERGED, Status.NOT_FINITE)

    def tally(self, state: Any) -> dict[str, Any]:
        # With the margins: asked for just the slice that was written, XLA may work the update out again.
        return {self.problem.name: [vector > 0 for vector in state[0]]}

    def to_grid(self, tally: Any) -> jax.Array:
        return self.lattice.join([self._read(vector).ravel() for vector in tally])
