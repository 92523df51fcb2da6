import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

from mrftext.pages.read import read

RGB = np.random.default_rng(0).integers(0, 256, (32, 48, 3), dtype=np.uint8)
BYTES = RGB[..., 0].copy()
GREY = BYTES / 255
BITS = BYTES > 100
WORDS = BYTES.astype(np.uint16) * 257
ORIENTATION, X_RESOLUTION, Y_RESOLUTION, UNIT, XMP = 274, 282, 283, 296, 700
TURNED = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'


def assert_reads(path, pixels, atol=1e-6):
    (page,) = read(path, colour=True)
    np.testing.assert_allclose(page.pixels, pixels, atol=atol)
    return page


def exif(tags):
    block = Image.Exif()
    block.update(tags)
    return block


@pytest.mark.parametrize("suffix", ["png", "gif", "jp2", "pgm", "tif"])
def test_a_pdf_signature_in_a_comment(tmp_path, suffix):
    path, text = tmp_path / f"a.{suffix}", PngImagePlugin.PngInfo()
    text.add_text("Comment", "from %PDF-1.7")
    Image.fromarray(BYTES).save(path, comment="from %PDF-1.7", description="from %PDF-1.7", pnginfo=text)
    if suffix == "pgm":
        path.write_bytes(path.read_bytes().replace(b"P5\n", b"P5\n# from %PDF-1.7\n", 1))
    assert b"%PDF-" in path.read_bytes()[:1024]
    assert_reads(path, GREY)


@pytest.mark.parametrize("kind", ["text", "profile", "uncompressed"])
@pytest.mark.parametrize("transparency", [{}, {"transparency": 0}])
def test_large_png_metadata(tmp_path, kind, transparency):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "x" * 9_000_000, zip=kind == "text")
    options = {"icc_profile": bytes(2_000_000)} if kind == "profile" else {"pnginfo": text}
    Image.fromarray(BYTES | 1).save(tmp_path / "a.png", **options, **transparency)
    limit = PngImagePlugin.MAX_TEXT_CHUNK
    assert_reads(tmp_path / "a.png", (BYTES | 1) / 255)
    assert limit == PngImagePlugin.MAX_TEXT_CHUNK


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize(
    ("tags", "dpi"),
    [
        ({ORIENTATION: 1}, None),
        ({X_RESOLUTION: 204, Y_RESOLUTION: 98}, (204, 98)),
        ({X_RESOLUTION: 204, Y_RESOLUTION: 98, ORIENTATION: 8}, (98, 204)),
        ({X_RESOLUTION: 100, Y_RESOLUTION: 50, UNIT: 3}, (254, 127)),
        ({X_RESOLUTION: 72, Y_RESOLUTION: 72, UNIT: 1}, None),
        ({X_RESOLUTION: 0, Y_RESOLUTION: 0}, None),
    ],
)
def test_the_resolution_in_exif(tmp_path, suffix, tags, dpi):
    Image.fromarray(BYTES).save(tmp_path / f"a.{suffix}", exif=exif(tags))
    assert read(tmp_path / f"a.{suffix}")[0].dpi == dpi


def test_a_format_s_own_resolution_comes_first_unless_it_is_a_placeholder(tmp_path):
    for own, dpi in ((300, 150), (300, 150)), ((1, 1), (200, 200)):
        Image.fromarray(BYTES).save(tmp_path / "a.jpg", dpi=own, exif=exif({X_RESOLUTION: 200, Y_RESOLUTION: 200}))
        assert read(tmp_path / "a.jpg")[0].dpi == dpi


@pytest.mark.parametrize("suffix", ["png", "webp", "jpg"])
def test_unreadable_exif_does_not_spoil_the_pixels(tmp_path, suffix):
    Image.fromarray(BYTES).save(tmp_path / f"a.{suffix}", exif=b"Exif\0\0nothing here", lossless=True, quality=100)
    assert assert_reads(tmp_path / f"a.{suffix}", GREY, atol=0.01).dpi is None


