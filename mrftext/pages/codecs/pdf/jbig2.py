"""Whether JBIG2 data are whole. Decoders take a segment that was cut short for one that ends in white."""

import io
import math

import pikepdf
import pypdfium2 as pdfium
from pikepdf import Dictionary, Name

# From the segment header's layout, in ITU-T T.88.
_SHORTEST_HEADER = 11
_LONG_PAGE_NUMBER = 0x40
_LONG_COUNT = 7
_COUNT_BITS = 2**29 - 1
_UNKNOWN_LENGTH = 2**32 - 1
# What a lost disk sector leaves, at the least. The coders spend a few bytes on a whole blank page.
_HOLE = bytes(256)


def is_whole(data: bytes, shared: bytes, size: tuple[int, int]) -> bool:
    """Whether the data code an image of this size. `shared` holds the segments that pages have in common."""
    intact = all(_segments_fit(part) and _HOLE not in part.rstrip(b"\0") for part in (data, shared))
    return bool(data) and intact and _decodes(data, shared, size)


def _decodes(data: bytes, shared: bytes, size: tuple[int, int]) -> bool:
    """PDFium tells whether it can decode an image, but not a mask. So it is given the data as a page of their own."""
    columns, rows = size
    file = io.BytesIO()
    with pikepdf.new() as scratch:
        image = scratch.make_stream(data, Subtype=Name.Image, Width=columns, Height=rows, ImageMask=True)
        image.Filter = Name.JBIG2Decode
        if shared:
            image.DecodeParms = Dictionary(JBIG2Globals=scratch.make_stream(shared))
        page = scratch.add_blank_page()
        page.Resources = Dictionary(XObject=Dictionary(image=image))
        page.Contents = scratch.make_stream(b"/image Do")
        scratch.save(file)
    with pdfium.PdfDocument(file) as document:
        (placed,) = document[0].get_objects()
        try:
            placed.get_bitmap()
        except pdfium.PdfiumError:
            return False
    return True


def _segments_fit(data: bytes) -> bool:
    stream = io.BytesIO(data)
    while stream.tell() + _SHORTEST_HEADER <= len(data):
        length = _read_header(stream)
        if length == _UNKNOWN_LENGTH:
            return True
        stream.seek(length, io.SEEK_CUR)
    return stream.tell() <= len(data)


def _read_header(stream: io.BytesIO) -> int:
    """Pass over a segment's header, and return the length of its data."""
    number = int.from_bytes(stream.read(4))
    flags, first_of_count = stream.read(2)
    referred_to = first_of_count >> 5
    if referred_to == _LONG_COUNT:
        referred_to = int.from_bytes(bytes([first_of_count]) + stream.read(3)) & _COUNT_BITS
        stream.read(math.ceil((referred_to + 1) / 8))  # a retention bit for each, and for this segment
    number_bytes = next(size for size in (1, 2, 4) if number <= 256**size)
    stream.read(referred_to * number_bytes)
    stream.read(4 if flags & _LONG_PAGE_NUMBER else 1)
    return int.from_bytes(stream.read(4))
