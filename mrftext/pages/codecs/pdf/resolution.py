"""The resolution at which a page is read: that of its finest content."""

import math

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
# Rounded coordinates put a piece's size this far from what its layer's resolution implies: a share, and pixels.
_ROUNDING_SHARE = 0.02
_ROUNDING_PIXELS = 0.5
# A scan is not resampled for content that is less than this much finer.
_WORTH_RESAMPLING = 1.05
# A2 at 300 dpi. A larger scan, often a photograph placed at one pixel a point, is not enlarged for a caption.
_MOST_PIXELS_FOR_TYPE = 35e6


class Layer:
    """The images of a page that share a resolution.

    Attributes:
        images: Largest first.
        area: What they cover, in square points.
    """

    def __init__(self, largest: PlacedImage, area: float) -> None:
        self.images = [largest]
        self.area = area
        self._pixels, self._points = _sides(largest)

    @property
    def dpi(self) -> NDArray:
        """Along the page's x and y. Pixels and lengths are each summed, so that the pieces' rounding cancels."""
        return POINTS_PER_INCH * self._pixels / self._points

    def suits(self, image: PlacedImage) -> bool:
        pixels, points = _sides(image)
        implied = points * self._pixels / self._points
        return bool((np.abs(implied - pixels) <= np.maximum(_ROUNDING_SHARE * pixels, _ROUNDING_PIXELS)).all())

    def add(self, image: PlacedImage, area: float) -> None:
        if image.matrix == self.images[-1].matrix:  # A mask covers no more than its image.
            return
        pixels, points = _sides(image)
        self._pixels += pixels
        self._points += points
        self.images.append(image)
        self.area += area


def layers_of(images: list[PlacedImage], box: Rectangle) -> list[Layer]:
    """The layers that show within the page's box, largest first. Images stretched into flat fills form none."""
    layers: list[Layer] = []
    for image in sorted(images, key=lambda image: -_area(image, box)):
        area = _area(image, box)
        if area == 0 or min(image.size) < 1:
            continue
        if layer := next((layer for layer in layers if layer.suits(image)), None):
            layer.add(image, area)
        else:
            layers.append(Layer(image, area))
    return sorted((layer for layer in layers if not _is_fill(layer, box)), key=lambda layer: -layer.area)


def _is_fill(layer: Layer, box: Rectangle) -> bool:
    """An image one pixel thick draws a rule or a background, unless the page itself is that thin."""
    is_page = layer.area >= _SCAN_SHARE * box.width * box.height and layer.dpi.min() >= POINTS_PER_INCH
    return len(layer.images) < _MANY_PIECES and min(layer.images[0].size) <= 1 and not is_page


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
    oversized = page_area * (_TYPE_DPI / POINTS_PER_INCH) ** 2 > _MOST_PIXELS_FOR_TYPE
    legible = any(_WORTH_RESAMPLING * layer.dpi.min() > POINTS_PER_INCH for layer in scans)
    type_dpi = POINTS_PER_INCH if oversized and legible else _TYPE_DPI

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
    if len(layer.images) >= _MANY_PIECES:
        return True
    return layer.images[0].bits == 1 and layer.dpi.max() < _WORTH_RESAMPLING * _FIGURE_DPI


def _area(image: PlacedImage, box: Rectangle) -> float:
    matrix = image.matrix
    bounds = matrix.transform(Rectangle(0, 0, 1, 1))
    width = max(min(bounds.urx, box.urx) - max(bounds.llx, box.llx), 0)
    height = max(min(bounds.ury, box.ury) - max(bounds.lly, box.lly), 0)
    return min(width * height, abs(matrix.a * matrix.d - matrix.b * matrix.c))


def _sides(image: PlacedImage) -> tuple[NDArray, NDArray]:
    """The image's sides along the page's x and y: in pixels, and in points."""
    matrix = image.matrix
    pixels = np.array(image.size, float)
    points = np.array([math.hypot(matrix.a, matrix.b), math.hypot(matrix.c, matrix.d)])
    on_its_side = abs(matrix.b) > abs(matrix.a)
    return (pixels[::-1], points[::-1]) if on_its_side else (pixels, points)