@pytest.mark.parametrize("bits", [1, 2, 4, 7, 8, 9, 12, 20])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("container", ["jp2", "j2k"])
def test_jpeg_2000_of_any_depth(tmp_path, bits, channels, container):
    white = 2**bits - 1
    samples = np.rint(RGB[..., :channels].squeeze() / 255 * white).astype(np.min_scalar_type(white))
    data = imagecodecs.jpeg2k_encode(samples, bitspersample=bits, reversible=True, codecformat=container)
    (tmp_path / "a").write_bytes(data)
    assert_reads(tmp_path / "a", samples / white)


@pytest.mark.parametrize(("bits", "dtype"), [(4, np.int8), (8, np.int8), (12, np.int16)])
def test_signed_jpeg_2000(tmp_path, bits, dtype):
    levels = np.rint(GREY * (2**bits - 1))
    signed = (levels - 2 ** (bits - 1)).astype(dtype)
    (tmp_path / "a").write_bytes(imagecodecs.jpeg2k_encode(signed, bitspersample=bits, reversible=True))
    assert_reads(tmp_path / "a", levels / (2**bits - 1))


def box(name, body):
    return struct.pack(">I", 8 + len(body)) + name + body


def with_header_boxes(data, boxes):
    start = data.index(b"jp2h") - 4
    end = start + int.from_bytes(data[start : start + 4])
    return data[:start] + box(b"jp2h", data[start + 8 : end] + boxes) + data[end:]


@pytest.mark.parametrize("bits", [2, 8])
def test_jpeg_2000_with_a_palette(tmp_path, bits):
    palette = np.uint8([[9, 9, 9], [9, 9, 9], [200, 30, 60], [255, 255, 255]])
    data = imagecodecs.jpeg2k_encode(BYTES % 4, bitspersample=bits, reversible=True, codecformat="jp2")
    data = data.replace(b"colr\1\0\0\0\0\0\x11", b"colr\1\0\0\0\0\0\x10")  # from grey to sRGB
    boxes = box(b"pclr", b"\0\4\3\7\7\7" + palette.tobytes()) + box(b"cmap", b"\0\0\1\0\0\0\1\1\0\0\1\2")
    (tmp_path / "a").write_bytes(with_header_boxes(data, boxes))
    assert_reads(tmp_path / "a", palette[BYTES % 4] / 255)


@pytest.mark.parametrize("name", [b"resc", b"resd"])
def test_the_resolution_of_jpeg_2000(tmp_path, name):
    per_metre = struct.pack(">4H2b", 39370, 1, 300, 254, -1, 4)  # down, then across
    data = imagecodecs.jpeg2k_encode(BYTES, codecformat="jp2")
    (tmp_path / "a").write_bytes(with_header_boxes(data, box(b"res ", box(name, per_metre))))
    assert read(tmp_path / "a")[0].dpi == (300, 100)


LOSSLESS = {
    "lzma": {},
    "zstd": {},
    "png": {},
    "lerc": {},
    "jpeg2000": {"reversible": True},
    "jpegxl": {"lossless": True},
}


@pytest.mark.parametrize("codec", LOSSLESS)
@pytest.mark.parametrize("samples", [BYTES, RGB], ids=["grey", "colour"])
def test_tiff_codecs(tmp_path, codec, samples):
    tifffile.imwrite(tmp_path / "a.tif", samples, compression=codec, compressionargs=LOSSLESS[codec], tile=(16, 16))
    assert_reads(tmp_path / "a.tif", samples / 255)


