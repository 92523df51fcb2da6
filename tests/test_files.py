"""Reading pages from files."""

import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pypdfium2 as pdfium
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from mrftext.imaging.arrays import as_burst, as_grey
from mrftext.pages.read import Page, iter_pages, read
from mrftext.pages.write import write

quick = settings(max_examples=25, deadline=None, derandomize=True)
RGB = np.random.default_rng(0).integers(0, 256, (21, 34, 3), dtype=np.uint8)
BYTES = RGB[..., 0]
GREY = BYTES / 255
BITS = BYTES > 100
WORDS = BYTES.astype(np.uint16) * 257


def assert_reads(path, *expected, atol=1e-6):
    pages = read(path)
    for page, pixels in zip(pages, expected, strict=True):
        assert (page.pixels.dtype, page.pixels.shape) == (np.float32, pixels.shape)
        np.testing.assert_allclose(page.pixels, pixels, atol=atol)
    return pages[0]


def png(width, height, depth, colour, rows, **chunks):
    chunks = {"IHDR": struct.pack(">2I5B", width, height, depth, colour, 0, 0, 0), **chunks}
    chunks |= {"IDAT": zlib.compress(b"".join(b"\0" + row for row in rows)), "IEND": b""}
    bodies = [name.encode() + body for name, body in chunks.items()]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body)) for body in bodies
    )


@quick
@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2).map(lambda shape: (*shape, 4))))
def test_as_grey_equals_pillow_over_white(rgba):
    image = Image.fromarray(rgba)
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("L")
    np.testing.assert_allclose(as_grey(rgba), np.asarray(flat) / 255, atol=1.01 / 255)


def test_as_grey_takes_every_type_alike():
    opaque = np.full_like(BYTES, 255)
    for image in (
        GREY,
        WORDS,
        WORDS.astype(">u2"),
        BYTES[..., None],
        np.dstack([BYTES] * 3),
        np.dstack([BYTES, opaque]),
    ):
        np.testing.assert_array_equal(as_grey(image), as_grey(BYTES))
    assert as_grey([[True, False]]).tolist() == as_grey([[1, 0]]).tolist() == [[1, 0]]
    assert as_grey([[-0.25, 1.25]]).tolist() == [[-0.25, 1.25]]


@pytest.mark.parametrize(
    ("image", "message"),
    [
        ([[0.5, np.nan]], "NaN"),
        (np.ones((0, 4)), "empty"),
        (np.ones(5), "shape"),
        (np.ones((3, 8, 8)), "shape"),
        (BYTES.astype(float), "255"),
        (BYTES.astype(int), "255"),
        (np.ones((2, 2), complex), "complex"),
    ],
)
def test_as_grey_names_the_mistake(image, message):
    with pytest.raises(ValueError, match=message):
        as_grey(image)


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp", "jp2", "webp", "pgm", "gif"])
def test_the_same_page_in_each_format(tmp_path, suffix):
    Image.fromarray(BYTES).save(tmp_path / f"a.{suffix}", lossless=True)
    assert_reads((tmp_path / f"a.{suffix}").rename(tmp_path / "Página 1.JPG"), GREY)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("CMYK", "tif"), ("P", "tif"), ("P", "png"), ("I;16", "png"), ("I;16", "pgm"), ("I;16", "jp2")],
)
def test_other_modes(tmp_path, mode, suffix):
    image = Image.fromarray(WORDS) if mode == "I;16" else Image.fromarray(BYTES).convert(mode)
    image.save(tmp_path / f"a.{suffix}")
    assert_reads(tmp_path / f"a.{suffix}", GREY)


