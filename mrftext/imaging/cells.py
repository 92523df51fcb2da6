"""Going between a grid and square cells of it. The last cells of a row or column may be smaller."""

import numpy as np
from numpy.typing import NDArray


def pooled(counts: NDArray, side: int) -> NDArray[np.uint16]:
    """The sum in each cell, which must be under 65,536."""
    for _ in range(2):
        sums = counts[::side].astype(np.uint16)
        for offset in range(1, side):
            part = counts[offset::side]
            sums[: len(part)] += part
        counts = sums.T
    return counts


def spread(cells: NDArray, side: int, shape: tuple[int, ...]) -> NDArray:
    """Each cell's value at all of its places, on a grid of that `shape`."""
    return cells.repeat(side, axis=1).repeat(side, axis=0)[: shape[0], : shape[1]]