NOTHING = np.zeros_like(BYTES)
RAMP = np.tile(np.arange(256, dtype=np.uint16), (3, 1))
LAYOUTS = {
    "planes": (np.moveaxis(RGB, 2, 0), {"photometric": "rgb", "planarconfig": "separate"}, RGB / 255),
    "a further channel": (np.dstack([BYTES, NOTHING]), {"photometric": "minisblack", "extrasamples": [0]}, GREY),
    "white is zero, alpha": (np.dstack([~NOTHING, ~BYTES]), {"photometric": "miniswhite", "extrasamples": [2]}, GREY),
    "premultiplied grey": (np.dstack([NOTHING, ~BYTES]), {"photometric": "minisblack", "extrasamples": [1]}, GREY),
    "one bit, white is zero": (~BITS, {"photometric": "miniswhite"}, BITS),
    "CMYK of 16 bits": (np.dstack([0 * WORDS] * 3 + [~WORDS]), {"photometric": "separated"}, GREY),
    "palette": (~BYTES, {"colormap": RAMP[:, ::-1] * 257, "compression": "png"}, GREY),
    "palette of 8 bits": (~BYTES, {"colormap": RAMP[:, ::-1]}, GREY),
    "JPEG, big-endian BigTIFF": (NOTHING + 51, {"compression": "jpeg", "bigtiff": True, "byteorder": ">"}, 0.2),
    "YCbCr": (np.dstack([BYTES, NOTHING + 128, NOTHING + 128]), {"photometric": "ycbcr", "subsampling": (1, 1)}, GREY),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_tiff_layouts(tmp_path, name):
    samples, options, expected = LAYOUTS[name]
    tifffile.imwrite(tmp_path / "a.tif", samples, **options)
    assert_reads(tmp_path / "a.tif", expected)


@pytest.mark.parametrize("samples", [BYTES, WORDS, BITS], ids=["bytes", "words", "fax"])
@pytest.mark.parametrize("tags", [{}, {ORIENTATION: 1}, {ORIENTATION: 6}])
def test_xmp_turns_a_tiff_that_has_no_orientation_of_its_own(tmp_path, samples, tags):
    compression = "group4" if samples is BITS else "raw"
    image = Image.fromarray(samples)
    image.save(tmp_path / "a.tif", compression=compression, tiffinfo={XMP: TURNED, **tags}, dpi=(200, 100))
    turns = 0 if tags == {ORIENTATION: 1} else -1
    page = assert_reads(tmp_path / "a.tif", np.rot90(BITS if samples is BITS else GREY, turns))
    assert page.dpi == ((100, 200) if turns else (200, 100))


@pytest.mark.parametrize("flag", [0, 1])
@pytest.mark.parametrize("options", [{}, {"compression": "jpeg", "compressionargs": {"level": 100}}])
def test_the_page_in_a_subifd_is_turned_as_its_thumbnail_says(tmp_path, flag, options):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(BYTES[::4, ::4], subfiletype=flag, subifds=2, extratags=[(ORIENTATION, "H", 1, 6)], metadata=None)
        tiff.write(BYTES[::2, ::2], subfiletype=1, metadata=None)
        tiff.write(BYTES, resolution=(200, 100), metadata=None, **options)
    assert assert_reads(tmp_path / "a.tif", np.rot90(GREY, -1), atol=0.01).dpi == (100, 200)
    whole = (tmp_path / "a.tif").read_bytes()
    for length in range(8, len(whole), 97):
        (tmp_path / "a.tif").write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"a\.tif"):
            read(tmp_path / "a.tif")


def test_the_levels_of_a_pyramid_are_not_pages(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(BYTES, subifds=1, metadata=None)
        tiff.write(BYTES[::2, ::2], metadata=None)
    assert_reads(tmp_path / "a.tif", GREY)


def test_a_camera_s_mosaic_is_refused_by_name(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.dng") as tiff:
        tiff.write(RGB[::4, ::4], subfiletype=1, subifds=1, metadata=None)
        tiff.write(WORDS, photometric="cfa", metadata=None)
    with pytest.raises(ValueError, match="not supported: 16-bit CFA"):
        read(tmp_path / "a.dng")
