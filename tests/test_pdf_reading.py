import base64
import struct
import zlib

import imagecodecs
import numpy as np
import pikepdf
import pypdfium2 as pdfium
import pytest
from pdfs import FONTS, HEIGHT, TEXT, WIDTH, Builder, encoded, fax, noise, paint
from pikepdf import Dictionary, Name

from mrftext.pages.codecs.pdf.pages import pdf_pages
from mrftext.pages.page import Page
from mrftext.pages.read import MAX_PIXELS, count_pages, read
from mrftext.pages.write import write

SCAN = noise(100)
PAPER = np.full((50, 100), 240, np.uint8)
INK = noise(400) < 40


@pytest.fixture
def build(tmp_path):
    return Builder(tmp_path / "a.pdf")


def assert_page(path, levels, dpi, atol=0.0):
    (page,) = read(path)
    assert page.dpi == pytest.approx((dpi, dpi), abs=0.1)
    np.testing.assert_allclose(np.rint(page.pixels * 255), levels, atol=atol)


@pytest.mark.parametrize("shape", [(1, 1), (1, 600), (600, 1)])
def test_a_page_one_pixel_thick_keeps_its_resolution(tmp_path, shape):
    write(tmp_path / "a.pdf", Page(np.ones(shape, bool), (600, 600)))
    assert_page(tmp_path / "a.pdf", np.full(shape, 255), 600)


@pytest.mark.parametrize("kind", ["stencil", "mask", "soft mask", "mask of one pixel", "mask in a form"])
@pytest.mark.parametrize("turns", [0, 1])
def test_text_in_a_mask_keeps_its_pixels(build, kind, turns):
    black = np.zeros((1, 1) if kind == "mask of one pixel" else PAPER.shape, np.uint8)
    if kind == "stencil":
        text = build.image(INK)
    elif kind == "soft mask":
        text = build.image(black, SMask=build.image(INK * np.uint8(255)))
    else:
        text = build.image(black, Mask=build.image(INK))
    content = paint("text")
    if kind == "mask in a form":
        text = build.form(paint("text", 0, 0, WIDTH / 2, HEIGHT / 2), {"text": text}, Matrix=[2, 0, 0, 2, 0, 0])
        content = "/text Do"
    path = build.page(paint("paper") + content, {"paper": build.image(PAPER), "text": text}, Rotate=90 * turns)
    assert_page(path, np.rot90(np.where(INK, 0, 240), -turns), 400)


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize("count", [2, 20])
def test_small_stencils_keep_their_pixels(build, inline, count):
    letter, point = INK[:14, :9], 72 / 400
    expected = np.full(INK.shape, 240)
    content = paint("paper")
    for left in range(7, 7 + 31 * count, 31):
        expected[100:114, left : left + 9][letter] = 0
        content += paint("letter", left * point, (400 - 114) * point, 9 * point, 14 * point)
    if inline:
        data = np.packbits(~letter, axis=1).tobytes().hex()
        content = content.replace("/letter Do", f"BI /W 9 /H 14 /IM true /F /AHx ID {data}> EI")
    assert_page(build.page(content, {"paper": build.image(PAPER), "letter": build.image(letter)}), expected, 400)


@pytest.mark.parametrize("rows", [1, 7])
def test_strips_meet(build, rows):
    scan = noise(130)
    strips, content = {}, ""
    for top in range(0, 130, rows):
        strip = scan[top : top + rows]
        strips[f"s{top}"] = build.image(strip)
        content += paint(f"s{top}", 0, HEIGHT * (130 - top - len(strip)) / 130, WIDTH, HEIGHT * len(strip) / 130)
    assert_page(build.page(content, strips), scan, 130)


def test_a_crop_between_pixels_does_not_resample(build):
    crop = [0.72 * pixels for pixels in (10.2, 20.2, 40.6, 50.6)]
    assert_page(build.page(paint("a"), {"a": build.image(SCAN)}, CropBox=crop), SCAN[50:80, 10:40], 100)


def test_user_unit_scales_scans_and_type(build):
    build.page(paint("a"), {"a": build.image(SCAN)}, UserUnit=2.5)
    scanned, typeset = read(build.page(TEXT, UserUnit=2))
    assert (scanned.pixels.shape, scanned.dpi) == (SCAN.shape, (40, 40))
    assert (typeset.pixels.shape, typeset.dpi) == ((600, 1200), (300, 300))


