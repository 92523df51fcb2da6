"""The grey levels of a page's ink and paper.

Taking the brightest pixels for paper, or the darkest for ink, would select the noise as well. Here a pixel
is chosen by its neighbours alone, and then its own value is used, which white noise leaves unbiased.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from .arrays import as_grey

Grey = NDArray[np.float32]

_MAD_TO_SIGMA = 1.4826
_FAINTEST_INK = 0.02
_NEGATIVE_SKEW = 0.5


def levels(image: ArrayLike) -> tuple[float, float]:
    """The levels `(ink, paper)` of a page, on the scale of `as_grey`.

    Ink is the level in the cores of the heaviest strokes: where blur is wider than every stroke, the true
    ink is darker still. On a shaded page both are typical values. Light text on a dark ground gives
    `ink > paper`. The two always differ: a blank page gets black ink, or white if it is nearly black itself.
    """
    page = as_grey(image)
    depth, ground = ink_depth(page)
    paper = float(np.median(ground))
    strokes = find_strokes(depth)
    if not strokes.any():
        return (0.0 if paper > 0.25 else 1.0), paper
    around = _neighbour_mean(depth, ndimage.generate_binary_structure(2, 1))[strokes]
    cores = around >= np.quantile(around, 0.9)
    ink = float(np.median(page[strokes][cores]))
    if page[strokes][0] > ground[strokes][0]:
        return max(ink, paper + _FAINTEST_INK), paper
    return min(ink, paper - _FAINTEST_INK), paper


def shading(image: ArrayLike, *, window: int | None = None) -> Grey:
    """The paper's local level: a smooth float32 map of the page's shape.

    Args:
        image: A page, as `as_grey` takes it, of either polarity.
        window: Marks narrower than this many pixels are ink, and wider ones are shade. The default is a
            fortieth of the page's side, and at least 25.
    """
    return ink_depth(as_grey(image), window)[1]


def ink_depth(page: Grey, window: int | None = None) -> tuple[Grey, Grey]:
    """How far each pixel lies from the paper towards the ink, and the paper's level: two maps."""
    window = _window(page) if window is None else window
    if window < 3:
        raise ValueError(f"window must be at least 3 pixels, not {window}")
    step = max(1, window // 16)
    sign = -1 if is_negative(page, window) else 1
    dark_on_light = sign * page
    ground, closed = _bright_ground(dark_on_light, window // step | 1, step)
    # The smooth ground overshoots into a black border or a hard shadow, which the closing does not.
    depth = _enlarge(np.minimum(ground, closed), step, page.shape) - dark_on_light
    return depth, sign * _enlarge(ground, step, page.shape)


def find_strokes(depth: Grey) -> NDArray[np.bool_]:
    """The pixels of an `ink_depth` map that stand clear of the noise, and are half as deep as the deepest."""
    smooth = ndimage.uniform_filter(depth, 3)
    # Only noise lies on the far side of the paper from the ink.
    beyond = smooth[smooth <= 0]
    noise = -_MAD_TO_SIGMA * float(np.median(beyond)) if beyond.size else 0.0
    clear = smooth > max(7 * noise, _FAINTEST_INK / 2)
    if not clear.any():
        return clear
    return clear & (depth > np.quantile(depth[clear], 0.95) / 2)


def _window(page: Grey) -> int:
    return max(25, round(page.size**0.5 / 40))


def is_negative(page: Grey, window: int | None = None) -> bool:
    """Whether the marks are plainly lighter than the ground: ink is the long tail of the fine detail."""
    window = window or _window(page)
    step = max(1, window // 16)
    page, window = page[::step, ::step], window // step
    detail = page - ndimage.uniform_filter(page, window)
    power = np.mean(detail * detail, dtype=float)
    skew = _NEGATIVE_SKEW + 3 * (6 / page.size) ** 0.5  # The second term is what chance gives a small image.
    return bool(power > 1e-10 and np.mean(detail * detail * detail, dtype=float) > skew * power**1.5)


def _bright_ground(page: Grey, size: int, step: int) -> tuple[Grey, Grey]:
    """The paper under dark marks, and a closing, at every `step`-th pixel with windows of `size` of those."""
    samples = np.s_[::step, ::step]
    around = _neighbour_mean(page, np.ones((3, 3), bool))[samples]
    # A closing removes the marks and follows slopes, but rides on the noise's peaks and sags in dense text.
    closed = ndimage.grey_closing(np.pad(around, size, mode="edge"), size)
    inner = np.s_[size:-size, size:-size]
    envelope = _smooth(closed, size // 2 | 1)[inner]
    # It is corrected by the pixels in the clearest surroundings: about a quarter of those in each window.
    gap = envelope - around
    weight = np.ones_like(gap)
    for _ in range(2):
        weight = np.where(gap <= _local_mean(gap, weight, size) + 1e-5, weight, np.float32(1e-4))
    return envelope + _local_mean(page[samples] - envelope, weight, size), closed[inner]


def _neighbour_mean(image: Grey, footprint: NDArray[np.bool_]) -> Grey:
    """The mean over a 3×3 footprint with its centre left out."""
    weights = footprint.astype(np.float32)
    weights[1, 1] = 0
    return ndimage.correlate(image, weights / weights.sum(), mode="mirror")


def _smooth(image: Grey, size: int) -> Grey:
    return ndimage.uniform_filter(ndimage.uniform_filter(image, size), size)


def _local_mean(values: Grey, weight: Grey, size: int) -> Grey:
    return _smooth(values * weight, size) / _smooth(weight, size)


def _enlarge(samples: Grey, step: int, shape: tuple[int, ...]) -> Grey:
    """Interpolate bilinearly between samples that lie `step` pixels apart."""
    if step == 1:
        return samples
    for axis in (1, 0):
        index, remainder = np.divmod(np.arange(shape[axis]), step)
        share = np.expand_dims((remainder / step).astype(np.float32), 1 - axis)
        before = samples.take(index, axis)
        samples = before + share * (samples.take(index + 1, axis, mode="clip") - before)
    return samples
