"""The resolution at which a page is read: that of its finest content."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from pikepdf import Rectangle

from ...page import POINTS_PER_INCH
from .images import PlacedImage

# The usual resolution for OCR. It serves vector content, and is the most that a logo or a signature can ask for.
_TYPE_DPI = 300
# The finest in common use for text. Figures and scattered pieces of a scan ask for no more.
_FIGURE_DPI = 600
# Shares of the page, or of its largest layer, from which a layer is a scan and a figure. A smaller one is a logo.
_SCAN_SHARE = 1 / 2
_FIGURE_SHARE = 1 / 8
# Less of a page than this is no scan, even if the rest is blank.
_LEAST_SCAN_SHARE = 1 / 50
# So many images of one resolution are a picture cut into strips, words or letters.
_MANY_PIECES = 16
# Rounded coordinates make the pieces of one layer differ by up to this in resolution.
_SAME_LAYER = 1.02
# A scan is not resampled for content that is less than this much finer.
_WORTH_RESAMPLING = 1.05
# A2 at 300 dpi. A scan that would be larger is mostly a photograph placed at one pixel a point, which is fine enough.
_MOST_PIXELS_FOR_TYPE = 35e6


@dataclass
class Layer:
    """The images of a page that share a resolution, largest first.

    Attributes:
        area: What they cover, in square points.
    """

    images: list[PlacedImage] = field(default_factory=list)
    area: float = 0.0

    @property
    def dpi(self) -> NDArray:
        """Along the page's x and y."""
        return _dpi(self.images)


def layers_of(images: list[PlacedImage], box: Rectangle) -> list[Layer]:
    """The layers that show within the page's box, largest first. Images stretched into flat fills form none."""
    by_dpi: list[tuple[NDArray, Layer]] = []
    for area, image in sorted(((_area(image, box), image) for image in images), key=lambda pair: -pair[0]):
        if area == 0 or min(image.size) < 1:
            continue
        dpi = _dpi([image])
        layer = next((layer for first, layer in by_dpi if np.maximum(dpi / first, first / dpi).max() < _SAME_LAYER), None)
        if layer is None:
            layer = Layer()
            by_dpi.append((dpi, layer))
        layer.images.append(image)
        layer.area += area
    layers = [layer for _, layer in by_dpi if len(layer.images) >= _MANY_PIECES or min(layer.images[0].size) > 1]
    return sorted(layers, key=lambda layer: -layer.area)


def page_dpi(layers: list[Layer], box: Rectangle, *, vectors: bool) -> NDArray:
    """The resolution along the page's x and y.

    Args:
        layers: From `layers_of`.
        box: The page, in points.
        vectors: Whether any text, path, annotation or form field can be seen.
    """
    if not layers:
        return np.full(2, float(_TYPE_DPI))
    page_area = box.width * box.height
    reference = page_area if vectors else np.clip(layers[0].area, _LEAST_SCAN_SHARE * page_area, page_area)
    scans = [layer for layer in layers if layer.area >= _SCAN_SHARE * reference]
    type_dpi = _TYPE_DPI
    if scans and page_area * (_TYPE_DPI / POINTS_PER_INCH) ** 2 > _MOST_PIXELS_FOR_TYPE:
        type_dpi = POINTS_PER_INCH

    wanted = [layer.dpi for layer in scans]
    if vectors:
        wanted.append(np.full(2, type_dpi))
    for layer in layers[len(scans) :]:
        detailed = layer.area >= _FIGURE_SHARE * reference or _may_be_text(layer)
        dpi = np.minimum(layer.dpi, _FIGURE_DPI if detailed else type_dpi)
        wanted.append(dpi if scans else np.full(2, dpi.max()))  # A stretched figure leaves the pixels square.

    finest = np.max(wanted, axis=0)
    return next((dpi for dpi in wanted if (finest < _WORTH_RESAMPLING * dpi).all()), finest).astype(float)


def _may_be_text(layer: Layer) -> bool:
    """A layered scan keeps its text in 1-bit images or in many small ones, however little of the page they cover."""
    return layer.images[0].bits == 1 or len(layer.images) >= _MANY_PIECES


def _area(image: PlacedImage, box: Rectangle) -> float:
    matrix = image.matrix
    bounds = matrix.transform(Rectangle(0, 0, 1, 1))
    width = max(min(bounds.urx, box.urx) - max(bounds.llx, box.llx), 0)
    height = max(min(bounds.ury, box.ury) - max(bounds.lly, box.lly), 0)
    return min(width * height, abs(matrix.a * matrix.d - matrix.b * matrix.c))


def _dpi(images: list[PlacedImage]) -> NDArray:
    """Pixels over length, both summed, so that the rounding of each piece's size cancels."""
    pixels = np.zeros(2)
    points = np.zeros(2)
    for image in images:
        matrix = image.matrix
        axes = [1, 0] if abs(matrix.b) > abs(matrix.a) else [0, 1]  # on its side, or not
        pixels[axes] += image.size
        points[axes] += math.hypot(matrix.a, matrix.b), math.hypot(matrix.c, matrix.d)
    return POINTS_PER_INCH * pixels / points
