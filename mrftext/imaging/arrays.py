"""The one conversion from users' arrays to grey images."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_LUMA = (0.299, 0.587, 0.114)
_WHITE_12_BIT = 4095
# Noise takes a few pixels of a [0, 1] image outside it, but not this far.
_FLOAT_RANGE = (-2.0, 3.0)


def as_grey(array: ArrayLike) -> NDArray[np.float32]:
    """Convert an image to `(rows, columns)` float32, with black 0 and white 1.

    Colour becomes `0.299 R + 0.587 G + 0.114 B`, as in Pillow, and alpha is laid over white.

    Args:
        array: `(rows, columns)`, or `(rows, columns, channels)` with grey, grey and alpha, RGB or RGBA.
            uint8 and uint16 span their type's range, and `True` is white. Floats are on [0, 1] and are not
            clipped, so noise may take them a little outside. Other integers must be 0 or 1.
            uint16 with no value above 4095 is 12-bit data, since as 16 bits it would be a black page.

    Raises:
        ValueError: For any other shape or type, no pixels, NaN or infinity, or values on another scale.
    """
    return as_pixels(array, colour=False)


def as_pixels(array: ArrayLike, *, colour: bool) -> NDArray[np.float32]:
    """As `as_grey`; but with `colour`, an image that has any stays `(rows, columns, 3)`."""
    image = np.asarray(array)
    if image.ndim == 2:
        image = image[..., None]
    if image.ndim != 3 or not 1 <= image.shape[2] <= 4:
        raise ValueError(
            "an image has shape (rows, columns), or (rows, columns, channels) with 1 to 4 channels, "
            f"not {np.shape(array)}"
        )
    if image.size == 0:
        raise ValueError(f"the image is empty: its shape is {np.shape(array)}")
    white = _white(image)

    def channel(index: int) -> NDArray[np.float32]:
        return np.divide(image[..., index], white, dtype=np.float32)

    channels = image.shape[2]
    grey = channel(0)
    if channels >= 3 and colour and (image[..., 1:3] != image[..., :1]).any():
        rgb = np.divide(image, white, dtype=np.float32)
        return rgb[..., :3] * rgb[..., 3:] + (1 - rgb[..., 3:]) if channels == 4 else rgb
    if channels >= 3:
        # Written with differences so that equal channels give exactly their own value.
        grey += _LUMA[1] * (channel(1) - grey) + _LUMA[2] * (channel(2) - grey)
    if channels in (2, 4):
        alpha = channel(-1)
        grey = grey * alpha + (1 - alpha)
    return grey


def _white(image: NDArray) -> int:
    """The value that stands for white, once the values are seen to suit their type."""
    kind = image.dtype.kind
    if kind == "b":
        return 1
    if kind == "u" and image.itemsize <= 2:
        return 255 if image.itemsize == 1 else _WHITE_12_BIT if image.max() <= _WHITE_12_BIT else 65535
    if not np.can_cast(image.dtype, np.float64, "same_kind"):
        raise ValueError(f"an image holds booleans, uint8, uint16 or floats, not {image.dtype}")
    low, high = float(image.min()), float(image.max())
    if not np.isfinite([low, high]).all():
        raise ValueError("the image holds NaN or infinity: replace those pixels first")
    least, most = (0, 1) if kind in "iu" else _FLOAT_RANGE
    if low < least or high > most:
        raise ValueError(
            f"the image is {image.dtype} with values from {low:g} to {high:g}, not on [0, 1]: "
            "divide by the value of white (255 for 8 bits), or convert to uint8 or uint16"
        )
    return 1
