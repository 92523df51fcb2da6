"""Writing a PDF a page at a time. Pillow's own writer holds all pages, or parses the file again for each."""

import io
from typing import IO, Any

from PIL import Image
from PIL.PdfParser import PdfDict, PdfName, PdfParser

from ..page import POINTS_PER_INCH


class PdfWriter:
    """Each page is one image: Group 4 if it has 1 bit, else JPEG. Equal pages give equal bytes."""

    def __init__(self, file: IO[bytes]) -> None:
        self.pdf = PdfParser(f=file)
        self.pdf.start_writing()
        self.pdf.write_header()
        self.pdf.pages_ref = self.pdf.next_object_id(0)

    def add(self, image: Image.Image, dpi: tuple[float, float] | None) -> None:
        scale = [POINTS_PER_INCH / value for value in dpi] if dpi else [1, 1]
        width, height = round(image.width * scale[0], 6), round(image.height * scale[1], 6)
        scan = self.pdf.write_obj(
            None,
            Type=PdfName("XObject"),
            Subtype=PdfName("Image"),
            Width=image.width,
            Height=image.height,
            ColorSpace=PdfName("DeviceRGB" if image.mode == "RGB" else "DeviceGray"),
            **_encoded(image),
        )
        contents = self.pdf.write_obj(None, stream=b"q %f 0 0 %f 0 0 cm /scan Do Q\n" % (width, height))
        resources = PdfDict(XObject=PdfDict(scan=scan))
        page = self.pdf.write_page(None, Resources=resources, MediaBox=[0, 0, width, height], Contents=contents)
        self.pdf.pages.append(page)

    def finish(self) -> None:
        self.pdf.write_obj(self.pdf.pages_ref, Type=PdfName("Pages"), Count=len(self.pdf.pages), Kids=self.pdf.pages)
        self.pdf.write_xref_and_trailer(self.pdf.write_obj(None, Type=PdfName("Catalog"), Pages=self.pdf.pages_ref))


def _encoded(image: Image.Image) -> dict[str, Any]:
    data = io.BytesIO()
    if image.mode != "1":
        image.save(data, "JPEG", quality=95)
        return {"stream": data.getvalue(), "BitsPerComponent": 8, "Filter": PdfName("DCTDecode")}
    # One strip, which libtiff puts straight after the 8 bytes of its header.
    image.save(data, "TIFF", compression="group4", strip_size=(image.width + 7) // 8 * image.height)
    fax = PdfDict(K=-1, BlackIs1=True, Columns=image.width, Rows=image.height)
    return {
        "stream": data.getvalue()[8:],
        "BitsPerComponent": 1,
        "Filter": PdfName("CCITTFaxDecode"),
        "DecodeParms": fax,
    }
