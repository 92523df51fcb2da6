"""Fields of mixed kinds: descent and Gibbs over blocks, each block by its own method with the others held."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..energy.fields import Field, Spin, Values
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
    fields: dict[str, Field]
    energy: Callable[[Values], jax.Array]
    blocks: Sequence[Block]

    def neutral(self) -> Values:
        """What the first block is given when there is no start. Spins are 0, so as to favour neither side."""
        return {name: field.default() * (not isinstance(field, Spin)) for name, field in self.fields.items()}


def block_descent(problem: BlockProblem, start: Values | None, budget: Budget) -> Estimate:
    """Minimise over each block in turn, until a round lowers the energy no further. A local minimum."""

    def advance(loop: tuple[Any, Estimate, Any]) -> tuple[Any, Estimate, Any]:
        count, before, _ = loop
        values, status, residual = before.values, jnp.int32(0), jnp.zeros_like(before.residual)
        for block in problem.blocks:
            best = block.minimise(values, {name: values[name] for name in block.names}, budget)
            values, status = values | best.values, jnp.maximum(status, best.status)
            residual = jnp.maximum(residual, best.residual)
        after = Estimate.of(values, problem.energy(values), residual, status)
        # The first block is the real one. It is at its minimum if the others have not moved since.
        moved = [jnp.any(values[name] != before.values[name]) for block in problem.blocks[1:] for name in block.names]
        return count + 1, after, jnp.array(moved).any() & (after.energy < before.energy)

    far = jnp.array(jnp.inf, float)
    first = Estimate.of(start or problem.neutral(), far, far, Status.CONVERGED)
    _, last, moving = jax.lax.while_loop(
        lambda loop: loop[2] & (loop[0] < ROUNDS) & (loop[1].status < Status.UNBOUNDED), advance, (0, first, True)
    )
    status = jnp.maximum(last.status, jnp.where(moving, Status.OUT_OF_ITERATIONS, Status.CONVERGED))
    return Estimate.of(last.values, last.energy, last.residual, status)


@dataclass
class BlockKernel(Kernel):
    """A step draws each block in turn. The state is all the values, and each block's own state."""

    problem: BlockProblem
    warmup: int

    def __post_init__(self) -> None:
        self.fields = self.problem.fields

    def start(self, key: jax.Array, init: Values, temperature: jax.Array) -> Any:
        values, states = self.problem.neutral() | init, []
        for block, own in zip(self.problem.blocks, jax.random.split(key, len(self.problem.blocks)), strict=True):
            kernel = block.kernel(values, self.warmup)
            states.append(kernel.start(own, {name: init[name] for name in block.names if name in init}, temperature))
            values |= kernel.values(states[-1])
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
