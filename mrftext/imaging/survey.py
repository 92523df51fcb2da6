"""Everything that the binarising networks read off a whole page. Training calls the same functions."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from scipy import ndimage

from .arrays import as_page
from .levels import Grey, is_negative
from .masks import Mask
from .whites import AnyArray

Bytes = NDArray[np.uint8]

WHITE = 200
"""The byte that stands for the page's lightest paper. Glints and ringing have room above it."""
NEUTRAL = 128
"""The byte that stands for the page's usual hue."""
CELLS = 128
"""The side of an overview."""

_CELL_PARTS = 4
"""A cell is seen in this many parts each way, so that a page looks the same at any resolution."""
_PAPER_STEP = 4
_STROKE_CELLS = 15
"""The paper is found at a quarter of the resolution, under any mark that is narrower than this there."""
_BLOT_CELLS = 121
_BLOT_LEVEL = 0.45
_DARKEST_PAPER = 0.3
"""A mark's depth is a share of its paper, but not of a darker one than this, where it would be mostly noise."""
_DARKEST_WHITE = 0.003
"""Eight bits in a sample of sixteen."""
_HOT_PIXELS = 3
_INK_QUANTILE = 0.995
_WHITE_QUANTILE = 0.99
_LEAST_CONTRAST = 0.1
"""Fainter marks than this may be noise."""
_MOST_CONTRAST = 0.99
"""A contrast of 1 is kept for 1-bit pages."""
_NEGATIVE_INK = 0.1
"""The grey that the lightest marks of a negative get."""
_LEAST_LIGHTER = 1.08
"""Marks that are less than this many times as light as their ground stand out by their hue, if at all."""
_HUE_LEAD = 4.0
"""A channel stands in for the grey if its strongest edges are this many times the grey's."""
_EDGE_QUANTILE = 0.999
_SAMPLED_ROWS = 200
_ROUGH_SIDE = 800


class Relief(NamedTuple):
    """The marks of a page against its paper; how far the ink lies below that; and whether the ink is light."""

    depth: NDArray
    contrast: float
    negative: bool


class Overview(NamedTuple):
    """A page of some `shape` in square cells of side `cell`.

    Attributes:
        planes: `(6, CELLS, CELLS)`: each cell's mean grey, two hues, darkest and lightest part, and whether it lies on
            the page.
    """

    planes: Bytes
    cell: int
    shape: tuple[int, int]

    def read(self, network: Callable[[Bytes], ArrayLike]) -> Grey:
        """What `network` says of each cell, blended over four mirror images of the page.

        A network sees the top and left edges best, since no padding lies there. So each image counts most near those.
        """
        rows, columns = (math.ceil(size / self.cell) for size in self.shape)
        weight = np.outer(*(1 - (np.arange(count) + 0.5) / count for count in (rows, columns)))
        blend = np.zeros((), np.float32)
        for axes in (), (1,), (2,), (1, 2):
            planes = self.planes.copy()
            planes[:, :rows, :columns] = np.flip(self.planes[:, :rows, :columns], axes)
            blend = blend + np.flip(weight * np.asarray(network(planes))[:, :rows, :columns], axes)
        return blend

    def enlarge(self, shares: ArrayLike) -> list[Bytes]:
        """Planes of values from 0 to 1 for each cell, as bytes on the page's grid."""
        rows, columns = (size / self.cell for size in self.shape)
        planes = np.rint(255 * np.asarray(shares)[:, : math.ceil(rows), : math.ceil(columns)]).astype(np.uint8)
        return [_enlarged(Image.fromarray(plane), self.cell, self.shape) for plane in planes]


def relief(page: ArrayLike, negative: bool | None = None) -> Relief:
    """The `depth` is one plane: how far each pixel lies below its paper, as a share of it."""
    page = as_page(page)
    negative = is_negative(page) if negative is None else negative
    upright = np.asarray(1 - page if negative else page, np.float32)
    half = Image.fromarray(upright).reduce(2)
    near = _paper(half)
    wide, inner = blots(near, _BLOT_CELLS)
    paper = Image.fromarray(np.where(inner, wide, near))
    depth = below(_enlarged(paper, _PAPER_STEP, page.shape), upright)
    return Relief(depth, min(_contrast(paper, half), 1), negative)


def survey(page: ArrayLike, colour: Grey | None = None, negative: bool | None = None) -> Relief:
    """The `depth` has four bytes a pixel: its grey, two hues, and its paper's grey. Exposure does not change them.

    The `contrast` is 1 only for a page of nothing but black and white, which is not taken for a negative.
    """
    page = as_page(page)
    if colour is not None and (channel := _channel_with_the_marks(page, colour)) is not None:
        page, colour = np.ascontiguousarray(colour[..., channel]), None
    if page.min() == page.max():
        page = np.ones_like(page)
    one_bit = _is_one_bit(page) and not negative
    top = 1.0 if one_bit else _lightest(page)
    grey = np.minimum(page, top)
    if negative is None:
        negative = not one_bit and _is_all_reversed(grey)
    gain = 1.0
    if negative:
        gain = -(1 - _NEGATIVE_INK) / top
        grey = 1 + gain * grey
    half = Image.fromarray(grey).reduce(2)
    paper = _paper(half)
    white = 1.0 if one_bit else max(float(np.quantile(paper, _WHITE_QUANTILE)), _DARKEST_WHITE)

    layers = np.full((*page.shape, 4), NEUTRAL, np.uint8)
    layers[..., 0] = _bytes(grey, WHITE / white)
    layers[..., 3] = _enlarged(Image.fromarray(_bytes(paper, WHITE / white)), _PAPER_STEP, page.shape)
    if colour is not None:
        scale = gain * WHITE / white
        layers[..., 1] = _hue(colour[..., 0] - page, scale)
        layers[..., 2] = _hue(colour[..., 2] - page, scale)
    contrast = min(_contrast(Image.fromarray(paper), half, white), _MOST_CONTRAST)
    return Relief(layers, 1.0 if one_bit else contrast, negative)


