"""The one conversion from users' arrays to grey images."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

_LUMA = (0.299, 0.587, 0.114)
_WHITES_IN_16_BITS = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))
# Noise takes a few pixels of a [0, 1] image outside it, but not this far.
_FLOAT_RANGE = (-2.0, 3.0)


def as_grey(array: ArrayLike) -> NDArray[np.float32]:
    """Convert an image to `(rows, columns)` float32, with black 0 and white 1.

    Colour becomes `0.299 R + 0.587 G + 0.114 B`, as in Pillow, and alpha is laid over white.

    Args:
        array: `(rows, columns)`, or `(rows, columns, channels)` with grey, grey and alpha, RGB or RGBA.
            uint8 spans its type's range, and `True` is white. Floats are on [0, 1] and are not
            clipped, so noise may take them a little outside. Other integers must be 0 or 1.
            uint16 has the fewest of 8, 10, 12, 14 and 16 bits that hold its values.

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
    if image.dtype.kind == "u" and image.shape[2] in (2, 4) and image[..., -1].min() == np.iinfo(image.dtype).max:
        image = image[..., :-1]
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


def as_burst(arrays: Sequence[ArrayLike], *, colour: bool) -> list[NDArray[np.float32]]:
    """As `as_pixels`, for views of one page."""
    images = [as_pixels(array, colour=colour) for array in arrays]
    return on_one_scale(images, [inferred_white(np.asarray(array)) for array in arrays])


def on_one_scale(frames: Sequence[NDArray[np.float32]], whites: Sequence[int | None]) -> list[NDArray[np.float32]]:
    """Give frames of like brightness one white: noise may take one of them past 4095 and leave the next below it."""
    peaks = [float(frame.max()) * (white or 0) for frame, white in zip(frames, whites, strict=True)]
    alike = [white if peak > max(peaks) / 2 else None for peak, white in zip(peaks, whites, strict=True)]
    common = max(filter(None, alike), default=1)
    return [frame * np.float32(white / common) if white else frame for frame, white in zip(frames, alike, strict=True)]


def inferred_white(image: NDArray) -> int | None:
    """The white of a uint16 image, in which scanners and cameras leave the top bits empty; `None` for other types."""
    if image.dtype.kind != "u" or image.itemsize != 2:
        return None
    if image.shape[2:] in ((2,), (4,)) and image[..., -1].min() == 65535:  # An opaque alpha tells nothing.
        image = image[..., :-1]
    brightest = image.max()
    white = next(white for white in _WHITES_IN_16_BITS if brightest <= white)
    # 8 bits are stretched to 16 by a factor of 257, and such a page is as dark as it looks.
    return white if white < 65535 and (image % 257).any() else 65535


def _white(image: NDArray) -> int:
    """The value that stands for white, once the values are seen to suit their type."""
    kind = image.dtype.kind
    if kind == "b":
        return 1
    if kind == "u" and image.itemsize <= 2:
        return inferred_white(image) or 255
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
