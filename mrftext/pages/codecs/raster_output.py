"""Encoding image files with Pillow."""

from typing import IO

from PIL import Image, TiffImagePlugin

from ..page import JPEG_QUALITY, Resolution

_OPTIONS: dict[str, dict[str, object]] = {"JPEG": {"quality": JPEG_QUALITY}, "WEBP": {"lossless": True}}


class PictureEncoder:
    """Writes the one page of a file in the format that Pillow calls `kind`."""

    def __init__(self, file: IO[bytes], kind: str) -> None:
        self._file = file
        self._kind = kind

    def add(self, image: Image.Image, dpi: Resolution | None) -> None:
        if self._kind == "JPEG2000" and image.mode == "1":
            image = image.convert("L")
        image.save(self._file, self._kind, **_OPTIONS.get(self._kind, {}), **_stated(dpi))

    def finish(self) -> None:
        """The file is complete with its page."""


class TiffEncoder:
    """Writes a TIFF a page at a time: Group 4 if the page has 1 bit, else Deflate."""

    def __init__(self, file: IO[bytes]) -> None:
        self._tiff = _TiffAppender(file)

    def add(self, image: Image.Image, dpi: Resolution | None) -> None:
        compression = "group4" if image.mode == "1" else "tiff_adobe_deflate"
        image.save(self._tiff, "TIFF", compression=compression, **_stated(dpi))
        self._tiff.newFrame()

    def finish(self) -> None:
        self._tiff.close()


class _TiffAppender(TiffImagePlugin.AppendingTiffWriter):
    """Seeks the end of the chain of pages from where it last was. Pillow starts at the first page every time."""

    _last_link: int | None = None

    def skipIFDs(self) -> None:
        if self._last_link is not None:
            self.f.seek(self._last_link)
        super().skipIFDs()
        self._last_link = self.whereToWriteNewIFDOffset

    def __del__(self) -> None:
        """After a failed write the file is closed already, and there is no page to finish."""


def _stated(dpi: Resolution | None) -> dict[str, Resolution]:
    return {"dpi": dpi} if dpi else {}
