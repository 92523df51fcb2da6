"""Pictures to look at, as RGB arrays."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

PANEL_INCHES = 7.0
DPI = 110


class Heat(NamedTuple):
    """A panel that is drawn in colour, with a colour bar from 0 to `top`; by default, to its largest value."""

    values: ArrayLike
    top: float | None = None


def side_by_side(panels: Mapping[str, ArrayLike | Heat], columns: int = 2, inches: float = PANEL_INCHES) -> np.ndarray:
    """Titled grey images and heat maps in a grid, all drawn at one size: `(rows, columns, 3)` uint8."""
    first = next(iter(panels.values()))
    height, width = np.shape(first.values if isinstance(first, Heat) else first)
    rows, scale = math.ceil(len(panels) / columns), inches / max(height, width)
    bar = any(isinstance(panel, Heat) for panel in panels.values())
    size = columns * (max(scale * width, 3) + bar), rows * (max(scale * height, 1) + 0.4)
    figure = Figure(size, dpi=DPI, layout="constrained")
    for n, (title, panel) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, n)
        if isinstance(panel, Heat):
            shown = axes.imshow(panel.values, cmap="magma", vmin=0, vmax=panel.top)
            figure.colorbar(shown, cax=axes.inset_axes((1.02, 0, 0.03, 1)))
        else:
            axes.imshow(panel, cmap="gray", vmin=0, vmax=1)
        axes.set_title(title, parse_math=False)
        axes.set(xticks=[], yticks=[])
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def heat_map(title: str, panel: Heat) -> np.ndarray:
    """One heat map with its colour bar, at about its own resolution, within 770 to 4,400 pixels a side."""
    return side_by_side({title: panel}, 1, float(np.clip(max(np.shape(panel.values)) / DPI, PANEL_INCHES, 40)))


def uncertainty_picture(estimate: ArrayLike, uncertainty: ArrayLike, truth: ArrayLike | None = None) -> np.ndarray:
    """The estimate beside its uncertainty and, given the truth, its absolute error on the same colour scale."""
    maps = {"uncertainty": uncertainty} | ({} if truth is None else {"error": np.abs(np.subtract(estimate, truth))})
    top = max(float(np.quantile(np.asarray(values), 0.999)) for values in maps.values())
    return side_by_side({"estimate": estimate, **{name: Heat(v, top) for name, v in maps.items()}}, len(maps) + 1)
