"""The one conversion from users' two-valued arrays to boolean masks."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .missing import complete
from .whites import WHITES

Mask = NDArray[np.bool_]

_FALSE_AND_TRUE = ((-1, 1), (0, 1), *((0, white) for white in WHITES))


def as_mask(array: ArrayLike) -> Mask:
    """Booleans from a mask of any shape and type: `True`, 1, white and a spin of +1 are all true."""
    values = complete(array)
    if values.dtype == bool:
        return values
    if not is_mask(values):
        raise ValueError(
            "this call takes ink masks: booleans, 0 and 1, 0 and 255, or spins. Threshold first, as in "
            "`mrf.as_grey(page) < 0.5` for dark ink, or `probability > 0.5`"
        )
    return values > 0


def is_mask(values: NDArray) -> bool:
    """Whether it holds nothing but 0 and 1, 0 and a white such as 255, or -1 and +1."""
    if values.dtype == bool or values.size == 0:
        return True
    if not np.can_cast(values.dtype, np.float64, "same_kind"):
        return False
    low, high = values.min(), values.max()
    extremes = {float(low), float(high)}
    if not any(extremes <= set(pair) for pair in _FALSE_AND_TRUE):
        return False
    return bool(((values == low) | (values == high)).all())


def is_spins(values: NDArray) -> bool:
    """Whether it is a mask whose false is -1."""
    return is_mask(values) and bool((values < 0).any())
