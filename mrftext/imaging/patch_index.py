"""Example patches, arranged on the host for the search in `patches.py`.

A patch's *sketch* is a few of its principal components and the length of what is left. Two sketches are never
further apart than their patches, so the box around a cell's sketches bounds the distance to everything in the cell.
So does the box around its pixels, which is the tighter of the two near blank paper. Distinct patches are dealt into
cells of equal size by a k-d tree on both kinds of coordinate.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import morphological_gradient

from .reals import as_real

CELL = 256  # patches in a cell
MIN_CELLS = 4
COMPONENTS = 8


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PatchIndex:
    """Example patches of D pixels in C cells, made by `patch_index`.

    C is a power of two, so other examples of about the same number do not recompile the search. A
    centred patch e is stored as the row `(e, -|e|^2 / 2)`: its product with `(q, 1)` is largest for the e
    nearest to q.
    """

    mean: Array  #: (D,), taken off every patch
    basis: Array  #: (D, S - 1), the principal axes
    used: Array  #: (), how many cells are not empty; they come first
    rows: Array  #: (C, CELL, D + 1), the patches
    values: Array  #: (C, CELL), what each patch stands for
    means: Array  #: (C, D + 1), each cell's mean patch, as a row
    boxes: Array  #: (2, D + S, C), the centre and half-widths of the box around each cell's pixels and sketches
    window: tuple[tuple[int, int], ...] = field(metadata={"static": True})  #: D offsets from the centre


def sketch(patches: Any, basis: Any) -> Any:
    """Map centred patches (N, D), of NumPy or JAX, to sketches (N, S)."""
    xp = patches.__array_namespace__()
    with jax.default_matmul_precision("highest"):
        components = patches @ basis
        rest = patches - components @ basis.T
    return xp.concat([components, xp.sqrt(xp.sum(rest * rest, axis=1, keepdims=True))], axis=1)


def patch_index(
    images: Sequence[ArrayLike],
    values: Sequence[ArrayLike] | None = None,
    *,
    size: int = 5,
    centre: bool = True,
    limit: int | None = None,
) -> PatchIndex:
    """Index every whole `size` × `size` patch of `images` for `nearest_patch`. Runs outside `jit`.

    Args:
        images: 2-D example images, whose patches are compared with the queries. Here and in `values`, uint8 and
            uint16 are scaled so that white is 1.
        values: one image for each of `images`, of the same shape. A patch stands for the pixel of
            `values` under its centre; by default, for its own centre. Of equal patches the first is kept.
        size: the patch's side, odd.
        centre: whether the centre pixel takes part in the comparison.
        limit: keep at most this many distinct patches, favouring the frequent and the contrasty.
    """
    if size < 1 or size % 2 == 0 or (size == 1 and not centre):
        raise ValueError(f"A patch's size must be odd, and at least 3 without its centre; got {size}.")
    if limit is not None and limit < 1:
        raise ValueError(f"The limit on example patches must be at least 1, or None; got {limit}.")
    compared = np.ones((size, size), bool)
    compared[size // 2, size // 2] = centre
    pairs = _checked(images, images if values is None else values, size)
    patches, centres = _distinct(pairs, compared, limit)

    mean = patches.mean(axis=0, dtype=np.float64).astype(patches.dtype)
    patches -= mean
    basis = np.linalg.eigh((patches.T @ patches).astype(np.float64))[1][:, -COMPONENTS:].astype(patches.dtype)
    points = np.concatenate([patches, sketch(patches, basis)], axis=1)
    members = _cells(points)

    cells = points[members]
    pixels, low, high = cells[..., : len(mean)], cells.min(axis=1).T, cells.max(axis=1).T
    spare = (0, max(MIN_CELLS, 1 << (len(cells) - 1).bit_length()) - len(cells))
    arrays = {
        "mean": mean,
        "basis": basis,
        "used": np.int32(len(cells)),
        "rows": np.pad(_rows(pixels), (spare, (0, 0), (0, 0))),
        "values": np.pad(centres[members], (spare, (0, 0))),
        "means": np.pad(_rows(pixels.mean(axis=1)), (spare, (0, 0))),
        "boxes": np.pad([(high + low) / 2, (high - low) / 2], ((0, 0), (0, 0), spare)),
    }
    window = tuple((int(row), int(column)) for row, column in np.argwhere(compared) - size // 2)
    return PatchIndex(**jax.device_put(arrays), window=window)


def _checked(
    images: Sequence[ArrayLike], values: Sequence[ArrayLike], size: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Pair each image with its values, in JAX's default float type."""
    if len(images) == 0 or len(images) != len(values):
        raise ValueError(
            f"Give at least one example image, and as many images of values; got {len(images)} and {len(values)}."
        )
    dtype = jnp.result_type(float)
    pairs = [
        (np.asarray(as_real(a), dtype), np.asarray(as_real(b), dtype)) for a, b in zip(images, values, strict=True)
    ]
    for number, (image, value) in enumerate(pairs, 1):
        if image.ndim != 2 or min(image.shape) < size:
            raise ValueError(
                f"Example {number} has shape {image.shape}: give a list of 2-D images of at least {size}×{size}."
            )
        if value.shape != image.shape:
            raise ValueError(f"Example {number} has shape {image.shape} but its values have {value.shape}.")
        if not (np.isfinite(image).all() and np.isfinite(value).all()):
            raise ValueError(f"Example {number} holds NaN or infinity: replace those pixels.")
    return pairs


