"""Scores of a result against its truth: for grey images, and DIBCO's for ink masks.

Grey images are anything that `as_grey` takes, and the two share one white. Masks are `(rows, columns)`, with ink
`True`, 1, 255 or a spin of +1. `rmse`, `psnr` and `f_measure` leave out the masked entries of a `numpy.ma` array.
The other scores look at each pixel's neighbours, and refuse them.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage
from skimage.metrics import structural_similarity
from skimage.morphology import thin

from .comparing import Pair, grey_pair
from .masks import Mask, as_mask, is_spins
from .missing import require_all, split_missing, where_known
from .whites import Scaled

_SSIM_WINDOW = 7
_NIBLACK_WINDOW, _NIBLACK_K = 15, 0.2
_NIBLACK_WINDOWS = (7, 11, 15, 21, 31)
_K_STEP, _K_LEAST, _K_COUNT = 0.05, -1.0, 61
_BLOCK = 8


def score(result: ArrayLike | Scaled, truth: ArrayLike | Scaled) -> dict[str, float]:
    """Score two grey images with dark ink: `rmse`, `rmseb`, `psnr` and `ssim`.

    If neither has more than two grey levels there are also `fm`, `pseudo_fm` and `drd`. If any pixels are masked,
    there are only `rmse`, `psnr` and `fm`, of the rest.
    """
    pair = grey_pair(result, truth)
    for image in (result, truth):
        _refuse_light_ink(image)
    whole = pair.known is None
    if whole:
        scores = {"rmse": _rmse(pair), "rmseb": _rmseb(pair), "psnr": _psnr(pair), "ssim": _ssim(pair)}
    else:
        scores = {"rmse": _rmse(pair), "psnr": _psnr(pair)}
    found, true = map(_two_level_ink, where_known(pair.known, pair.result, pair.truth))
    if found is None or true is None:
        return scores
    scores["fm"] = _harmonic_score(found, true, recalled=true)
    if whole:
        scores |= {"pseudo_fm": pseudo_f_measure(found, true), "drd": drd(found, true)}
    return scores


def rmse(result: ArrayLike, truth: ArrayLike) -> float:
    """`sqrt(mean((result - truth)^2))`."""
    return _rmse(grey_pair(result, truth))


def _rmse(pair: Pair) -> float:
    result, truth = where_known(pair.known, pair.result, pair.truth)
    return math.sqrt(np.mean(np.square(result - truth), dtype=np.float64))


def psnr(result: ArrayLike, truth: ArrayLike) -> float:
    """`-20 log10(rmse)` in decibels, infinite for equal images. For masks, `10 log10(pixels / wrong)`."""
    return _psnr(grey_pair(result, truth))


def _psnr(pair: Pair) -> float:
    error = _rmse(pair)
    return 20 * math.log10(1 / error) if error else math.inf


def ssim(result: ArrayLike, truth: ArrayLike) -> float:
    """scikit-image's mean structural similarity over 7×7 windows. A smaller image is mirrored to fill one."""
    return _ssim(grey_pair(result, truth))


def _ssim(pair: Pair) -> float:
    require_all(pair.known)
    padding = [(0, max(_SSIM_WINDOW - size, 0)) for size in pair.truth.shape]
    padded = (np.pad(image, padding, mode="symmetric").astype(np.float64) for image in (pair.result, pair.truth))
    return float(structural_similarity(*padded, win_size=_SSIM_WINDOW, data_range=1.0))


def rmseb(result: ArrayLike, truth: ArrayLike) -> float:
    """The RMSE between Niblack binarisations, after Park, Kwon and Kim (2005).

    A pixel is ink below `mean - k * deviation` of its window. The truth is binarised once, with a window of
    15 and `k = 0.2`. The result gets whichever window (7, 11, 15, 21, 31) and `k` (-1 to 2, in steps of
    0.05) make the error least.
    """
    return _rmseb(grey_pair(result, truth))


def _rmseb(pair: Pair) -> float:
    result, truth, known = pair
    require_all(known)
    ink = _niblack_rank(truth, _NIBLACK_WINDOW) > round((_NIBLACK_K - _K_LEAST) / _K_STEP)
    least = ink.size
    for window in _NIBLACK_WINDOWS:
        # One histogram gives the errors at every k: the j-th k makes paper of the ranks up to j.
        counts = np.bincount((2 * _niblack_rank(result, window) + ink).ravel(), minlength=2 * _K_COUNT + 2)
        on_paper, on_ink = counts.reshape(-1, 2).cumsum(axis=0).T
        least = min(least, int((on_ink + on_paper[-1] - on_paper)[:-1].min()))
    return math.sqrt(least / ink.size)


