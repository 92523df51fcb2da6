"""CCITT fax data as a PDF holds it: bare, with no container."""

import io
import re

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin

# No run of code words holds as many zeros in a row as the end-of-line code does.
_END_OF_LINE = "000000000001"
_END_OF_BLOCK = 2 * _END_OF_LINE
_END_OF_BLOCK_BYTES = 4  # with its padding
# Encoders agree on the Group 4 code of an image, but for choices that change its length by far less than this.
_LEAST_SHARE_DECODED = 0.9
# Without fill before end-of-line codes, these can only be lost data.
_HOLE = re.compile(rb"\0{8}[^\0]")


def encode(image: Image.Image, compression: str = "group4") -> bytes:
    """The code of a 1-bit image, by Pillow's name for it. Ones become the runs that the standard calls black."""
    file = io.BytesIO()
    image.save(file, "TIFF", compression=compression, tiffinfo={TiffImagePlugin.ROWSPERSTRIP: image.height})
    tags = TiffImagePlugin.TiffImageFile(io.BytesIO(file.getvalue())).tag_v2
    file.seek(tags[TiffImagePlugin.STRIPOFFSETS][0])
    return file.read(tags[TiffImagePlugin.STRIPBYTECOUNTS][0])


def is_whole(data: bytes, *, rows: int, columns: int, k: int, byte_aligned: bool) -> bool:
    """Whether the data code every row. Fax decoders do not say: they stop at damage, and leave the rest white.

    Args:
        k: As in a PDF: negative for Group 4, 0 for rows coded each on its own, and positive for a mixture.
    """
    if k < 0 and not byte_aligned:
        return _is_whole_group4(data, rows, columns)
    if k >= 0 and _bits(data[:2]).startswith(_END_OF_LINE[:-1]):  # Each row begins with an end-of-line code.
        return _bits(data).count(_END_OF_LINE) >= rows
    if k == 0 and byte_aligned:
        again = _encoded_again(imagecodecs.ccittrle_decode(data, rows, columns), "tiff_ccitt")
        if len(again) > len(data):
            return False
    least_bits = rows * (8 if byte_aligned else 1)
    return 8 * len(data.strip(b"\0")) >= least_bits and not _HOLE.search(data)


def _is_whole_group4(data: bytes, rows: int, columns: int) -> bool:
    again = _encoded_again(imagecodecs.ccittfax4_decode(data, rows, columns), "group4")
    if data and data.startswith(again[:-_END_OF_BLOCK_BYTES]):
        return True
    bits = _bits(data)
    end = bits.find(_END_OF_LINE)
    return end >= 0 and bits.startswith(_END_OF_BLOCK, end) and 8 * len(again) >= _LEAST_SHARE_DECODED * end


def _encoded_again(decoded: NDArray, compression: str) -> bytes:
    """This matches the data only if they and the rows came to an end together."""
    return encode(Image.fromarray(decoded.astype(bool)), compression)


def _bits(data: bytes) -> str:
    digits = np.unpackbits(np.frombuffer(data, np.uint8)) + np.uint8(ord("0"))
    return digits.tobytes().decode()