INVISIBLE = {
    "render mode": paint("a") + "3 Tr " + TEXT,
    "clipping mode": paint("a") + "7 Tr " + TEXT,
    "under the scan": TEXT + paint("a"),
    "transparent": paint("a") + "/clear gs " + TEXT,
    "in a hidden layer": paint("a") + f"/OC /off BDC {TEXT} EMC",
    "clipped": paint("a") + "0 0 1 1 re W n " + TEXT,
    "off the page": paint("a") + "1 0 0 1 500 0 cm " + TEXT,
    "spaces": paint("a") + TEXT.replace("Some words", "   "),
    "a backdrop": f"0.5 g 0 0 {WIDTH} {HEIGHT} re f " + paint("a"),
    "an image in a hidden layer": paint("a") + f"/OC /off BDC {paint('fine')} EMC",
    "an image that is optional": paint("a") + paint("optional"),
    "an image that is transparent": paint("a") + "/clear gs " + paint("fine"),
    "an image off the page": paint("a") + paint("fine", x=500),
    "an image that is only printed": paint("a") + paint("printed"),
    "an image that is not painted": paint("a"),
}


@pytest.mark.parametrize("name", INVISIBLE)
def test_what_cannot_be_seen_leaves_a_scan_as_it_is(build, name):
    off = build.hidden_group()
    membership = Dictionary(Type=Name.OCMD, OCGs=[off])
    images = {"a": build.image(SCAN), "fine": build.image(INK), "optional": build.image(INK, OC=membership)}
    for_print = Dictionary(Type=Name.OCG, Name="print", Usage=Dictionary(View=Dictionary(ViewState=Name.OFF)))
    images["printed"] = build.image(INK, OC=build.pdf.make_indirect(for_print))
    resources = {"Properties": Dictionary(off=off), "ExtGState": Dictionary(clear=Dictionary(ca=0))}
    link = build.annotation(Name.Link, Border=[0, 0, 0])
    hidden = build.annotation(Name.Stamp, F=2, AP=Dictionary(N=build.form(TEXT + paint("fine"), images)))
    assert_page(build.page(INVISIBLE[name], images, resources, Annots=[link, hidden]), SCAN, 100)


@pytest.mark.parametrize("kind", ["text", "outlines", "nested text", "stamp"])
def test_vector_content_over_a_coarse_image_is_drawn_as_on_blank_paper(build, kind):
    content = {"text": TEXT, "outlines": "20 20 0.48 30 re f", "nested text": "/words Do", "stamp": ""}[kind]
    xobjects = {"white": build.image(np.full((4, 8), 255, np.uint8)), "words": build.form(TEXT)}
    for under in "", paint("white"):
        stamps = [build.annotation(Name.Stamp, AP=Dictionary(N=xobjects["words"]))] * (kind == "stamp")
        path = build.page(under + content, xobjects, Annots=stamps)
    blank, coarse = read(path)
    assert blank.pixels.min() == 0
    assert coarse.dpi == (300, 300)
    np.testing.assert_array_equal(coarse.pixels, blank.pixels)


