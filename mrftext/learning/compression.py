"""The error that JPEG left in an image, measured from its pixels.

JPEG rounds each cosine coefficient of each 8×8 block to a multiple of a step. A plain block has no coefficients to
round, so the error lies around the text, where no estimate of the noise from plain paper finds it. The rounding shows
as a comb in the histogram of each coefficient, which survives cropping, and clipping to white.
"""

import numpy as np
from scipy import fft

BLOCK = 8
WHITE = 255
"""The steps are in units of one grey level in this many."""
USUAL_STEPS = np.array(
    [
        [16, 11, 10, 16, 24, 40, 51, 61],
        [12, 12, 14, 19, 26, 58, 60, 55],
        [14, 13, 16, 24, 40, 57, 69, 56],
        [14, 17, 22, 29, 51, 87, 80, 62],
        [18, 22, 37, 56, 68, 109, 103, 77],
        [24, 35, 55, 64, 81, 104, 113, 92],
        [49, 64, 78, 87, 103, 121, 120, 101],
        [72, 92, 95, 98, 112, 100, 103, 99],
    ]
).ravel()
"""libjpeg's steps for brightness at quality 50. Its other qualities are multiples of them."""
STEPS = np.unique(np.rint(np.geomspace(3, 255, 150)))
"""The steps that are tried. Finer ones cannot be told from the rounding of the pixels."""
BLOCKS, GRID_BLOCKS = 400, 100
"""How many busy blocks the steps are found from, and the position of the grid."""
GRID_FREQUENCIES = np.ravel_multi_index(([2, 3, 3, 2, 4, 4, 3, 5], [3, 2, 3, 5, 3, 4, 5, 3]), (BLOCK, BLOCK))
"""The grid is found from these, which text fills and JPEG rounds coarsely."""
LEAST_SPREAD = 0.02
"""A block with a smaller standard deviation is plain."""
SIGNIFICANCE = 4.0
"""A comb counts if it stands this many standard deviations above chance."""
LEAST_COMBS = 6
"""Of the 63 frequencies, JPEG leaves combs in at least this many."""
MOST_COMBS_OFF_GRID = 0.25
"""Drawn patterns have combs too, but also on a moved grid: at more than this share of as many frequencies."""
MOST_OVER_USUAL = 3.0
"""A step this many times the usual one, at the quality found, is a cluster of like strokes and no comb."""
OFF_GRID = 3
"""How far the grid is moved, in pixels, to get blocks that were not rounded."""


def jpeg_error(frame: np.ndarray) -> float:
    """The RMS error of JPEG in the busy blocks of a grey frame; 0 if it shows no sign of JPEG.

    JPEG mostly keeps colour at half the resolution, so the frame is also tried at half its size. A frame that was
    otherwise resampled after it was compressed shows no sign.
    """
    rows, columns = (side // 2 for side in frame.shape)
    halved = frame[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2).mean(axis=(1, 3))
    return max(_rounding_error(frame), _rounding_error(halved))


def _rounding_error(frame: np.ndarray) -> float:
    """What rounding to the steps found does to the same frame on a moved grid."""
    if min(frame.shape) < 4 * BLOCK:
        return 0.0
    corners = _busy_corners(frame)
    if not len(corners):
        return 0.0
    offset = _grid_offset(frame, _evenly(corners, GRID_BLOCKS))
    corners = _evenly(corners, BLOCKS)
    steps = _steps(_coefficients(_blocks(frame, corners + offset)))
    found = steps > 0
    if found.sum() < LEAST_COMBS:
        return 0.0
    moved = _blocks(frame, corners + (offset + OFF_GRID) % BLOCK)
    unrounded = _coefficients(moved)
    if np.count_nonzero(_steps(unrounded)) > MOST_COMBS_OFF_GRID * found.sum():
        return 0.0
    # No comb shows where every coefficient became 0, or where clipping hides a fine step.
    usual = USUAL_STEPS * np.median(steps[found] / USUAL_STEPS[found])
    steps = np.where(found & (steps < MOST_OVER_USUAL * usual), steps, usual)
    changes = (steps * np.rint(unrounded / steps) - unrounded).reshape(moved.shape)
    decoded = moved + fft.idctn(changes, axes=(1, 2), norm="ortho") / WHITE
    errors = decoded.clip(min(frame.min(), 0), max(frame.max(), 1)) - moved
    return float(np.sqrt(np.mean(errors**2)))


def _busy_corners(frame: np.ndarray) -> np.ndarray:
    """`(blocks, 2)`: the corners of the blocks with marks on them, leaving room to move each by up to a block."""
    rows, columns = (side // BLOCK - 1 for side in frame.shape)
    middles = frame[BLOCK // 2 :, BLOCK // 2 :][: rows * BLOCK, : columns * BLOCK]
    spread = middles.reshape(rows, BLOCK, columns, BLOCK).std(axis=(1, 3))
    return BLOCK * np.argwhere(spread > max(LEAST_SPREAD, np.quantile(spread, 0.99) / 3))


def _evenly(items: np.ndarray, most: int) -> np.ndarray:
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).astype(int)]


def _blocks(frame: np.ndarray, corners: np.ndarray) -> np.ndarray:
    return np.lib.stride_tricks.sliding_window_view(frame, (BLOCK, BLOCK))[tuple(corners.T)]


def _coefficients(blocks: np.ndarray) -> np.ndarray:
    """`(blocks, 64)`, in grey levels, with each block's mean left out."""
    blocks = blocks - blocks.mean(axis=(1, 2), keepdims=True)
    return WHITE * fft.dctn(blocks, axes=(1, 2), norm="ortho").reshape(len(blocks), -1)


def _grid_offset(frame: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Where the blocks start, in case the frame was cropped: on JPEG's grid the combs are plainest."""

    def strength(offset: np.ndarray) -> float:
        coefficients = _coefficients(_blocks(frame, corners + offset))
        return float(_comb_scores(coefficients[:, GRID_FREQUENCIES]).max(axis=0).sum())

    return max(np.indices((BLOCK, BLOCK)).reshape(2, -1).T, key=strength)


def _steps(coefficients: np.ndarray) -> np.ndarray:
    """Each frequency's step, or 0 where its histogram has no comb."""
    scores = _comb_scores(coefficients)
    return np.where(scores.max(axis=0) > SIGNIFICANCE, STEPS[scores.argmax(axis=0)], 0)


def _comb_scores(coefficients: np.ndarray) -> np.ndarray:
    """`(STEPS, frequencies)`: how near the coefficients are to multiples of each step, in standard deviations."""
    multiples = (np.abs(coefficients) / STEPS[:, None, None]).astype(np.float32)
    # Small coefficients are the commonest with or without JPEG, so those that round to 0 have no vote.
    voting = multiples > 0.5
    agreement = np.sum(np.cos(2 * np.pi * multiples) * voting, axis=1)
    return agreement / np.sqrt(np.maximum(voting.sum(axis=1), 1) / 2)
