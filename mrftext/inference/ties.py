"""Moves for sites that must agree. No such site can change alone, so each tied cluster also changes as a whole.

This is Swendsen and Wang's move with partial decoupling. A bond carries `TIE` times the temperature of a pair's cost,
so a tie that holds lacks one only with the chance `exp(-TIE)`. The rest of the cost stays in the clusters' draw.
"""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from ..energy.fields import Values
from ..energy.stencils import Offset, back
from .discrete import DiscreteProblem
from .gibbs import heat_bath
from .kernel import Course, Dispersal, Kernel
from .noise import uniform
from .problems import largest, shifted

TIE = 100.0
"""A pair is tied if differing would cost it this many times the temperature."""


@dataclass
class TiedKernel(Kernel):
    """A move of the clusters whose pairs would pay `threshold` or more to differ, and then `inner`'s sweep.

    By default that is `TIE` times the temperature. Where no pair is tied, the move is a loop of no passes.
    """

    inner: Kernel
    problem: DiscreteProblem
    threshold: jax.Array | None = None

    def __post_init__(self) -> None:
        self.fields = self.inner.fields
        self.ties = {name: ties for name in self.fields if (ties := self.problem.ties(name))}
        self.strongest = largest([jnp.zeros(()), jax.tree.map(lambda cost: jnp.maximum(cost.max(), 0), self.ties)])

    def start(self, key: jax.Array, init: Values, temperature: jax.Array) -> Any:
        return self.inner.start(key, init, temperature)

    def dispersed(self, key: jax.Array, init: Values, temperature: jax.Array, dispersal: Dispersal) -> Any:
        return self.inner.dispersed(key, init, temperature, dispersal)

    def step(self, key: jax.Array, state: Any, temperature: jax.Array) -> Any:
        return self.inner.step(key, self._move(key, state, temperature), temperature)

    def run(self, course: Course, first: Any, end: Any, state: Any, notes: Any = None) -> tuple[Any, Any]:
        """With nothing tied, all the sweeps are one inner loop: even a skipped move doubles a small sweep's time."""

        def stretch(loop: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
            n, state, notes = loop
            state = self._move(jax.random.fold_in(course.key, n), state, course.temperature(n))
            coldest = jnp.minimum(course.temperature(n), course.temperature(end - 1))
            stop = jnp.where(self.strongest >= self._threshold(coldest), n + 1, end)
            return stop, *self.inner.run(course, n, stop, state, notes)

        return jax.lax.while_loop(lambda loop: loop[0] < end, stretch, (first, state, notes))[1:]

    def _threshold(self, temperature: jax.Array) -> jax.Array:
        return TIE * temperature if self.threshold is None else self.threshold

    def _move(self, key: jax.Array, state: Any, temperature: jax.Array) -> Any:
        if not self.ties:
            return state
        threshold = self._threshold(temperature)
        carried = threshold if self.threshold is None else jnp.zeros_like(threshold)  # a search need not be reversible

        def move(loop: tuple[Any, Any]) -> tuple[Any, Any]:
            values = self.inner.values(loop[0])
            start_key, *keys = jax.random.split(jax.random.fold_in(key, 1), 1 + len(self.ties))
            for (name, ties), own in zip(self.ties.items(), keys, strict=True):
                tied = {step: cost >= threshold for step, cost in ties.items()}
                moved = _move_clusters(self.problem, name, values, tied, own, temperature, carried)
                values = values | {name: moved}
            return self.inner.start(start_key, values, temperature), False

        return jax.lax.while_loop(lambda loop: loop[1], move, (state, self.strongest >= threshold))[0]

    def values(self, state: Any) -> Values:
        return self.inner.values(state)

    def status(self, state: Any) -> jax.Array:
        return self.inner.status(state)

    def tally(self, state: Any) -> dict[str, Any]:
        return self.inner.tally(state)

    def to_grid(self, tally: Any) -> jax.Array:
        return self.inner.to_grid(tally)


def _move_clusters(
    problem: DiscreteProblem,
    name: str,
    values: Values,
    tied: dict[Offset, jax.Array],
    key: jax.Array,
    temperature: jax.Array,
    carried: jax.Array,
) -> jax.Array:
    """Draw a new common state for some clusters that share no clique, each from its conditional distribution."""
    value, states = values[name], jnp.asarray(problem.fields[name].states)
    inside = jnp.ones(value.shape, bool)
    bonds = {step: tie & shifted(inside, step) & (shifted(value, step) == value) for step, tie in tied.items()}
    bonded = functools.reduce(jnp.logical_or, (bond | shifted(bond, back(step)) for step, bond in bonds.items()))
    cluster = _components(bonds, value.shape)
    priority_key, draw_key = jax.random.split(key)
    chosen = _independent(problem, name, cluster, bonded, priority_key)

    # No clique touches two chosen clusters, so each clique's energy belongs to one at most. -1 is nobody.
    owners = jnp.where(chosen, cluster, -1)
    energies = jnp.zeros((len(states), value.size))
    for cliques in problem.cliques:
        if offsets := cliques.offsets(name):
            owner = functools.reduce(jnp.maximum, (cliques.placement.read(owners, offset) for offset in offsets))
            excess = problem.excess(cliques, name, values, chosen)
            energies = energies.at[:, owner].add(excess, mode="drop", wrap_negative_indices=False)
    # What a bond would carry is no gain for a cluster that comes to agree with a tied neighbour.
    meetings = jnp.zeros((len(states), *value.shape))
    for step, tie in tied.items():
        parted = tie & shifted(inside, step) & ~bonds[step]
        for pairs, towards in (parted, step), (shifted(parted, back(step)), back(step)):
            meetings += pairs & (shifted(value, towards) == states[:, None, None])
    energies = energies.at[:, owners].add(carried * meetings, mode="drop", wrap_negative_indices=False)
    for whole in problem.wholes:
        if name in whole.names:
            energies += problem.excess(whole, name, values, chosen)[:, None]
    chance = uniform(jax.random.bits(draw_key, (2,), jnp.uint32), (value.size,))
    drawn = heat_bath((energies - energies.min(axis=0)) / temperature, chance, chance)
    return jnp.where(chosen, states[drawn][cluster], value)


def _components(bonds: dict[Offset, jax.Array], shape: tuple[int, ...]) -> jax.Array:
    """For each site, the least number of a site that bonds join it to, by hooking and pointer jumping."""
    count = shape[0] * shape[1]

    def shorten(loop: tuple[jax.Array, Any]) -> tuple[jax.Array, Any]:
        parents = least = loop[0]
        for step, bond in bonds.items():
            least = jnp.where(bond, jnp.minimum(least, shifted(parents, step)), least)
            least = jnp.where(shifted(bond, back(step)), jnp.minimum(least, shifted(parents, back(step))), least)
        hooked = least.ravel().at[parents].min(least)
        jumped = hooked[hooked].reshape(shape)
        return jumped, (jumped != parents).any()

    return jax.lax.while_loop(lambda loop: loop[1], shorten, (jnp.arange(count).reshape(shape), True))[0]


def _independent(
    problem: DiscreteProblem, name: str, cluster: jax.Array, bonded: jax.Array, key: jax.Array
) -> jax.Array:
    """The sites of each cluster whose random priority is above that of all the clusters that it shares a term with."""
    count = cluster.size
    # The low bits hold the cluster's number, so that no two priorities are equal.
    number_bits = count.bit_length()
    chance = jax.random.bits(key, (count,), jnp.uint32) >> number_bits << number_bits
    priority = jnp.where(bonded, chance[cluster] + cluster.astype(jnp.uint32) + 1, 0)
    if any(name in whole.names for whole in problem.wholes):
        return bonded & (priority == priority.max())
    rival = jnp.zeros_like(priority)
    for cliques in problem.cliques:
        offsets = cliques.offsets(name)
        if len(offsets) > 1:
            top = functools.reduce(jnp.maximum, (cliques.placement.read(priority, offset) for offset in offsets))
            for offset in offsets:
                rival = jnp.maximum(rival, cliques.placement.spread(top, offset, cluster.shape, cheap=True))
    beaten = jnp.zeros(count, bool).at[cluster].max(rival > priority)
    return bonded & ~beaten[cluster]
