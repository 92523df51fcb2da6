"""A document open in PDFium, with its forms, in memory that does not grow with the pages read."""

import io
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import BinaryIO

import pypdfium2 as pdfium
from pypdfium2 import raw

# PDFium keeps all that it has read until the document is closed, so it is opened anew after this much.
_BYTES_AN_OPENING = 2**24
# An opening takes a time in proportion to the pages, and so a longer document must read more between two.
_BYTES_A_PAGE = 2**12


class Viewer:
    def __init__(self, file: BinaryIO) -> None:
        self._file = _CountingReader(file)
        self._document = self._open()

    def __len__(self) -> int:
        return len(self._document)

    @contextmanager
    def page(self, index: int) -> Iterator[pdfium.PdfPage]:
        if self._file.count > max(_BYTES_AN_OPENING, _BYTES_A_PAGE * len(self)):
            self.close()
            self._document = self._open()
        with closing(self._document[index]) as page:
            yield page

    def close(self) -> None:
        self._document.close()

    def _open(self) -> pdfium.PdfDocument:
        document = pdfium.PdfDocument(self._file)
        # Not `init_forms`, which passes over fields that have lost their /AcroForm, as in merged documents.
        settings = raw.FPDF_FORMFILLINFO(version=2)
        document.formenv = pdfium.PdfFormEnv(raw.FPDFDOC_InitFormFillEnvironment(document, settings), settings)
        self._file.count = 0
        return document


class _CountingReader(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.count = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        length = self._file.readinto(buffer)  # type: ignore[attr-defined]
        self.count += length
        return length
