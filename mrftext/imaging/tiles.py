"""Working on a page in overlapping tiles of a few fixed shapes, so that pages of any size compile only a few times."""

import itertools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

STEP = 16
"""Tiles begin and end at multiples of this many input pixels, so that a strided filter sees each as on the page."""
LARGEST = 1024
SIDES = (32, 64, 96, 128, 256, 512, 768, 960)
"""The sides of tiles below the largest. The last suits A4 and Letter at 300 dpi."""
OVERHEAD = 200**2
"""What one more tile costs, in pixels."""

Window = tuple[slice, slice]


class Tile(NamedTuple):
    """A `window` on a `page` of some shape, and the part that it answers for. It may pass the bottom and the right."""

    window: Window
    own: Window
    page: tuple[int, ...]

    @property
    def origin(self) -> np.ndarray:
        return np.array([span.start for span in self.window])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(span.stop - span.start for span in self.window)

    @property
    def extent(self) -> np.ndarray:
        """How many of its rows and columns lie on the page."""
        return np.minimum(self.shape, self.page - self.origin).astype(np.int32)

    def cut(self, grid: Any) -> np.ndarray:
        """This tile of a `(rows, columns, ...)` grid, which is mirrored where it ends."""
        part = np.asarray(grid)[self.window]
        if part.shape[:2] == self.shape:
            return part
        return np.pad(part, [(0, n) for n in self.shape - self.extent] + [(0, 0)] * (part.ndim - 2), "reflect")

    def kept(self, part: Any) -> np.ndarray:
        """The `own` part of a `(..., rows, columns)` result on this tile."""
        rows, columns = (slice(o.start - at, o.stop - at) for o, at in zip(self.own, self.origin, strict=True))
        return np.asarray(part)[..., rows, columns]


def whole(page: Sequence[int]) -> Tile:
    """The page as it is."""
    window = slice(0, page[0]), slice(0, page[1])
    return Tile(window, window, tuple(page))


def tiles(
    page: Sequence[int], margin: int, largest: int | None = LARGEST, *, step: int = STEP, slack: float = 0.0
) -> list[Tile]:
    """The cheapest cover of a page by tiles of one shape, whose own parts lie at least `margin` from any cut.

    Args:
        page: `(rows, columns)`.
        largest: the longest side, raised if the margins would leave too little of it. `None` gives one tile.
        step: origins and sides are multiples of it.
        slack: a share of the longer side that is added to the margin.
    """
    ends = [step * math.ceil(size / step) for size in page]

    def stride(side: int) -> int:
        return (side - 2 * math.ceil(margin + slack * side)) // step * step

    def count(end: int, side: int) -> float:
        return 1 if end <= side else math.ceil((end - side) / stride(side)) + 1 if stride(side) > 0 else math.inf

    def cost(shape: Sequence[int]) -> float:
        return math.prod(map(count, ends, shape, strict=True)) * (math.prod(shape) + OVERHEAD)

    shape: Sequence[int] = ends
    if largest is not None:
        top = next(side for side in itertools.count(largest // step * step, step) if 3 * stride(side) >= side > 0)
        sides = sorted({side // step * step for side in SIDES if step <= side < top} | {top})
        # Tiles are square, but for a strip of a page: every further shape is a further compilation.
        narrow = {side: step * math.ceil(side / 4 / step) for side in sides if side >= 256}
        strips = [(n, side) if ends[0] <= n else (side, n) for side, n in narrow.items() if min(ends) <= n]
        shape = min([(side, side) for side in sides] + strips, key=cost)
    down, across = (_spans(page[n], ends[n], shape[n], int(count(ends[n], shape[n])), step) for n in range(2))
    return [Tile((r[0], c[0]), (r[1], c[1]), tuple(page)) for r, c in itertools.product(down, across)]


def _spans(size: int, end: int, side: int, count: int, step: int) -> list[tuple[slice, slice]]:
    starts = [(end - side) // step * n // max(count - 1, 1) * step for n in range(count)]
    cuts = [0, *((a + side + b) // 2 for a, b in itertools.pairwise(starts)), size]
    return [(slice(start, start + side), slice(*cuts[n : n + 2])) for n, start in enumerate(starts)]


def stitch(cover: Sequence[Tile], function: Callable[[Tile], Any], workers: int = 1) -> Any:
    """The pages of `function(tile)`: an array whose last two axes are the tile's, or a pytree of those.

    After the first tile, which compiles what they all need, `workers` threads share the rest.
    """
    first = jax.tree.map(cover[0].kept, function(cover[0]))
    pages = jax.tree.map(lambda part: np.empty((*part.shape[:-2], *cover[0].page), part.dtype), first)

    def place(tile: Tile, parts: Any) -> None:
        for page, part in zip(jax.tree.leaves(pages), jax.tree.leaves(parts), strict=True):
            page[..., tile.own[0], tile.own[1]] = part

    def fill(tile: Tile) -> None:
        place(tile, jax.tree.map(tile.kept, function(tile)))

    place(cover[0], first)
    with ThreadPoolExecutor(workers) as pool:  # on an error, its `map` cancels the tiles that have not begun
        list(pool.map(fill, cover[1:]) if workers > 1 else map(fill, cover[1:]))
    return pages