@pytest.mark.parametrize("dpi", [290, 400])
def test_a_fine_scan_is_not_resampled_for_a_stamp_or_a_logo(build, dpi):
    images = {"a": build.image(noise(dpi)), "logo": build.image(noise(100))}
    (page,) = read(build.page(paint("a") + TEXT + paint("logo", 0, 0, 8, 4), images))
    np.testing.assert_array_equal(np.rint(page.pixels * 255)[: dpi // 3], noise(dpi)[: dpi // 3])


def test_a_photograph_at_a_pixel_a_point_is_not_enlarged_for_a_caption(build):
    photograph = build.image(np.full((2000, 1200), 200, np.uint8))
    (page,) = read(build.page(paint("a", 0, 0, 1200, 2000) + TEXT, {"a": photograph}, MediaBox=[0, 0, 1200, 2000]))
    assert page.pixels.shape == (2000, 1200)


@pytest.mark.parametrize("place", ["pattern", "soft mask", "stamp"])
def test_a_scan_outside_the_content_keeps_its_resolution(build, place):
    scan = np.where(INK, 0, 255).astype(np.uint8)
    form = build.form(paint("a"), {"a": build.image(255 - scan if place == "soft mask" else scan)})
    fill = f"0 0 {WIDTH} {HEIGHT} re f"
    if place == "pattern":
        del form.Subtype
        form.update(Dictionary(PatternType=1, PaintType=1, TilingType=1, XStep=WIDTH, YStep=HEIGHT))
        path = build.page("/Pattern cs /p scn " + fill, resources={"Pattern": Dictionary(p=form)})
    elif place == "soft mask":
        form.Group = Dictionary(S=Name.Transparency, CS=Name.DeviceGray)
        masked = Dictionary(SMask=Dictionary(S=Name.Luminosity, G=form))
        path = build.page("/m gs " + fill, resources={"ExtGState": Dictionary(m=masked)})
    else:
        path = build.page("", Annots=[build.annotation(Name.Stamp, AP=Dictionary(N=form))])
    assert_page(path, scan, 400)


@pytest.mark.parametrize("kind", ["appearance", "no appearance", "no AcroForm", "check box", "choice"])
@pytest.mark.filterwarnings("ignore:This document has 1 form widget")
def test_filled_fields_are_shown_in_grey(build, kind):
    look = build.form(TEXT)
    entries = {
        "no appearance": {"FT": Name.Tx, "V": "Some words"},
        "choice": {"FT": Name.Ch, "Ff": 1 << 17, "V": "Some words", "Opt": ["Other", "Some words"]},
        "check box": {"FT": Name.Btn, "V": Name.Yes, "AS": Name.Yes, "AP": Dictionary(N=Dictionary(Yes=look))},
    }.get(kind, {"FT": Name.Tx, "V": "Some words", "AP": Dictionary(N=look)})
    field = build.annotation(Name.Widget, T="name", F=4, DA="/F 14 Tf 0 g", **entries)
    if kind != "no AcroForm":
        build.pdf.Root.AcroForm = Dictionary(Fields=[field], DR=Dictionary(Font=FONTS))
    build.page(paint("a"), {"a": build.image(np.full_like(PAPER, 255))}, Annots=[field])
    filled, typeset = read(build.page(TEXT), colour=True)
    assert filled.pixels.shape == (300, 600)
    ink = (1 - filled.pixels[:, :500]).sum()  # A choice has its button on the right.
    assert ink == pytest.approx((1 - typeset.pixels).sum(), rel=0.1)


def test_a_scan_can_be_read_without_what_is_set_over_it(build):
    with build.page(paint("a") + TEXT, {"a": build.image(SCAN)}).open("rb") as file:
        (page,) = (decode() for decode in pdf_pages(file, MAX_PIXELS, colour=False, images_only=True))
    np.testing.assert_array_equal(np.rint(page.pixels * 255), SCAN)


def jbig2(bits):
    """A page of one generic region in MMR, which is Group 4."""
    rows, columns = bits.shape
    page = struct.pack(">4IBH", columns, rows, 0, 0, 0, 0)
    region = struct.pack(">4IBB", columns, rows, 0, 0, 0, 1) + fax(bits, "group4")
    segments = [(48, page), (38, region)]
    return b"".join(struct.pack(">I3BI", n, kind, 0, 1, len(body)) + body for n, (kind, body) in enumerate(segments))


BITS = SCAN < 60
FAX = {"Filter": Name.CCITTFaxDecode}
CODECS = {
    "plain": (SCAN, SCAN.tobytes(), {"Filter": []}),
    "Flate": (SCAN, zlib.compress(SCAN.tobytes()), {}),
    "LZW": (SCAN, imagecodecs.lzw_encode(SCAN.tobytes()), {"Filter": Name.LZWDecode}),
    "run length": (SCAN, imagecodecs.packbits_encode(SCAN.tobytes()), {"Filter": Name.RunLengthDecode}),
    "JPEG": (SCAN, encoded(SCAN, "JPEG", quality=100), {"Filter": Name.DCTDecode}),
    "progressive JPEG in ASCII": (
        SCAN,
        base64.a85encode(encoded(SCAN, "JPEG", quality=100, progressive=True)) + b"~>",
        {"Filter": [Name.ASCII85Decode, Name.DCTDecode]},
    ),
    "JPEG 2000": (SCAN, encoded(SCAN, "JPEG2000"), {"Filter": Name.JPXDecode}),
    "Group 4": (BITS, fax(BITS, "group4"), {**FAX, "DecodeParms": {"/K": -1, "/Columns": 200}}),
    "Group 3": (BITS, fax(BITS, "group3"), {**FAX, "DecodeParms": {"/Columns": 200, "/EndOfLine": True}}),
    "Huffman": (BITS, fax(BITS, "tiff_ccitt"), {**FAX, "DecodeParms": {"/Columns": 200, "/EncodedByteAlign": True}}),
    "JBIG2": (BITS, jbig2(BITS), {"Filter": Name.JBIG2Decode}),
}
DAMAGE = {
    "empty": lambda data: b"",
    "cut in half": lambda data: data[: len(data) // 2],
    "cut near the end": lambda data: data[: len(data) * 19 // 20],
    "first sector lost": lambda data: bytes(512) + data[512:],
    "middle sector lost": lambda data: data[:1024] + bytes(512) + data[1536:],
}
# Zeros are sound data to these.
UNSEEN = {("plain", "first sector lost")}
UNSEEN |= {(codec, "middle sector lost") for codec in ("plain", "run length", "JPEG 2000")}


@pytest.mark.parametrize("codec", CODECS)
def test_every_codec_is_read(build, codec):
    pixels, data, entries = CODECS[codec]
    path = build.page(paint("a"), {"a": build.image(pixels, data, **entries)})
    assert_page(path, np.where(BITS, 0, 255) if pixels is BITS else SCAN, 100, atol=2)


@pytest.mark.parametrize(("codec", "damage"), [(c, d) for c in CODECS for d in DAMAGE if (c, d) not in UNSEEN])
@pytest.mark.parametrize("as_mask", [False, True])
def test_a_damaged_image_is_an_error(build, codec, damage, as_mask):
    pixels, data, entries = CODECS[codec]
    image = build.image(pixels, DAMAGE[damage](data), **entries)
    if as_mask:
        image = build.image(PAPER, **{"Mask" if pixels is BITS else "SMask": image})
    with pytest.raises(ValueError, match=r"a\.pdf: its image of 200 x 100 pixels cannot be decoded"):
        read(build.page(paint("a"), {"a": image}))


@pytest.mark.parametrize(("codec", "end"), [("Flate", 4), ("JPEG", 2), ("Group 4", 3)])
def test_data_that_lack_only_their_end_mark_or_run_on_are_sound(build, codec, end):
    pixels, data, entries = CODECS[codec]
    for variant in data, data[:-end], data + b"\r\n" + bytes(40) + b"left over":
        path = build.page(paint("a"), {"a": build.image(pixels, variant, **entries)})
    whole, *others = read(path)
    for other in others:
        np.testing.assert_allclose(other.pixels, whole.pixels, atol=0.02)


@pytest.mark.parametrize("entries", [{"ColorSpace": Name.Unknown}, {"Filter": Name.Unknown}, {"BitsPerComponent": 3}])
def test_an_image_of_an_unknown_kind_is_an_error(build, entries):
    with pytest.raises(ValueError, match="cannot be decoded"):
        read(build.page(paint("a"), {"a": build.image(SCAN, **entries)}))


@pytest.mark.parametrize("lost", ["image", "mask", "content"])
def test_a_lost_object_is_an_error(build, lost):
    path = build.page(paint("a"), {"a": build.image(SCAN, SMask=build.image(SCAN))})
    with pikepdf.open(path) as pdf:
        page = pdf.pages[0]
        image = page.Resources.XObject.a
        number, _ = {"image": image, "mask": image.SMask, "content": page.Contents}[lost].objgen
    data = path.read_bytes()
    start = data.index(b"\n%d 0 obj" % number) + 1
    path.write_bytes(data[:start] + bytes(40) + data[start + 40 :])
    with pytest.raises(ValueError, match="damaged"):
        read(path)


def test_a_jbig2_mask_that_is_complete_but_wrong_is_an_error(build):
    data = bytearray(jbig2(BITS))
    data[41:45] = struct.pack(">I", 2**31)  # the region's width
    image = build.image(PAPER, Mask=build.image(BITS, bytes(data), Filter=Name.JBIG2Decode))
    with pytest.raises(ValueError, match="cannot be decoded"):
        read(build.page(paint("a"), {"a": image}))


def test_damaged_content_is_an_error(build):
    content = build.pdf.make_stream(bytes(8) + zlib.compress(paint("a").encode())[8:], Filter=Name.FlateDecode)
    with pytest.raises(ValueError, match="damaged"):
        read(build.page("", {"a": build.image(SCAN)}, Contents=content))


def test_a_mask_past_the_limit_is_refused_from_its_header(build):
    path = build.page(paint("a"), {"a": build.image(PAPER, Mask=build.image(INK))})
    with pytest.raises(ValueError, match=r"800 x 400.*max_pixels"):
        count_pages(path, max_pixels=INK.size - 1)


def test_only_a_password_to_open_is_an_obstacle(build):
    path = build.page(paint("a"), {"a": build.image(SCAN)})
    build.pdf.save(path, encryption=pikepdf.Encryption(owner="owner"))
    assert_page(path, SCAN, 100)
    build.pdf.save(path, encryption=pikepdf.Encryption(owner="owner", user="user"))
    with pytest.raises(ValueError, match="needs a password"):
        read(path)


def test_bytes_before_the_signature(build):
    path = build.page(paint("a"), {"a": build.image(SCAN)})
    path.write_bytes(b"Content-Type: application/pdf\r\n\r\n" + path.read_bytes())
    assert_page(path, SCAN, 100)


def test_a_document_is_opened_anew_for_the_bytes_read_not_the_pages(build, monkeypatch):
    scans = [noise(100, seed) for seed in range(20)]
    for scan in scans:
        path = build.page(paint("a"), {"a": build.image(scan)})
    openings = []
    opened = pdfium.PdfDocument
    monkeypatch.setattr(pdfium, "PdfDocument", lambda file: openings.append(file) or opened(file))
    read(path)
    assert len(openings) == 1
    monkeypatch.setattr("mrftext.pages.codecs.pdf.viewer._BYTES_AN_OPENING", 5 * SCAN.size)
    np.testing.assert_array_equal([np.rint(page.pixels * 255) for page in read(path)], scans)
    assert len(openings) > 3
