"""Whether JPEG data are whole. Decoders make up what is missing, with at most a warning."""

import io

import numpy as np
import pikepdf
from numpy.typing import NDArray
from PIL import Image

# None of these markers can occur in coded data.
_START_OF_IMAGE = b"\xff\xd8"
_START_OF_SCAN = b"\xff\xda"
_LOSSLESS_FRAME = b"\xff\xc3"
_END_OF_IMAGE = b"\xff\xd9"
_MOST_ROWS = 65500
# Two different endings, each long enough to code many blocks.
_PADDINGS = (bytes(4096), b"\xaa" * 4096)
# Some scanners leave out the last row of blocks, which is this high at most.
_BLOCK_ROWS = 16
# What a lost disk sector leaves, at the least. Blank paper can be coded so too.
_HOLE = bytes(256)


def is_whole(data: bytes, rows: int) -> bool:
    """Whether the data code so many rows. If they do, it makes no difference what follows them."""
    data = data[max(data.find(_START_OF_IMAGE), 0) :]
    with Image.open(io.BytesIO(data), formats=["JPEG"]) as header:
        if header.height > _MOST_ROWS:  # Sheet feeders write the header first. PDFium takes the PDF's height.
            return True
        height, progressive = header.height, "progressive" in header.info
    last_scan = data.rfind(_START_OF_SCAN)
    end = data.find(_END_OF_IMAGE, last_scan)
    if end < 0 and progressive:
        return False
    if _HOLE in data[last_scan:end] and not _decodes_without_warning(data):
        return False
    coded = data if end < 0 else data[:end]
    one, other = (_reduced(coded + padding + _END_OF_IMAGE) for padding in _PADDINGS)
    needed = max(rows - (0 if end < 0 else _BLOCK_ROWS), 0) * len(one) // height
    return np.array_equal(one[:needed], other[:needed])


def _reduced(data: bytes) -> NDArray:
    """The pixels at the least scale, for which the decoder still goes through all the data."""
    with Image.open(io.BytesIO(data), formats=["JPEG"]) as image:
        if _LOSSLESS_FRAME not in data[: data.rfind(_START_OF_SCAN)]:  # libjpeg cannot scale those.
            image.draft(None, (1, 1))
        return np.asarray(image)


def _decodes_without_warning(data: bytes) -> bool:
    """qpdf makes errors of libjpeg's warnings. That alone proves no damage, since many scanners' files draw one."""
    with pikepdf.new() as scratch:
        try:
            scratch.make_stream(data, Filter=pikepdf.Name.DCTDecode).read_bytes(pikepdf.StreamDecodeLevel.all)
        except pikepdf.PikepdfError:
            return False
    return True