def overview(layers: Bytes, cell: int | None = None) -> Overview:
    """The layers of a `survey`, small enough for a network to see the whole page at once."""
    shape = layers.shape[0], layers.shape[1]
    cell = cell or max(math.ceil(max(shape) / CELLS), _CELL_PARTS)
    means = np.asarray(Image.fromarray(layers, "CMYK").reduce(cell))  # a mode of four channels with no alpha
    rows, columns = means.shape[:2]
    grey = Image.fromarray(np.pad(layers[..., 0], [(0, -size % cell) for size in shape], "edge"))
    reduced = grey.resize((_CELL_PARTS * columns, _CELL_PARTS * rows), Image.Resampling.BOX)
    parts = np.asarray(reduced).reshape(rows, _CELL_PARTS, columns, _CELL_PARTS)
    on_page = np.full((rows, columns), WHITE, np.uint8)
    planes = np.stack([*np.moveaxis(means[..., :3], -1, 0), parts.min(axis=(1, 3)), parts.max(axis=(1, 3)), on_page])
    return Overview(np.pad(planes, [(0, 0), *((0, CELLS - size) for size in on_page.shape)]), cell, shape)


def below(paper: AnyArray, grey: AnyArray, white: float = 1.0) -> Any:
    """How far `grey` lies below `paper`, as a share of it."""
    return (paper - grey) / paper.clip(min=_DARKEST_PAPER * white)


def blots(paper: Grey, window: int) -> tuple[Grey, Mask]:
    """The paper over a wider window, and where `paper` is really bold type. A dark surround reaches the border."""
    wide = ndimage.grey_closing(paper, window)
    labels, _ = ndimage.label(paper < _BLOT_LEVEL * wide)
    return wide, (labels > 0) & ~np.isin(labels, np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]]))


def _paper(half: Image.Image) -> Grey:
    """A morphological closing of the page, which is given at half its resolution."""
    margin = _STROKE_CELLS // 2 + 1
    padded = np.pad(np.asarray(half.reduce(2)), margin, mode="edge")
    return ndimage.grey_closing(padded, _STROKE_CELLS, mode="nearest")[margin:-margin, margin:-margin]


def _contrast(paper: Image.Image, half: Image.Image, white: float = 1.0) -> float:
    level = _enlarged(paper, _PAPER_STEP // 2, half.size[::-1])
    depth = below(level[::2, ::2], np.asarray(half)[::2, ::2], white)
    return max(float(np.quantile(depth, _INK_QUANTILE)), _LEAST_CONTRAST)


def _enlarged(coarse: Image.Image, step: int, shape: tuple[int, ...]) -> NDArray:
    rows, columns = shape
    return np.asarray(coarse.resize((columns, rows), Image.Resampling.BILINEAR, (0, 0, columns / step, rows / step)))


def _bytes(values: Grey, scale: float, offset: float = 0.0) -> Bytes:
    scaled = values * np.float32(scale)
    scaled += offset + 0.5
    return scaled.clip(0, 255, out=scaled).astype(np.uint8)


def _hue(excess: Grey, scale: float) -> Bytes:
    """A channel's `excess` over the grey, with the page's usual one at `NEUTRAL`."""
    usual = float(np.median(excess[::8, ::8]))
    return _bytes(excess, scale, NEUTRAL - scale * usual)


def _channel_with_the_marks(page: Grey, colour: Grey) -> int | None:
    """The colour channel to read in place of the grey, on a page whose marks have the grey of their ground."""
    rows = slice(None, None, math.ceil(len(page) / _SAMPLED_ROWS))
    planes = np.dstack([colour[rows], page[rows]])
    if planes.shape[1] < 3:
        return None
    *channels, grey = np.quantile(abs(planes[:, 2:] - planes[:, :-2]), _EDGE_QUANTILE, axis=(0, 1))
    return int(np.argmax(channels)) if max(channels) > max(_HUE_LEAD * grey, _LEAST_CONTRAST) else None


def _is_one_bit(page: Grey) -> bool:
    black = np.count_nonzero(page == 0)
    return bool(0 < black < page.size and black + np.count_nonzero(page == 1) == page.size)


def _lightest(page: Grey) -> float:
    """The lightest grey but for a few hot pixels, taken as the lightest of a few rows."""
    rows = np.sort(page.max(axis=1))
    return max(float(rows[max(-1 - _HOT_PIXELS, -len(rows))]), _DARKEST_WHITE)


def _is_all_reversed(page: Grey) -> bool:
    """Whether light marks stand above most of the page. Those on a dark band only come up to the paper around it."""
    if not is_negative(page):
        return False
    step = math.ceil(max(page.shape) / _ROUGH_SIDE)
    rough = page[::step, ::step]
    ground = ndimage.uniform_filter(rough, 2 * _STROKE_CELLS + 1)
    marks = rough - ground >= np.quantile(rough - ground, _INK_QUANTILE)
    level, beneath = np.median(rough[marks]), np.median(ground[marks])
    above_most = level - np.quantile(ground, 0.75) > (level - beneath) / 3
    return bool(above_most and level > _LEAST_LIGHTER * beneath)
