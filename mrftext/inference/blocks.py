"""Fields of mixed kinds: descent and Gibbs over blocks, each block by its own method with the others held."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..energy.fields import Field, Values
from .estimate import Budget, Estimate, Status
from .kernel import Kernel

ROUNDS = 100


class Block(NamedTuple):
    """Some of the fields, and their solver and sampler given the values of all."""

    names: Sequence[str]
    minimise: Callable[[Values, Values | None, Budget], Estimate]
    kernel: Callable[[Values, int], Kernel]


@dataclass(frozen=True)
class BlockProblem:
    """The first block holds the real fields.

    Attributes:
        summands: the energy of every clique, and of every term on whole grids.
        undecided: the real fields' minimum under the energy averaged over the discrete states, which favours none.
    """

    fields: dict[str, Field]
    energy: Callable[[Values], jax.Array]
    summands: Callable[[Values], list[jax.Array]]
    blocks: Sequence[Block]
    undecided: Callable[[], Values]

    def complete(self, init: Values) -> Values:
        """Values for every field, of which the real ones are fit to choose the discrete ones by."""
        values, real = {name: field.default() for name, field in self.fields.items()} | init, self.blocks[0]
        if init.keys() >= set(real.names):
            return values
        found = real.minimise(values, None, Budget(1e-3)).values if init.keys() - set(real.names) else self.undecided()
        return values | jax.tree.map(jnp.nan_to_num, found) | init

    def order(self) -> list[int]:
        return [*range(1, len(self.blocks)), 0]


def block_descent(problem: BlockProblem, start: Values | None, budget: Budget) -> Estimate:
    """Minimise over each block in turn, until a round lowers the energy no further. A local minimum."""

    def advance(loop: tuple[Any, Estimate, Any]) -> tuple[Any, Estimate, Any]:
        count, before, _ = loop
        values, status, residual = before.values, jnp.int32(0), jnp.zeros_like(before.residual)
        for block in (problem.blocks[n] for n in problem.order()):
            best = block.minimise(values, {name: values[name] for name in block.names}, budget)
            values, status = values | best.values, jnp.maximum(status, best.status)
            residual = jnp.maximum(residual, best.residual)
        after = Estimate.of(values, problem.energy(values), residual, status)
        moved = [jnp.any(values[name] != before.values[name]) for block in problem.blocks[1:] for name in block.names]
        changed = jnp.array(moved).any() & (count > 0)
        fell = after.energy < before.energy
        lower = jax.lax.cond(changed & ~fell, lambda: _rise(problem, before.values, values) < 0, lambda: fell)
        return count + 1, after, (count == 0) | (changed & lower)

    far = jnp.array(jnp.inf, float)
    first = Estimate.of(problem.complete(start or {}), far, far, Status.CONVERGED)
    _, last, moving = jax.lax.while_loop(
        lambda loop: loop[2] & (loop[0] < ROUNDS) & (loop[1].status < Status.UNBOUNDED), advance, (0, first, True)
    )
    status = jnp.maximum(last.status, jnp.where(moving, Status.OUT_OF_ITERATIONS, Status.CONVERGED))
    return Estimate.of(last.values, last.energy, last.residual, status)


def _rise(problem: BlockProblem, before: Values, after: Values) -> jax.Array:
    """The change of the energy, clique by clique, since a huge constant rounds it away in the totals."""
    changes = map(jnp.subtract, problem.summands(after), problem.summands(before), strict=True)
    return jnp.array([change.sum() for change in changes]).sum()


@dataclass
class BlockKernel(Kernel):
    """A step draws each block in turn. The state is all the values, and each block's own state."""

    problem: BlockProblem
    warmup: int

    def __post_init__(self) -> None:
        self.fields = self.problem.fields

    def start(self, key: jax.Array, init: Values, temperature: jax.Array) -> Any:
        values, states = self.problem.complete(init), [None] * len(self.problem.blocks)
        for n, own in zip(self.problem.order(), jax.random.split(key, len(states)), strict=True):
            block = self.problem.blocks[n]
            kernel = block.kernel(values, self.warmup)
            states[n] = kernel.start(own, {name: init[name] for name in block.names if name in init}, temperature)
            values |= kernel.values(states[n])
        return values, states

    def step(self, key: jax.Array, state: Any, temperature: jax.Array) -> Any:
        values, states = dict(state[0]), list(state[1])
        for n, own in enumerate(jax.random.split(key, len(states))):
            kernel = self.problem.blocks[n].kernel(values, self.warmup)
            states[n] = kernel.step(own, states[n], temperature)
            values |= kernel.values(states[n])
        return values, states

    def values(self, state: Any) -> Values:
        return state[0]

    def status(self, state: Any) -> jax.Array:
        return jnp.array([kernel.status(own) for kernel, own in self._parts(state)]).max()

    def divergences(self, state: Any) -> jax.Array:
        return jnp.array([kernel.divergences(own) for kernel, own in self._parts(state)]).sum()

    def _parts(self, state: Any) -> list[tuple[Kernel, Any]]:
        return [(b.kernel(state[0], self.warmup), own) for b, own in zip(self.problem.blocks, state[1], strict=True)]
