"""What Pillow gets wrong in JPEG 2000: depths other than 8, palettes, and the resolution."""

import re
import struct

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..page import Resolution
from .metadata import INCHES_PER_METRE, stated_dpi
from .samples import from_pillow, with_stated_white

# Markers, which cannot occur in coded data.
START_OF_TILE = b"\xff\x90"
_END_OF_CODESTREAM = b"\xff\xd9"
_START_OF_CODESTREAM = b"\xff\x4f\xff\x51"
# From there, the number of components, and then three bytes for each, of which the first is its sign and depth.
_COMPONENTS_OFFSET = 40
_SIGNED = 0x80
_PALETTE_BOX = re.compile(rb"\0\0..pclr...(.)", re.DOTALL)
_CAPTURE_RESOLUTION_BOX = b"\0\0\0\x12resc"
_DISPLAY_RESOLUTION_BOX = b"\0\0\0\x12resd"


def jpeg2000_samples(data: bytes, image: Image.Image) -> NDArray:
    """The samples of the file `data`, which Pillow has opened as `image`."""
    start = data.index(_START_OF_CODESTREAM)
    if palette := _PALETTE_BOX.search(data, 0, start):  # Pillow shifts the indices, and merges equal entries.
        return with_stated_white(imagecodecs.jpeg2k_decode(data), 2 ** _depth(ord(palette[1])) - 1)
    (count,) = struct.unpack_from(">H", data, start + _COMPONENTS_OFFSET)
    codes = struct.unpack_from(">" + "Bxx" * count, data, start + _COMPONENTS_OFFSET + 2)
    depths = np.array([_depth(code) for code in codes])
    if depths.max() > 8 and image.mode != "CMYK":
        samples = imagecodecs.jpeg2k_decode(data)
        if codes[0] & _SIGNED:
            samples = (samples.astype(np.int64) + 2 ** (depths[0] - 1)).astype(f"u{samples.itemsize}")
        return with_stated_white(samples, 2 ** int(depths[0]) - 1)
    if depths.min() < 8:  # Pillow shifts them to the top of a byte, so that one bit's white is 128.
        whites = 256 - 2 ** (8 - depths)
        return np.divide(np.asarray(image), whites, dtype=np.float32)
    return from_pillow(image)


def jpeg2000_dpi(data: bytes) -> Resolution | None:
    """The resolution of capture, or else that for display."""
    header = data[: data.index(_START_OF_CODESTREAM)]
    for box in _CAPTURE_RESOLUTION_BOX, _DISPLAY_RESOLUTION_BOX:
        if box in header:
            fields = struct.unpack_from(">4H2b", header, header.index(box) + len(box))
            down, down_divisor, across, across_divisor, down_exponent, across_exponent = fields
            return stated_dpi(_dpi(across, across_divisor, across_exponent), _dpi(down, down_divisor, down_exponent))
    return None


def has_end(data: bytes) -> bool:
    """Whether the data go on to the marker that ends the last tile."""
    return data.rfind(_END_OF_CODESTREAM) > data.rfind(START_OF_TILE)


def _depth(code: int) -> int:
    return (code & ~_SIGNED) + 1


def _dpi(numerator: int, divisor: int, exponent: int) -> float:
    return numerator / divisor * 10.0**exponent / INCHES_PER_METRE if divisor else 0.0
