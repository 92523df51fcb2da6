"""Dividing a model's inputs and keywords among tiles."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from ..imaging.tiles import Tile, tiles, whole
from ..imaging.views import burst_tiles, view
from .loader import Model


def check_tile(largest: Any) -> None:
    if largest is not None and (isinstance(largest, bool) or not isinstance(largest, int | np.integer) or largest < 1):
        raise ValueError(f"tile must be a side in pixels, such as 512, or None for no tiling; got {largest!r}.")


def cover(model: Model, inputs: tuple[Any, ...], largest: int | None) -> list[Tile]:
    """The tiles of the result. A model without a margin gets the page as it is."""
    if model.job == "superres":
        frames, camera = inputs
        if model.margin is None:
            return [whole(camera.grid(frames))]
        return burst_tiles(frames, camera, model.margin, largest)
    return [whole(inputs[0].shape)] if model.margin is None else tiles(inputs[0].shape, model.margin, largest)


def part(
    model: Model, inputs: tuple[Any, ...], keywords: Mapping[str, Any], tile: Tile
) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
    """The inputs and keywords for one tile. An array is cut if it lies on the grid of the result or of the frames."""
    if model.margin is None:
        return inputs, keywords
    seen = view(tile, inputs[1]) if model.job == "superres" else None

    def cut(value: Any) -> Any:
        shape = value.shape if isinstance(value, np.ndarray | jax.Array) else ()
        if seen and shape[:3] == inputs[0].shape:
            return seen.cut(value)
        if shape[:2] == tile.page:
            return tile.cut(value)
        return seen.cut(np.asarray(value)[None])[0] if seen and shape[:2] == inputs[0].shape[1:] else value

    own = (seen.cut(inputs[0]), seen.camera) if seen else (tile.cut(inputs[0]),)
    return own, {name: cut(value) for name, value in keywords.items()}
