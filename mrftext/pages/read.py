"""The one reader of users' files."""

import itertools
import os
import threading
from collections.abc import Container, Generator, Iterator
from contextlib import closing, contextmanager
from typing import BinaryIO

from PIL import Image, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError

from ..jobs.limits import MAX_PIXELS
from .codecs.pictures import picture_pages
from .codecs.tiff import tiff_pages
from .page import Decode, Page

__all__ = ["MAX_PIXELS", "Page", "count_pages", "iter_pages", "read"]

# Pillow's limits are globals, and PDFium is not thread-safe.
_LOCK = threading.Lock()
_PDF_SIGNATURE = b"%PDF-"
# How far into a file viewers look for that.
_HEADER_BYTES = 1024
# Editors can leave tens of megabytes of history in XMP. Past this it is a decompression bomb.
_MAX_METADATA_BYTES = 2**28


def read(path: str | os.PathLike[str], *, max_pixels: int = MAX_PIXELS, colour: bool = False) -> list[Page]:
    """Read every page of an image or PDF file, upright and grey. The content, not the name, gives the format.

    Args:
        path: The file.
        max_pixels: A page with more pixels than this is refused before it is decoded.
        colour: Keep the colour of pages that have any, as `(rows, columns, 3)`.

    Raises:
        OSError: The file cannot be opened: it is missing, forbidden or a folder.
        ValueError: It is no image, or is damaged or too large. The message names the file and the cause.
    """
    return list(iter_pages(path, max_pixels=max_pixels, colour=colour))


def iter_pages(
    path: str | os.PathLike[str], *, max_pixels: int = MAX_PIXELS, colour: bool = False, skip: Container[int] = ()
) -> Iterator[Page]:
    """As `read`, but a page is decoded only when it is reached, so a long document takes little memory.

    The pages in `skip`, numbered from 1, are left out without being decoded.
    """
    for number, decode in _headers(path, max_pixels, colour):
        if number not in skip:
            with _decoding(path, number):
                page = decode()
            yield page


def count_pages(path: str | os.PathLike[str], *, max_pixels: int = MAX_PIXELS) -> int:
    """The number of pages. It raises whatever errors of `read` the headers show."""
    return sum(1 for _ in _headers(path, max_pixels, colour=False))


def _headers(path: str | os.PathLike[str], max_pixels: int, colour: bool) -> Iterator[tuple[int, Decode]]:
    with open(path, "rb") as file, closing(_open(file, max_pixels, colour)) as pages:
        for number in itertools.count(1):
            with _decoding(path, number):
                decode = next(pages, None)
                if decode is None and number == 1:
                    raise ValueError("it holds no pages")
            if decode is None:
                return
            yield number, decode


def _open(file: BinaryIO, max_pixels: int, colour: bool) -> Generator[Decode]:
    start = file.read(_HEADER_BYTES)
    file.seek(0)
    if not start:
        raise ValueError("the file is empty")
    if start.startswith(tuple(TiffImagePlugin.PREFIXES)):
        yield from tiff_pages(file, max_pixels, colour)
    elif _is_pdf(file, start):
        from .codecs.pdf.pages import pdf_pages  # its two libraries are slow to import

        yield from pdf_pages(file, max_pixels, colour)
    else:
        yield from picture_pages(file, max_pixels, colour)


def _is_pdf(file: BinaryIO, start: bytes) -> bool:
    """Viewers allow other bytes before a PDF's signature. But if they begin an image, it is only a comment there."""
    position = start.find(_PDF_SIGNATURE)
    if position <= 0:
        return position == 0
    try:
        with Image.open(file):
            return False
    except UnidentifiedImageError:
        return True


@contextmanager
def _decoding(path: str | os.PathLike[str], number: int) -> Iterator[None]:
    """Decode with our own limits, and name the file in every error."""
    name = os.fspath(path) + (f", page {number}" if number > 1 else "")
    with _LOCK, _own_limits():
        try:
            yield
        except UnidentifiedImageError as error:
            raise ValueError(f"cannot read {name}: not an image or a PDF, or its header is damaged") from error
        except MemoryError:
            raise
        except ValueError as error:
            raise ValueError(f"cannot read {name}: {error}") from error
        except Exception as error:  # Decoders answer damaged data with errors of every type.
            raise ValueError(f"cannot read {name}: damaged or unsupported data ({error})") from error


@contextmanager
def _own_limits() -> Iterator[None]:
    """Lift Pillow's limit on pixels, for which `max_pixels` stands in, and raise those on a PNG's metadata."""
    before = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY
    Image.MAX_IMAGE_PIXELS = None
    PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY = _MAX_METADATA_BYTES
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY = before
