"""Colouring a grid so that no clique holds two sites of one colour."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from ..energy.stencils import Offset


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
    def of(cls, shape: tuple[int, int], steps: Collection[Offset]) -> "Lattice":
        """The lattice with the fewest colours in which sites that are one of `steps` apart differ."""
        least = shape[1] + max((abs(step[1]) for step in steps), default=0)
        choices = ((colours, least + extra) for colours in itertools.count(1) for extra in range(colours))
        return cls(shape, *next((n, w) for n, w in choices if all((r * w + c) % n for r, c in steps)))

    @property
    def length(self) -> int:
        """Of each colour's vector."""
        return math.ceil(self.shape[0] * self.stride / self.colours)

    def colouring(self) -> jax.Array:
        return (jnp.arange(self.shape[0])[:, None] * self.stride + jnp.arange(self.shape[1])) % self.colours

    def neighbour(self, colour: int, step: Offset) -> tuple[int, int]:
        """How far along, and in which colour's vector, lie the neighbours at `step` of this colour's sites."""
        return divmod(colour + step[0] * self.stride + step[1], self.colours)

    def split(self, grid: jax.Array, fill: Any = 0) -> list[jax.Array]:
        """One vector for each colour, with `fill` in the gaps."""
        flat = jnp.pad(grid, [(0, 0), (0, self.stride - self.shape[1])], constant_values=fill).ravel()
        table = jnp.pad(flat, (0, -len(flat) % self.colours), constant_values=fill).reshape(-1, self.colours)
        return [table[:, colour] for colour in range(self.colours)]

    def join(self, vectors: Sequence[jax.Array]) -> jax.Array:
        """The reverse of `split`."""
        flat = jnp.stack(vectors, axis=1).ravel()[: self.shape[0] * self.stride]
        return flat.reshape(-1, self.stride)[:, : self.shape[1]]
