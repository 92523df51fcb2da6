"""Stencils: which sites of a grid form a clique."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp

from .errors import DeclarationError
from .stages import apart

Offset = tuple[int, int]


def back(step: Offset) -> Offset:
    return -step[0], -step[1]


@dataclass(frozen=True, init=False)
class Stencil:
    """One or more clique shapes, each a list of `(row, column)` offsets.

    Every shape is laid on the grid at every position where it fits whole.

    Args:
        shapes: the clique shapes.
        layout: the array shape in which a clique's values reach its function. By default a vector, in
            the order of the offsets.
    """

    shapes: tuple[tuple[Offset, ...], ...]
    layout: tuple[int, ...]

    def __init__(self, *shapes: Sequence[Offset], layout: tuple[int, ...] = (-1,)) -> None:
        try:
            parsed = tuple(tuple((operator.index(r), operator.index(c)) for r, c in shape) for shape in shapes)
        except TypeError, ValueError:
            parsed = ()
        if not parsed or not all(parsed):
            raise DeclarationError(
                "Each argument of Stencil is one clique shape, a list of whole (row, column) offsets, "
                f"as in Stencil([(0, 0), (0, 1)], [(0, 0), (1, 0)]); got {shapes}."
            )
        for shape in parsed:
            if len(set(shape)) < len(shape):
                raise DeclarationError(f"The clique shape {list(shape)} repeats an offset: list each once.")
            if layout != (-1,) and math.prod(layout) != len(shape):
                raise DeclarationError(f"The {len(shape)} offsets {list(shape)} do not fill the layout {layout}.")
        self.__dict__.update(shapes=parsed, layout=tuple(layout))


SITE = Stencil([(0, 0)], layout=())
"""Each pixel alone; the clique's function gets scalars."""
RIGHT = Stencil([(0, 0), (0, 1)])
"""A pixel, `x[0]`, and the one to its right, `x[1]`."""
DOWN = Stencil([(0, 0), (1, 0)])
"""A pixel, `x[0]`, and the one below it, `x[1]`."""
NEIGHBOURS_4 = Stencil(*RIGHT.shapes, *DOWN.shapes)
"""Each pair of adjacent pixels, once. The shapes are right, then down."""
NEIGHBOURS_8 = Stencil(*NEIGHBOURS_4.shapes, [(0, 0), (1, 1)], [(0, 0), (1, -1)])
"""`NEIGHBOURS_4`, then the diagonal pairs: down-right and down-left."""


def patch(size: int) -> Stencil:
    """Every `size` × `size` square of the grid; the clique's function gets square arrays."""
    if not hasattr(size, "__index__") or size < 1:
        raise DeclarationError(f"A patch's size is a whole number, 1 or more; got {size!r}.")
    return Stencil([(r, c) for r in range(size) for c in range(size)], layout=(size, size))


@dataclass(frozen=True)
class Placement:
    """All the positions of one clique shape on one grid.

    Attributes:
        offsets: the shape's offsets, moved so that the smallest row and the smallest column are 0.
        count: how many cliques fit, down and across.
    """

    offsets: tuple[Offset, ...]
    count: tuple[int, int]

    @classmethod
    def of(cls, shape: Sequence[Offset], grid: tuple[int, int]) -> Placement:
        rows, columns = zip(*shape, strict=True)
        offsets = tuple((r - min(rows), c - min(columns)) for r, c in shape)
        return cls(offsets, (grid[0] - max(rows) + min(rows), grid[1] - max(columns) + min(columns)))

    def read(self, grid: jax.Array, offset: Offset) -> jax.Array:
        """Each clique's value at `offset`: `(rows, columns, *channels)` to `(*count, *channels)`."""
        return grid[offset[0] : offset[0] + self.count[0], offset[1] : offset[1] + self.count[1]]

    def spread(self, each: jax.Array, offset: Offset, grid: tuple[int, ...], *, cheap: bool = False) -> jax.Array:
        """The reverse of `read`: one value per clique, laid on a grid of zeros at `offset`.

        Whatever is fused into a pad runs one number at a time, so `each` is computed first unless it is `cheap`.
        """
        margins = [(start, size - start - n) for start, size, n in zip(offset, grid, self.count, strict=True)]

        def pad(each: jax.Array) -> jax.Array:
            return jnp.pad(jnp.broadcast_to(each, self.count), margins)

        return pad(each) if cheap or not jnp.ndim(each) or self.count == grid else apart(pad, each)
