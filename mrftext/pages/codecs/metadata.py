"""Orientation and resolution, as EXIF and TIFF state them."""

import math
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from ..page import Resolution

UPRIGHT = 1
INCH = 2
"""The resolution unit of a file that names none."""
INCHES_PER_METRE = 1 / 0.0254
_UNITS_PER_INCH = {INCH: 1.0, 3: 2.54, 4: 25.4, 5: 25400.0}  # centimetres; and in DNG, millimetres and micrometres
_ON_ITS_SIDE = range(5, 9)
# The axes to reverse, once a page that was on its side has been transposed.
_FLIPS = {2: (1,), 3: (0, 1), 4: (0,), 5: (), 6: (1,), 7: (0, 1), 8: (0,)}


def upright(pixels: NDArray[np.float32], orientation: int) -> NDArray[np.float32]:
    """Undo an orientation."""
    if orientation not in _FLIPS:
        return pixels
    if orientation in _ON_ITS_SIDE:
        pixels = pixels.swapaxes(0, 1)
    return np.ascontiguousarray(np.flip(pixels, _FLIPS[orientation]))


def upright_dpi(dpi: Resolution | None, orientation: int) -> Resolution | None:
    return (dpi[1], dpi[0]) if dpi and orientation in _ON_ITS_SIDE else dpi


def stated_dpi(across: object, down: object, unit: int = INCH) -> Resolution | None:
    """From a file's dots per unit, whatever they hold. Files that have no resolution often state 0 or 1."""
    down = across if down is None else down
    if not (isinstance(across, Real) and isinstance(down, Real) and unit in _UNITS_PER_INCH):
        return None
    if not all(1 < float(value) < math.inf for value in (across, down)):
        return None
    return _unrounded(float(across) * _UNITS_PER_INCH[unit]), _unrounded(float(down) * _UNITS_PER_INCH[unit])


def _unrounded(dpi: float) -> float:
    """PNG and BMP hold whole dots per metre, in which 300 dpi is 299.9994."""
    return float(round(dpi)) if abs(dpi - round(dpi)) * INCHES_PER_METRE < 1 else dpi
