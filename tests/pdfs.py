"""Building small PDFs for the tests."""

import io
import zlib

import numpy as np
import pikepdf
from pikepdf import Dictionary, Name
from PIL import Image

WIDTH, HEIGHT = 144, 72  # 2 x 1 inches
FONTS = {"/F": {"/Type": Name.Font, "/Subtype": Name.Type1, "/BaseFont": Name.Helvetica}}
TEXT = "BT /F 14 Tf 20 30 Td (Some words) Tj ET "


def noise(dpi, seed=0):
    """A whole page of grey, in which any resampling shows."""
    return np.random.default_rng(seed).integers(0, 256, (dpi, 2 * dpi), dtype=np.uint8)


def paint(name, x=0, y=0, width=WIDTH, height=HEIGHT):
    return f"q {width:.4f} 0 0 {height:.4f} {x:.4f} {y:.4f} cm /{name} Do Q "


def encoded(pixels, kind, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def fax(bits, compression):
    file = encoded(bits, "TIFF", compression=compression, strip_size=bits.size)
    with Image.open(io.BytesIO(file)) as tiff:
        return file[tiff.tag_v2[273][0] :][: tiff.tag_v2[279][0]]


class Builder:
    def __init__(self, path):
        self.path = path
        self.pdf = pikepdf.new()

    def image(self, pixels, data=None, **entries):
        """Booleans make a stencil, which paints where they are true."""
        rows, columns = pixels.shape
        if pixels.dtype == bool:
            kind, plain = {"ImageMask": True}, np.packbits(~pixels, axis=1)
        else:
            kind, plain = {"ColorSpace": Name.DeviceGray, "BitsPerComponent": 8}, pixels
        entries = {"Filter": Name.FlateDecode, **kind, **entries}
        data = zlib.compress(plain.tobytes()) if data is None else data
        return self.pdf.make_stream(data, Subtype=Name.Image, Width=columns, Height=rows, **entries)

    def form(self, content, xobjects=None, **entries):
        resources = Dictionary(Font=FONTS, XObject=Dictionary(**xobjects or {}))
        entries = {"Subtype": Name.Form, "BBox": [0, 0, WIDTH, HEIGHT], "Resources": resources, **entries}
        return self.pdf.make_stream(content.encode(), **entries)

    def annotation(self, subtype, **entries):
        entries = {"Type": Name.Annot, "Subtype": subtype, "Rect": [0, 0, WIDTH, HEIGHT], **entries}
        return self.pdf.make_indirect(Dictionary(**entries))

    def hidden_group(self):
        group = self.pdf.make_indirect(Dictionary(Type=Name.OCG, Name="hidden"))
        self.pdf.Root.OCProperties = Dictionary(OCGs=[group], D=Dictionary(OFF=[group]))
        return group

    def page(self, content, xobjects=None, resources=None, **entries):
        """Add a page, and save the document."""
        page = self.pdf.add_blank_page(page_size=(WIDTH, HEIGHT)).obj
        page.Contents = self.pdf.make_stream(content.encode("latin-1"))
        page.Resources = Dictionary(Font=FONTS, XObject=Dictionary(**xobjects or {}), **resources or {})
        page.update(Dictionary(**entries))
        self.pdf.save(self.path, compress_streams=False)
        return self.path
