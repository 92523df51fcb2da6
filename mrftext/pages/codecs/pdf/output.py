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
        self._first_number = len(self._document.objects) + 1
        self._dpis: list[Resolution | None] = []
        spool.write(b'{"qpdf": [{"jsonversion": 2}, {')

    def add(self, image: Image.Image, dpi: Resolution | None) -> None:
        # The page is made later: small lasting objects among the images' buffers would fragment the heap.
        entries, data = encode_image(image)
        stream = {"dict": json.loads(entries.to_json()), "data": base64.b64encode(data).decode()}
        separator = "," if self._dpis else ""
        number = self._first_number + len(self._dpis)
        self._spool.write(f'{separator}"obj:{number} 0 R": {json.dumps({"stream": stream})}'.encode())
        self._dpis.append(dpi)

    def finish(self) -> None:
        self._spool.write(b"}]}")
        self._spool.seek(0)
        with self._document as document:
            document.update_from_qpdf_json(self._spool)
            numbered = enumerate(self._dpis, self._first_number)
            pages = [self._page(document.get_object(number, 0), dpi) for number, dpi in numbered]
            # `document.pages.append` takes a time that grows with the pages before it.
            document.Root.Pages.Kids = pikepdf.Array(pages)
            document.Root.Pages.Count = len(pages)
            document.save(self._file, deterministic_id=True)

    def _page(self, scan: pikepdf.Object, dpi: Resolution | None) -> pikepdf.Object:
        across, down = dpi or (POINTS_PER_INCH, POINTS_PER_INCH)
        width = int(scan.Width) * POINTS_PER_INCH / across
        height = int(scan.Height) * POINTS_PER_INCH / down
        page = Dictionary(
            Type=Name.Page,
            Parent=self._document.Root.Pages,
            MediaBox=[0, 0, width, height],
            Resources=Dictionary(XObject=Dictionary(scan=scan)),
            Contents=self._document.make_stream(b"q %f 0 0 %f 0 0 cm /scan Do Q" % (width, height)),
        )
        return self._document.make_indirect(page)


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
