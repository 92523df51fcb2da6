"""Colouring a grid so that no clique holds two sites of one colour."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from ..energy.stages import apart
from ..energy.stencils import Offset

SHORT = 25_000
"""Up to this length, waking a second core for one update costs more than it saves."""
ROW = 2048


@dataclass(frozen=True)
class Lattice:
    """A grid whose rows are laid end to end, `stride` apart. A site's colour is its position modulo `colours`.

    So the sites of each colour form a plain vector, and their neighbours at any one step are a slice of another
    colour's. The gap after each row keeps a step from wrapping into the next.
    """

    shape: tuple[int, int]
    colours: int
    stride: int

    @classmethod
    def of(cls, shape: tuple[int, int], steps: Collection[Offset]) -> Lattice:
        """The lattice with the fewest colours in which sites that are one of `steps` apart differ."""
        least = shape[1] + max((abs(step[1]) for step in steps), default=0)
        choices = ((colours, least + extra) for colours in itertools.count(1) for extra in range(colours))
        return cls(shape, *next((n, w) for n, w in choices if all((r * w + c) % n for r, c in steps)))

    @property
    def length(self) -> int:
        """Of each colour's vector."""
        return math.prod(self.blocks)

    @property
    def blocks(self) -> tuple[int, int]:
        """A long vector is worked on as an even number of rows, which the cores share."""
        least = math.ceil(self.shape[0] * self.stride / self.colours)
        rows = 1 if least <= SHORT else 2 * math.ceil(least / ROW / 2)
        return rows, 8 * math.ceil(least / rows / 8)

    def colouring(self) -> jax.Array:
        return (jnp.arange(self.shape[0])[:, None] * self.stride + jnp.arange(self.shape[1])) % self.colours

    def neighbour(self, colour: int, step: Offset) -> tuple[int, int]:
        """How far along, and in which colour's vector, lie the neighbours at `step` of this colour's sites."""
        return divmod(colour + step[0] * self.stride + step[1], self.colours)

    def split(self, grid: jax.Array, fill: Any = 0) -> list[jax.Array]:
        """One vector for each colour, with `fill` in the gaps."""
        size = self.length * self.colours
        gaps = [(0, math.ceil(size / self.stride) - self.shape[0]), (0, self.stride - self.shape[1])]
        flat = apart(lambda grid: jnp.pad(grid, gaps, constant_values=fill), grid).ravel()
        return [flat[:size].reshape(-1, self.colours)[:, colour] for colour in range(self.colours)]

    def join(self, vectors: Sequence[jax.Array]) -> jax.Array:
        """The reverse of `split`."""
        flat = jnp.stack(vectors, axis=1).ravel()[: self.shape[0] * self.stride]
        return flat.reshape(-1, self.stride)[:, : self.shape[1]]
