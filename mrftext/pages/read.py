"""The one reader of users' files."""

import os
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import BinaryIO

from PIL import Image, TiffImagePlugin, UnidentifiedImageError

from .page import Page
from .pdf import pdf_pages
from .rasters import picture_pages, tiff_pages

__all__ = ["MAX_PIXELS", "Page", "iter_pages", "read"]

MAX_PIXELS = 300_000_000

# Pillow's pixel limit is a global, and PDFium is not thread-safe.
_LOCK = threading.Lock()


def read(path: str | os.PathLike[str], *, max_pixels: int = MAX_PIXELS, colour: bool = False) -> list[Page]:
    """Read every page of an image or PDF file, upright and grey. The content, not the name, gives the format.

    Args:
        path: The file.
        max_pixels: A page with more pixels than this is refused from its header, before it is decoded.
        colour: Keep the colour of pages that have any, as `(rows, columns, 3)`.

    Raises:
        OSError: The file cannot be opened: it is missing, forbidden or a folder.
        ValueError: It is no image, or is damaged or too large. The message names the file and the cause.
    """
    return list(iter_pages(path, max_pixels=max_pixels, colour=colour))


def iter_pages(path: str | os.PathLike[str], *, max_pixels: int = MAX_PIXELS, colour: bool = False) -> Iterator[Page]:
    """As `read`, but a page is decoded only when it is reached, so a long document takes little memory."""
    with open(path, "rb") as file, closing(_decode(file, max_pixels, colour)) as pages:
        number = 1
        while True:
            with _decoding(os.fspath(path) + (f", page {number}" if number > 1 else "")):
                page = next(pages, None)
                if page is None and number == 1:
                    raise ValueError("it holds no pages")
            if page is None:
                return
            yield page
            number += 1


def _decode(file: BinaryIO, max_pixels: int, colour: bool) -> Generator[Page]:
    start = file.read(1024)
    file.seek(0)
    if not start:
        raise ValueError("the file is empty")
    if start.startswith(tuple(TiffImagePlugin.PREFIXES)):
        yield from tiff_pages(file, max_pixels, colour)
    elif b"%PDF-" in start:
        yield from pdf_pages(file, max_pixels, colour)
    else:
        yield from picture_pages(file, max_pixels, colour)


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    """Lift Pillow's pixel limit, for which `max_pixels` stands in, and name the file in every error."""
    with _LOCK:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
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
        finally:
            Image.MAX_IMAGE_PIXELS = limit
