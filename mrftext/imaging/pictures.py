"""Pictures to look at, as RGB arrays."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

PANEL_INCHES = 7.0


def side_by_side(panels: Mapping[str, ArrayLike], columns: int = 2) -> np.ndarray:
    """Titled grey images in a grid, all drawn at one size: `(rows, columns, 3)` uint8."""
    height, width = np.shape(next(iter(panels.values())))
    rows, scale = math.ceil(len(panels) / columns), PANEL_INCHES / max(height, width)
    figure = Figure((columns * max(scale * width, 3), rows * (scale * height + 0.4)), dpi=110, layout="constrained")
    for n, (title, image) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, n)
        axes.imshow(image, cmap="gray", vmin=0, vmax=1)
        axes.set_title(title, parse_math=False)
        axes.set(xticks=[], yticks=[])
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
