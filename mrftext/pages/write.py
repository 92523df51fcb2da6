"""The one writer of results."""

import os
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Protocol

import numpy as np
from PIL import Image

from ..disk import atomic, destination, writing
from ..imaging.arrays import as_grey
from ..imaging.missing import complete
from .codecs.raster_output import PictureEncoder, TiffEncoder
from .page import Page, Resolution

FORMATS = {
    ".png": "PNG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".jp2": "JPEG2000",
    ".webp": "WEBP",
    ".bmp": "BMP",
    ".pbm": "PPM",
    ".pgm": "PPM",
    ".ppm": "PPM",
    ".pnm": "PPM",
    ".pdf": "PDF",
}
MULTI_PAGE = ("TIFF", "PDF")


class _Encoder(Protocol):
    def add(self, image: Image.Image, dpi: Resolution | None) -> None: ...

    def finish(self) -> None: ...


def write(path: str | os.PathLike[str], pages: Page | Iterable[Page], *, float32: bool = False) -> None:
    """Write pages in the format that the suffix names. The file appears whole or not at all.

    Booleans become 1 bit (Group 4 in TIFF), uint8 RGB stays as it is, and the rest becomes 8-bit grey,
    clipped to [0, 1]. Missing folders are made.

    Args:
        path: The file, with a suffix from `FORMATS` in any letter case.
        pages: One page, or for TIFF and PDF any number. An iterator is written as it goes.
        float32: Keep the values as they are, on any scale, in a float32 TIFF.
    """
    path = Path(path)
    kind = _format(path, float32=float32)
    with atomic(path) as file, ExitStack() as scratch:
        with writing(path):
            encoder = _encoder(kind, file, path.parent, scratch)
        count = 0
        for count, page in enumerate([pages] if isinstance(pages, Page) else pages, 1):
            _format(path, pages=count)
            image = _to_image(complete(page.pixels), float32)
            with writing(path):
                encoder.add(image, page.dpi)
        if count == 0:
            raise ValueError(f"cannot write {path}: there are no pages")
        with writing(path):
            encoder.finish()


def check_writable(path: str | os.PathLike[str], *, pages: int = 1, float32: bool = False) -> None:
    """Raise now what `write` would raise after the work: ValueError for the suffix, OSError for the folder.

    It leaves nothing behind, not even a missing folder.
    """
    path = Path(path)
    _format(path, pages=pages, float32=float32)
    check_place(path)


def check_place(path: Path) -> None:
    """Raise OSError unless a file can be made at `path`."""
    with writing(path):
        folder = next(filter(Path.exists, destination(path).parents), path.anchor)  # A drive may be missing.
        tempfile.TemporaryFile(dir=folder).close()


def _format(path: Path, *, pages: int = 1, float32: bool = False) -> str:
    kind = FORMATS.get(path.suffix.lower())
    if kind is None:
        raise ValueError(f"cannot write {path}: its suffix must be one of {', '.join(FORMATS)}")
    if float32 and kind != "TIFF":
        raise ValueError(f"cannot write {path}: only .tif holds float32")
    if pages > 1 and kind not in MULTI_PAGE:
        raise ValueError(f"cannot write {path}: only .tif and .pdf hold several pages")
    return kind


def _to_image(pixels: np.ndarray, float32: bool) -> Image.Image:
    if float32:
        if pixels.ndim != 2:
            raise ValueError(f"a float32 page has shape (rows, columns), not {pixels.shape}")
        return Image.fromarray(pixels.astype(np.float32))
    one_bit = pixels.dtype == bool and pixels.ndim == 2
    colour = pixels.dtype == np.uint8 and pixels.shape[2:] == (3,)
    if pixels.size and (one_bit or colour):
        return Image.fromarray(pixels)
    return Image.fromarray(np.rint(as_grey(pixels).clip(0, 1) * 255).astype(np.uint8))


def _encoder(kind: str, file: IO[bytes], folder: Path, scratch: ExitStack) -> _Encoder:
    if kind == "PDF":
        from .codecs.pdf.output import PdfEncoder  # pikepdf is slow to import

        return PdfEncoder(file, spool=scratch.enter_context(tempfile.TemporaryFile(dir=folder)))
    return TiffEncoder(file) if kind == "TIFF" else PictureEncoder(file, kind)