TWELVE = np.rint(GREY * 4095).astype(np.uint16)
TIFFS = {
    "white is zero": (255 - BYTES, {"photometric": "miniswhite"}),
    "16 bits, white is zero": (65535 - WORDS, {"photometric": "miniswhite", "byteorder": ">"}),
    "12 bits in 16": (TWELVE, {"compression": "lzw"}),
    "12 bits in 16, colour": (np.dstack([TWELVE] * 3), {}),
    "planes": (np.stack([WORDS] * 3), {"photometric": "rgb", "planarconfig": "separate"}),
    "tiles, BigTIFF": (BYTES, {"tile": (16, 16), "bigtiff": True, "compression": "zlib"}),
    "alpha": (np.dstack([0 * WORDS, 65535 - WORDS]), {"photometric": "minisblack", "extrasamples": [2]}),
    "premultiplied": (np.dstack([WORDS // 2] * 3 + [65535 - WORDS // 2]), {"extrasamples": [1]}),
    "float64": (GREY, {}),
    "float32 on 0-255": (BYTES.astype(np.float32), {}),
    "int32": (BYTES.astype(np.int32), {}),
}


@pytest.mark.parametrize("name", TIFFS)
def test_kinds_of_tiff(tmp_path, name):
    tifffile.imwrite(tmp_path / "a.tif", TIFFS[name][0], **TIFFS[name][1])
    assert assert_reads(tmp_path / "a.tif", GREY, atol=0.5 / 4095).dpi is None


def save_words(path, samples, bits=16):
    if path.suffix == ".pnm":
        header = f"P{5 if samples.ndim == 2 else 6} {samples.shape[1]} {len(samples)} {2**bits - 1}\n"
        path.write_bytes(header.encode() + samples.astype(">u2").tobytes())
    elif path.suffix == ".jp2":
        path.write_bytes(imagecodecs.jpeg2k_encode(samples, bitspersample=bits, reversible=True))
    else:
        path.write_bytes({".png": imagecodecs.png_encode, ".tif": imagecodecs.tiff_encode}[path.suffix](samples))


@pytest.mark.parametrize("suffix", ["png", "tif", "jp2", "pnm"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_fewer_bits_in_16(tmp_path, suffix, bits):
    path, white = tmp_path / f"a.{suffix}", 2**bits - 1
    samples = np.rint((0.1 + 0.7 * GREY) * white).astype(np.uint16)
    opaque = np.full_like(samples, 65535)
    for stored in [samples, np.dstack([samples] * 3), np.dstack([samples] * 3 + [opaque])][: 3 - (suffix == "pnm")]:
        save_words(path, stored)
        assert assert_reads(path, samples / white).white == white


def test_a_dark_page_stays_dark_if_its_depth_is_known(tmp_path):
    np.testing.assert_array_equal(as_grey((BYTES // 8).astype(np.uint16) * 257), as_grey(BYTES // 8))
    for name in "a.jp2", "a.pnm":
        for samples in TWELVE // 8, np.dstack([TWELVE // 8] * 3):
            save_words(tmp_path / name, samples, 12)
            assert assert_reads(tmp_path / name, TWELVE // 8 / 4095).white is None


def test_the_frames_of_a_burst_share_a_white():
    frames = np.array([[[300, 4090]], [[300, 4100]], [[100, 1000]]], np.uint16)
    np.testing.assert_allclose(as_burst(frames, colour=False), frames / [[[16383]], [[16383]], [[1023]]], atol=1e-6)


@pytest.mark.parametrize("photometric", [0, 1])
def test_group_4_of_either_polarity(tmp_path, photometric):
    Image.fromarray(BITS).save(tmp_path / "a.tif", compression="group4", tiffinfo={262: photometric})
    assert_reads(tmp_path / "a.tif", BITS)


def test_thumbnails_are_not_pages(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(BYTES[::4, ::4], subfiletype=1)
        tiff.write(BYTES, resolution=(100, 50), resolutionunit="centimeter")
        tiff.write(WORDS.T)
        tiff.write(BITS, photometric="minisblack")
    assert assert_reads(tmp_path / "a.tif", GREY, GREY.T, BITS).dpi == (254, 127)
    Image.fromarray(RGB).save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[Image.new("RGB", (4, 4))])
    assert len(read(tmp_path / "a.jpg")) == 1


@pytest.mark.parametrize(
    ("depth", "colour", "row", "clear", "expected"),
    [
        (4, 0, b"\x35", b"\0\3", [1, 5 / 15]),
        (16, 0, b"\0\0\x80\1", b"\0\0", [1, 0x8001 / 65535]),
        (16, 2, b"\x12\x34" * 3 + b"\x12\x35" * 3, b"\x12\x34" * 3, [1, 0x1235 / 65535]),
        (8, 3, b"\0\1", b"\x33\xff", [0.8, 0]),
    ],
)
def test_transparent_colours_become_white(tmp_path, depth, colour, row, clear, expected):
    palette = {"PLTE": bytes(6)} if colour == 3 else {}
    (tmp_path / "a.png").write_bytes(png(2, 1, depth, colour, [row], **palette, tRNS=clear))
    assert_reads(tmp_path / "a.png", np.array([expected]))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("pixels", "suffix"), [(BYTES, "png"), (BYTES, "tif"), (WORDS, "tif")])
def test_orientation(tmp_path, orientation, pixels, suffix):
    stored = Image.fromarray(BYTES)
    stored.getexif()[274] = orientation
    Image.fromarray(pixels).save(tmp_path / f"a.{suffix}", exif=stored.getexif(), dpi=(200, 100))
    page = assert_reads(tmp_path / f"a.{suffix}", np.asarray(ImageOps.exif_transpose(stored)) / 255)
    assert page.dpi == ((200, 100) if orientation < 5 else (100, 200))


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("in_form", [False, True])
def test_a_pdf_gives_its_scan_s_own_pixels(tmp_path, turns, in_form):
    with pdfium.PdfDocument.new() as document, pdfium.PdfDocument.new() as outer:
        page, scan = document.new_page(40 * 0.36, 25 * 0.72), pdfium.PdfImage.new(document)
        scan.set_bitmap(pdfium.PdfBitmap.from_pil(Image.fromarray(BYTES)))
        scan.set_matrix(pdfium.PdfMatrix().scale(34 * 0.36, 21 * 0.72).translate(2.3 * 0.36, 0.8 * 0.72))
        page.insert_obj(scan)
        page.gen_content()
        if in_form:
            form = document.page_as_xobject(0, outer).as_pageobject()
            form.transform(pdfium.PdfMatrix().scale(2, 2))
            page = outer.new_page(80 * 0.36, 50 * 0.72)
            page.insert_obj(form)
            page.gen_content()
        page.set_rotation(90 * turns)
        page.pdf.save(tmp_path / "a.pdf")
    found = assert_reads(tmp_path / "a.pdf", np.rot90(np.pad(GREY, [(3, 1), (2, 4)], constant_values=1), -turns))
    assert found.dpi == ((100, 50) if in_form else (200, 100))[:: -1 if turns % 2 else 1]


def test_a_pdf_without_a_scan_is_drawn_at_300_dpi(tmp_path):
    figure = Figure((2, 1))
    figure.text(0.5, 0.5, "typeset")
    figure.figimage(BYTES)
    figure.savefig(tmp_path / "a.pdf")
    (page,) = read(tmp_path / "a.pdf")
    assert (page.pixels.shape, page.dpi) == ((300, 600), (300, 300))
    assert page.pixels[:, 300:].min() == 0


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "jp2", "webp", "bmp", "pgm", "pdf"])
def test_a_truncated_file_is_never_misread(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    write(path, [Page(BITS), Page(GREY), Page(BITS)] if suffix in ("tif", "pdf") else Page(GREY))
    whole = path.read_bytes()
    for length in range(0, len(whole) - 40, 29):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=path.name):
            read(path)


def test_a_pdf_cut_in_its_last_revision_is_refused(tmp_path):
    for append in False, True:
        Image.fromarray(BYTES).save(tmp_path / "a.pdf", append=append)
    (tmp_path / "a.pdf").write_bytes((tmp_path / "a.pdf").read_bytes()[:-600])
    with pytest.raises(ValueError, match="truncated"):
        read(tmp_path / "a.pdf")


def test_a_long_pdf_keeps_its_pages_in_order(tmp_path):
    pages = [np.roll(BITS, n) for n in range(17)]
    write(tmp_path / "a.pdf", map(Page, pages))
    assert_reads(tmp_path / "a.pdf", *pages)


def test_what_is_no_image(tmp_path):
    (tmp_path / "notes.png").write_text("not an image")
    with pytest.raises(ValueError, match=r"notes\.png: not an image"):
        read(tmp_path / "notes.png")
    with pytest.raises(FileNotFoundError, match=r"missing\.png"):
        read(tmp_path / "missing.png")
    with pytest.raises(OSError, match=tmp_path.name):
        read(tmp_path)


def test_the_pixel_limit_is_read_from_the_header(tmp_path, monkeypatch):
    (tmp_path / "huge.png").write_bytes(png(50_000, 50_000, 8, 0, []))
    with pytest.raises(ValueError, match=r"huge\.png.*50000 x 50000.*max_pixels"):
        read(tmp_path / "huge.png")
    for name in "a.tif", "a.pdf":
        write(tmp_path / name, [Page(BITS[:5]), Page(BITS)])
        monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
        pages = iter_pages(tmp_path / name, max_pixels=BITS.size - 1)
        assert next(pages).pixels.shape == (5, 34)
        with pytest.raises(ValueError, match=r"page 2.*max_pixels"):
            next(pages)
        assert Image.MAX_IMAGE_PIXELS == 10
        monkeypatch.undo()


def test_files_and_scores_do_not_load_jax():
    modules = "mrftext.pages.read, mrftext.pages.write, mrftext.imaging.metrics"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'jax' not in sys.modules"], check=True)
