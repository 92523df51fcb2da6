"""The masked entries of `numpy.ma` arrays, whose masks `np.asarray` would drop in silence."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Incomplete(NamedTuple):
    """A plain array, and which of its `values` are `known`: `None` if all are."""

    values: NDArray
    known: NDArray[np.bool_] | None


def split_missing(array: ArrayLike) -> Incomplete:
    """For callers to which masked entries are missing data.

    They are filled with the least known value, so that the array keeps its range and its set of values.
    """
    gathered = _with_masks(array)
    if not np.ma.is_masked(gathered):
        return Incomplete(_native(gathered), None)
    known = ~np.ma.getmaskarray(gathered)
    values = _native(gathered)
    filler = values[known].min() if known.any() else values.dtype.type(0)
    return Incomplete(np.where(known, values, filler), known)


def complete(array: ArrayLike) -> NDArray:
    """`np.asarray` in the machine's byte order, for callers that need every entry."""
    values, known = split_missing(array)
    require_all(known)
    return values


def require_all(known: NDArray[np.bool_] | None) -> None:
    """Refuse missing entries."""
    if known is not None:
        raise ValueError(
            f"{np.count_nonzero(~known)} of {known.size} entries are masked, and this call has no meaning for "
            "missing data: give them a value first, with `.filled(value)` on each masked array"
        )


def known_in_all(*knowns: NDArray[np.bool_] | None) -> NDArray[np.bool_] | None:
    """Where no array has a missing entry; `None` if that is everywhere."""
    partial = [known for known in knowns if known is not None]
    if not partial:
        return None
    common = np.logical_and.reduce(np.broadcast_arrays(*partial))
    if not common.any():
        raise ValueError("every pixel is masked in one array or another, so there is nothing to compare")
    return common


def where_known(known: NDArray[np.bool_] | None, *arrays: NDArray) -> list[NDArray]:
    """The arrays, broadcast to one shape, without the entries that are not known."""
    if known is None:
        return list(np.broadcast_arrays(*arrays))
    kept, *alike = np.broadcast_arrays(known, *arrays)
    return [array[kept] for array in alike]


def holds_mask(value: object) -> bool:
    """Whether this is a `numpy.ma` array, or a list with one in it."""
    if isinstance(value, list | tuple):
        return any(map(holds_mask, value))
    return isinstance(value, np.ma.MaskedArray)


def _with_masks(array: ArrayLike) -> NDArray:
    if isinstance(array, list | tuple) and holds_mask(array):
        return np.ma.stack([_with_masks(part) for part in array])
    return np.asanyarray(array)


def _native(array: NDArray) -> NDArray:
    """JAX takes no other byte order."""
    plain = np.asarray(array)
    return plain if plain.dtype.isnative else plain.astype(plain.dtype.newbyteorder("="))