def f_measure(result: ArrayLike, truth: ArrayLike) -> float:
    """`100 * 2 P R / (P + R)` of two ink masks: 100 if both are empty, 0 if just one is."""
    pair = _masks(result, truth)
    found, true = where_known(pair.known, pair.result, pair.truth)
    return _harmonic_score(found, true, recalled=true)


def pseudo_f_measure(result: ArrayLike, truth: ArrayLike) -> float:
    """The pseudo F-measure of H-DIBCO 2010: as `f_measure`, with the recall taken over the thinned truth."""
    result, truth, known = _masks(result, truth)
    require_all(known)
    # Components thin independently, and most need far fewer passes than the thickest on the page.
    labels, _ = ndimage.label(truth, np.ones((3, 3)))
    skeleton = np.zeros_like(truth)
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        skeleton[box] |= thin(labels[box] == label)
    return _harmonic_score(result, truth, recalled=skeleton)


def drd(result: ArrayLike, truth: ArrayLike) -> float:
    """The distance-reciprocal distortion of two ink masks; 0 is perfect.

    Each wrong pixel costs the weights (`1 / distance`, summing to 1) of the truth's pixels in its 5×5 window
    that differ from it. The total is divided by the number of whole 8×8 blocks of the truth that hold both
    colours, or by 1 if there is none.
    """
    result, truth, known = _masks(result, truth)
    require_all(known)
    distance = np.hypot(*np.mgrid[-2:3, -2:3])
    weights = np.divide(1, distance, out=np.zeros_like(distance), where=distance > 0)
    weights /= weights.sum()
    total = sum(
        ndimage.correlate(colour, weights, np.float64, mode="constant")[colour & (result != truth)].sum()
        for colour in (truth, ~truth)
    )
    down, across = (size // _BLOCK for size in truth.shape)
    blocks = truth[: down * _BLOCK, : across * _BLOCK].reshape(down, _BLOCK, across, _BLOCK)
    return float(total / max(int((blocks.any(axis=(1, 3)) & ~blocks.all(axis=(1, 3))).sum()), 1))


def _niblack_rank(image: NDArray[np.float32], window: int) -> NDArray[np.uint8]:
    """For each pixel, how many of the rising values of `k` make it ink."""
    values = image.astype(np.float64)
    mean = ndimage.uniform_filter(values, window, mode="mirror")
    variance = ndimage.uniform_filter(values * values, window, mode="mirror") - mean * mean
    # The offset and the floor make a flat window paper, where rounding would otherwise decide.
    k = (mean - values - 1e-6) / np.sqrt(np.maximum(variance, 1e-14))
    return np.ceil((k - _K_LEAST) / _K_STEP).clip(0, _K_COUNT).astype(np.uint8)


def _harmonic_score(result: Mask, truth: Mask, recalled: Mask) -> float:
    hits = np.count_nonzero(result & truth)
    if hits == 0:
        return 0.0 if result.any() or truth.any() else 100.0
    precision = hits / np.count_nonzero(result)
    recall = np.count_nonzero(result & recalled) / np.count_nonzero(recalled)
    return float(200 * precision * recall / (precision + recall))


def _two_level_ink(image: NDArray[np.float32]) -> Mask | None:
    """The darker of an image's two levels, or `None` if it has more. A lone level is ink below one half."""
    dark, light = image.min(), image.max()
    if not ((image == dark) | (image == light)).all():
        return None
    return image < (light if dark < light else 0.5)


def _refuse_light_ink(image: ArrayLike | Scaled) -> None:
    """A model's spins are +1 for ink, which is white as an image: the paper would be scored as the ink."""
    if isinstance(image, Scaled):
        return
    values = split_missing(image).values
    if is_spins(values) and values.mean() < 0:
        raise ValueError("score takes dark ink, but these are spins with ink +1 on paper -1: pass `spins < 0`")


def _masks(result: ArrayLike, truth: ArrayLike) -> Pair:
    pair = grey_pair(result, truth)
    return Pair(as_mask(pair.result), as_mask(pair.truth), pair.known)
