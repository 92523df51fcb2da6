"""Pictures to look at, as RGB arrays."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from .arrays import scaled_numbers
from .comparing import errors
from .missing import split_missing
from .whites import burst_on_one_white

PANEL_INCHES = 7.0
DPI = 110
MISSING = "deepskyblue"
"""The colour of masked pixels. Neither the greys nor a heat map has it."""
_GREYS = colormaps["gray"].with_extremes(bad=MISSING)
_HEAT = colormaps["magma"].with_extremes(bad=MISSING)


class Heat(NamedTuple):
    """A panel that is drawn in colour, with a colour bar from 0 to `top`; by default, to its largest value."""

    values: ArrayLike
    top: float | None = None


def side_by_side(panels: Mapping[str, ArrayLike | Heat], columns: int = 2, inches: float = PANEL_INCHES) -> np.ndarray:
    """Titled grey images and heat maps in a grid, all drawn at one size: `(rows, columns, 3)` uint8.

    The images share one white, and a heat map keeps its values. Masked entries of a `numpy.ma` array are blue.
    """
    images = _on_one_white({title: panel for title, panel in panels.items() if not isinstance(panel, Heat)})
    first = next(iter(panels.values()))
    height, width = np.shape(first.values if isinstance(first, Heat) else first)[:2]
    rows, scale = math.ceil(len(panels) / columns), inches / max(height, width)
    bar = any(isinstance(panel, Heat) for panel in panels.values())
    size = columns * (max(scale * width, 3) + bar), rows * (max(scale * height, 1) + 0.4)
    figure = Figure(size, dpi=DPI, layout="constrained")
    for n, (title, panel) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, n)
        if isinstance(panel, Heat):
            shown = axes.imshow(panel.values, cmap=_HEAT, vmin=0, vmax=panel.top)
            figure.colorbar(shown, cax=axes.inset_axes((1.02, 0, 0.03, 1)))
        else:
            axes.imshow(images[title], cmap=_GREYS, vmin=0, vmax=1)
        axes.set_title(title, parse_math=False)
        axes.set(xticks=[], yticks=[])
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def _on_one_white(images: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    given = {title: split_missing(image) for title, image in images.items()}
    scaled = burst_on_one_white([scaled_numbers(image.values) for image in given.values()])
    return {title: _masked(image.pixels, given[title].known) for title, image in zip(given, scaled, strict=True)}


def _masked(values: np.ndarray, known: np.ndarray | None) -> np.ndarray:
    return values if known is None else np.ma.array(values, mask=~known)


def heat_map(title: str, panel: Heat) -> np.ndarray:
    """One heat map with its colour bar, at about its own resolution, within 770 to 4,400 pixels a side."""
    return side_by_side({title: panel}, 1, float(np.clip(max(np.shape(panel.values)) / DPI, PANEL_INCHES, 40)))


def uncertainty_picture(estimate: ArrayLike, uncertainty: ArrayLike, truth: ArrayLike | None = None) -> np.ndarray:
    """The estimate beside its uncertainty and, given the truth, its absolute error on the same colour scale."""
    found = errors(estimate, uncertainty, estimate if truth is None else truth)
    maps = {"uncertainty": _masked(found.std, split_missing(uncertainty).known)}
    if truth is not None:
        maps["error"] = _masked(found.error, found.known)
    top = max(float(np.quantile(np.ma.compressed(values), 0.999)) for values in maps.values())
    shown = _masked(found.result, split_missing(estimate).known)
    return side_by_side({"estimate": shown, **{name: Heat(v, top) for name, v in maps.items()}}, len(maps) + 1)
