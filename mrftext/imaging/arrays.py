"""The one conversion from users' arrays to grey images."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .masks import is_mask
from .missing import complete
from .whites import FLOAT_RANGE, WHITES, Scaled, burst_on_one_white, holds_levels, stored_white

_LUMA = (0.299, 0.587, 0.114)


def as_grey(array: ArrayLike) -> NDArray[np.float32]:
    """Convert an image to `(rows, columns)` float32, with black 0 and white 1.

    Colour becomes `0.299 R + 0.587 G + 0.114 B`, as in Pillow, and alpha is laid over white.

    Args:
        array: `(rows, columns)`, or `(rows, columns, channels)` with grey, grey and alpha, RGB or RGBA.
            uint8 spans its type's range, and uint16 has the fewest of 8, 10, 12, 14 and 16 bits that hold its
            values. Floats are on [0, 1] and are not clipped, so noise may take them a little outside. A mask of any
            type is white where it is true: it holds booleans, 0 and 1, 0 and 255, or the spins -1 and +1.

    Raises:
        ValueError: For any other shape or type, no pixels, masked entries, NaN or infinity, or another scale.
    """
    return as_pixels(_mask_as_booleans(complete(array)), colour=False)


def as_page(array: ArrayLike) -> NDArray[np.float32]:
    """As `as_grey`, for a caller that only reads the result: a page that is already converted is not copied."""
    image = complete(array)
    if image.dtype == np.float32 and image.ndim == 2 and image.size and image.min() >= 0 and image.max() <= 1:
        return image
    return as_grey(image)


def scaled_image(array: ArrayLike, *, colour: bool) -> Scaled:
    """As `as_grey`, with the white that was inferred. With `colour`, an image that has any keeps it."""
    image = _mask_as_booleans(complete(array))
    return Scaled(as_pixels(image, colour=colour), inferred_white(image))


def scaled_numbers(array: ArrayLike) -> Scaled:
    """Masks and grey levels of any shape, with white at 1. Other numbers keep their values, on whatever scale."""
    values = complete(array)
    if is_mask(values):
        return Scaled((values > 0).astype(values.dtype if values.dtype.kind == "f" else float))
    if holds_levels(values):
        return Scaled(values / stored_white(values), inferred_white(values))
    return Scaled(values if values.dtype.kind == "f" else values.astype(float))


def as_pixels(array: ArrayLike, *, colour: bool) -> NDArray[np.float32]:
    """As `as_grey`, for a file's samples, which are never a mask. With `colour`, any colour stays as RGB."""
    image = complete(array)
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
    """As `as_grey`, for views of one page. With `colour`, a view that has any keeps it."""
    return [frame.pixels for frame in burst_on_one_white([scaled_image(array, colour=colour) for array in arrays])]


def as_stack(frames: ArrayLike) -> NDArray[np.float32]:
    """Grey views of one page as `(frames, rows, columns)`, each as `scaled_numbers` gives it."""
    each = frames if isinstance(frames, list | tuple) else complete(frames)
    scaled = burst_on_one_white([scaled_numbers(frame) for frame in each])
    stack = np.array([frame.pixels for frame in scaled], np.float32)
    if stack.ndim != 3:
        raise ValueError(
            f"frames have shape (frames, rows, columns), not {stack.shape}: pass one frame as `[frame]`, and convert "
            "colour ones with mrf.as_grey"
        )
    return stack


def inferred_white(image: NDArray) -> int | None:
    """The white of a uint16 image, in which scanners and cameras leave the top bits empty; `None` for other types."""
    if image.dtype.kind != "u" or image.itemsize != 2:
        return None
    if image.shape[2:] in ((2,), (4,)) and image[..., -1].min() == 65535:  # An opaque alpha tells nothing.
        image = image[..., :-1]
    return int(stored_white(image))


def _mask_as_booleans(image: NDArray) -> NDArray:
    """Only one channel can be a mask: with alpha, a 1 means all but transparent."""
    return image > 0 if image.shape[2:] in ((), (1,)) and is_mask(image) else image


def _white(image: NDArray) -> int:
    """The value that stands for white, once the values are seen to suit their type."""
    kind = image.dtype.kind
    if kind == "b":
        return 1
    if holds_levels(image):
        return inferred_white(image) or 255
    if not np.can_cast(image.dtype, np.float64, "same_kind"):
        raise ValueError(f"an image holds booleans, uint8, uint16 or floats, not {image.dtype}")
    low, high = float(image.min()), float(image.max())
    if not np.isfinite([low, high]).all():
        raise ValueError("the image holds NaN or infinity: replace those pixels first")
    least, most = (0, 1) if kind in "iu" else FLOAT_RANGE
    if low < least or high > most:
        raise ValueError(
            f"the image is {image.dtype} with values from {low:g} to {high:g}, not on [0, 1]: {_rescaling(low, high)}"
        )
    return 1


def _rescaling(low: float, high: float) -> str:
    """How to bring values from `low` to `high` onto [0, 1]."""
    # Noise takes a float page somewhat past its black and its white, but the next depth is four times as high.
    white = next((white for white in WHITES if high <= 2 * white), high)
    if low < -high / 2 or high <= 0:
        return "make black 0 and white 1, as in `np.interp(image, (black, white), (0, 1))`"
    return f"divide by the value of white, as in `image / {white:g}`"
