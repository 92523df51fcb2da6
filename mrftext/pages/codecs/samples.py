"""Bringing decoded samples to a type and scale that `as_pixels` takes."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_USUAL_WHITES = (1, 255, 4095, 65535, 2**32 - 1)


def from_pillow(image: Image.Image) -> NDArray:
    if image.mode == "I" and image.format == "PPM":  # Pillow has scaled the file's own maximum to 65535.
        return np.asarray(image, np.uint16)
    if image.mode.startswith(("I", "F")):
        return with_usual_white(np.asarray(image))
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode == "La" else "RGBA")
    elif image.mode not in ("1", "L", "RGB"):
        image = image.convert("RGB")
    return np.asarray(image)


def with_stated_white(samples: NDArray, white: int) -> NDArray:
    """A stated depth leaves nothing to infer, unless it is 16 bits, of which the top ones may be empty."""
    if samples.dtype == bool or (samples.dtype == np.uint8 and white == 255) or white == 65535:
        return samples
    return np.divide(samples, white, dtype=np.float32)


def with_usual_white(samples: NDArray) -> NDArray:
    """Floats and signed or 32-bit integers state no white: take the least usual one that suits the values."""
    if samples.dtype.kind == "u" and samples.itemsize <= 2:
        return samples
    brightest = float(samples.max())
    white = next((white for white in _USUAL_WHITES if brightest <= 2 * white), 1)
    return np.divide(samples, white, dtype=np.float32)
