"""Working on a page in overlapping tiles of a few fixed sizes, so that pages of any size compile only a few times."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

SIDES = (256, 512)

Window = tuple[slice, slice]


def windows(shape: Sequence[int], margin: int | None) -> list[tuple[Window, Window]]:
    """Each tile, and the part of the page that it answers for, at least `margin` from any cut. `None` is one tile."""
    axes = [_spans(size, margin) for size in shape]
    return [((rows[0], columns[0]), (rows[1], columns[1])) for rows, columns in itertools.product(*axes)]


def _spans(size: int, margin: int | None) -> list[tuple[slice, slice]]:
    sides = [] if margin is None else [side for side in SIDES if 4 * margin <= side <= size]
    if margin is None or not sides:
        return [(slice(0, size), slice(0, size))]
    counts = {side: math.ceil((size - 2 * margin) / (side - 2 * margin)) for side in sides}
    side = sides[-1] if size > 2 * sides[-1] else min(sides, key=lambda side: side * counts[side])
    starts = np.linspace(0, size - side, counts[side]).round().astype(int).tolist()
    cuts = [0, *((a + side + b) // 2 for a, b in itertools.pairwise(starts)), size]
    return [(slice(start, start + side), slice(*cuts[n : n + 2])) for n, start in enumerate(starts)]


def stitch(shape: Sequence[int], margin: int | None, function: Callable[[Window], Any]) -> Any:
    """The pages of `function(tile)`: an array whose last two axes are the tile's, or a pytree of those."""
    pages = None
    for tile, own in windows(shape, margin):
        parts = jax.device_get(function(tile))
        if pages is None:
            pages = jax.tree.map(lambda part: np.empty((*part.shape[:-2], *shape), part.dtype), parts)
        rows, columns = (slice(o.start - t.start, o.stop - t.start) for o, t in zip(own, tile, strict=True))
        for page, part in zip(jax.tree.leaves(pages), jax.tree.leaves(parts), strict=True):
            page[..., own[0], own[1]] = part[..., rows, columns]
    return pages