def _distinct(
    pairs: list[tuple[np.ndarray, np.ndarray]], compared: np.ndarray, limit: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct patches (M, D) and their values (M,). Only those that are kept are ever copied."""
    windows = [sliding_window_view(image, compared.shape) for image, _ in pairs]
    hashes = [_hashes(image, compared) for image, _ in pairs]
    _, kept, counts = np.unique(np.concatenate(hashes), return_index=True, return_counts=True)
    if limit is not None and len(kept) > limit:
        # Weighted sampling without replacement. Noise makes every blank patch distinct: weigh those down.
        contrast = np.concatenate([_contrast(image, len(compared)) for image, _ in pairs])[kept]
        weights = counts * (contrast + 0.01 * contrast.max())
        kept = kept[np.argpartition(-weights / np.random.default_rng(0).exponential(size=len(kept)), limit)[:limit]]

    patches, centres, start, radius = [], [], 0, len(compared) // 2
    for window, (_, value), hashed in zip(windows, pairs, hashes, strict=True):
        own = np.sort(kept[(start <= kept) & (kept < start + len(hashed))]) - start
        rows, columns = np.divmod(own, window.shape[1])
        patches.append(window[rows, columns][:, compared])
        centres.append(value[rows + radius, columns + radius])
        start += len(hashed)
    return np.ascontiguousarray(np.concatenate(patches)), np.concatenate(centres)


def _hashes(image: np.ndarray, compared: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each whole patch, in row order: sorting these is far quicker than sorting patches."""
    factors = 2 * np.random.default_rng(0).integers(2**63, size=compared.size + 1, dtype=np.uint64) + 1
    bits = image.astype(np.float64).view(np.uint64)
    bits = (bits ^ (bits >> 32)) * factors[-1]
    windows = sliding_window_view(bits ^ (bits >> 29), compared.shape)
    return np.einsum("ijkl,kl->ij", windows, factors[:-1].reshape(compared.shape) * compared).ravel()


def _contrast(image: np.ndarray, size: int) -> np.ndarray:
    """The range of each whole patch, in row order."""
    whole = (slice(size // 2, image.shape[0] - size // 2), slice(size // 2, image.shape[1] - size // 2))
    return morphological_gradient(image, size)[whole].ravel()


def _cells(points: np.ndarray) -> np.ndarray:
    """Split the set near the mean of its widest coordinate, down to cells: their members (cells, CELL).

    The mean, unlike the median, parts a few strokes from much blank paper. One cell is filled up with repeats.
    """
    cells, parts = [], [np.arange(len(points))]
    while parts:
        rows = parts.pop()
        if len(rows) <= CELL:
            cells.append(np.resize(rows, CELL))
            continue
        coordinate = points[rows, points[rows[:: 1 + len(rows) // 256]].var(axis=0).argmax()]
        below = np.count_nonzero(coordinate < coordinate.mean())
        cut = CELL * min(max(round(below / CELL), 1), (len(rows) - 1) // CELL)
        rows = rows[np.argpartition(coordinate, cut)]
        parts += [rows[cut:], rows[:cut]]
    return np.array(cells)


def _rows(points: np.ndarray) -> np.ndarray:
    """Append to each point (..., D) the term that turns a product into a ranking by distance."""
    return np.concatenate([points, -np.einsum("...d,...d->...", points, points)[..., None] / 2], axis=-1)
