"""Overlapping windows of one shape on a grid, so that a loop can work on a part that fits in the cache."""

import functools
import math
from collections.abc import Collection
from dataclasses import dataclass

import jax
import jax.numpy as jnp

from ..energy.stages import apart
from ..energy.stencils import Offset

SIDES = (64, 120)
"""About what a window owns. It is wide, since memory is quickest along rows."""
HALO = 4
"""In units of the rim."""
FITS = 2**14
"""A grid of this many sites is one window."""

Pair = tuple[int, ...]


@dataclass(frozen=True)
class Windows:
    """`counts` blocks of shape `pitch`, numbered row by row, cover a grid. A window is a block and its `halo`.

    The halo's outer part, as thick as the longest step between neighbours, is the `rim`. The grids that are read and
    written have been padded, so that every window is whole.
    """

    shape: Pair
    counts: Pair
    pitch: Pair
    halo: Pair
    rim: Pair

    @classmethod
    def of(cls, shape: Pair, steps: Collection[Offset]) -> Windows:
        def along(size: int, rim: int, side: int) -> Pair:
            count = max(round(size / max(side, 4 * HALO * rim)), 1) if math.prod(shape) > FITS else 1
            return count, math.ceil(size / count), rim * (HALO if count > 1 else 1), rim

        return cls(shape, *zip(*map(along, shape, reach(steps), SIDES, strict=True), strict=True))

    def __len__(self) -> int:
        return math.prod(self.counts)

    def pad(self, grid: jax.Array) -> jax.Array:
        axes = zip(self.shape, self.counts, self.pitch, self.halo, strict=True)
        return jnp.pad(grid, [(halo, halo + count * pitch - size) for size, count, pitch, halo in axes])

    def crop(self, padded: jax.Array) -> jax.Array:
        return padded[self.halo[0] :, self.halo[1] :][: self.shape[0], : self.shape[1]]

    def read(self, padded: jax.Array, number: jax.Array) -> jax.Array:
        sides = [pitch + 2 * halo for pitch, halo in zip(self.pitch, self.halo, strict=True)]
        cut = functools.partial(jax.lax.dynamic_slice, slice_sizes=sides, allow_negative_indices=False)
        return apart(cut, padded, self._corner(number, (0, 0)))

    def write(self, padded: jax.Array, window: jax.Array, number: jax.Array) -> jax.Array:
        """Put back all but the rim. So a later window finds its own rim brought up to date."""
        within, corner = trimmed(window, self.rim), self._corner(number, self.rim)
        return jax.lax.dynamic_update_slice(padded, within, corner, allow_negative_indices=False)

    def beside(self, chosen: jax.Array) -> jax.Array:
        """The windows that overlap a `chosen` one."""
        return jax.lax.reduce_window(chosen.reshape(self.counts), False, jax.lax.max, (3, 3), (1, 1), "same").ravel()

    def _corner(self, number: jax.Array, inset: Pair) -> list[jax.Array]:
        across = jnp.full_like(number, self.counts[1])
        indices = jax.lax.div(number, across), jax.lax.rem(number, across)
        return [index * pitch + extra for index, pitch, extra in zip(indices, self.pitch, inset, strict=True)]


def reach(steps: Collection[Offset]) -> Pair:
    """The longest step along each axis."""
    return tuple(max((abs(step[axis]) for step in steps), default=0) for axis in range(2))


def trimmed(grid: jax.Array, margin: Pair, step: Offset = (0, 0)) -> jax.Array:
    """`grid[i + step]` for every site `i` that is not in the `margin`."""
    return grid[tuple(slice(m + d, size - m + d) for m, d, size in zip(margin, step, grid.shape, strict=True))]
