"""Encoding PDF files, in which each page is one image."""

import base64
import io
import json
from typing import IO, BinaryIO, cast

import pikepdf
from pikepdf import Dictionary, Name
from PIL import Image

from ...page import JPEG_QUALITY, POINTS_PER_INCH, Resolution
from . import fax


class PdfEncoder:
    """Builds a document with pikepdf. Equal pages give equal bytes.

    pikepdf keeps in memory the data that it is handed, but not those of a file in qpdf's JSON format, which it
    reads as it saves. So the images wait in such a file, `spool`.
    """

    def __init__(self, file: IO[bytes], spool: IO[bytes]) -> None:
        self._file = cast(BinaryIO, file)
        self._spool = cast(BinaryIO, spool)
        self._document = pikepdf.new()
        self._pages: list[pikepdf.Object] = []
        spool.write(b'{"qpdf": [{"jsonversion": 2}, {')

    def add(self, image: Image.Image, dpi: Resolution | None) -> None:
        across, down = dpi or (POINTS_PER_INCH, POINTS_PER_INCH)
        width = image.width * POINTS_PER_INCH / across
        height = image.height * POINTS_PER_INCH / down
        page = Dictionary(
            Type=Name.Page,
            Parent=self._document.Root.Pages,
            MediaBox=[0, 0, width, height],
            Resources=Dictionary(XObject=Dictionary(scan=self._spooled(image))),
            Contents=self._document.make_stream(b"q %f 0 0 %f 0 0 cm /scan Do Q" % (width, height)),
        )
        self._pages.append(self._document.make_indirect(page))

    def finish(self) -> None:
        self._spool.write(b"}]}")
        self._spool.seek(0)
        with self._document as document:
            # `document.pages.append` takes a time that grows with the pages before it.
            document.Root.Pages.Kids = pikepdf.Array(self._pages)
            document.Root.Pages.Count = len(self._pages)
            document.update_from_qpdf_json(self._spool)
            document.save(self._file, deterministic_id=True)

    def _spooled(self, image: Image.Image) -> pikepdf.Stream:
        """An empty stream, which the spool's entry of the same number will replace with the image."""
        placeholder = self._document.make_stream(b"")
        entries, data = encode_image(image)
        stream = {"dict": json.loads(entries.to_json()), "data": base64.b64encode(data).decode()}
        separator = b"," if self._pages else b""
        self._spool.write(separator + b'"obj:%s": ' % placeholder.unparse() + json.dumps({"stream": stream}).encode())
        return placeholder


def encode_image(image: Image.Image) -> tuple[Dictionary, bytes]:
    """The dictionary and data of an image XObject: Group 4 if the image has 1 bit, else JPEG."""
    entries = Dictionary(
        Type=Name.XObject,
        Subtype=Name.Image,
        Width=image.width,
        Height=image.height,
        ColorSpace=Name.DeviceRGB if image.mode == "RGB" else Name.DeviceGray,
    )
    if image.mode == "1":
        entries.BitsPerComponent = 1
        entries.Filter = Name.CCITTFaxDecode
        entries.DecodeParms = Dictionary(K=-1, BlackIs1=True, Columns=image.width, Rows=image.height)
        return entries, fax.encode(image)
    entries.BitsPerComponent = 8
    entries.Filter = Name.DCTDecode
    data = io.BytesIO()
    image.save(data, "JPEG", quality=JPEG_QUALITY)
    return entries, data.getvalue()
