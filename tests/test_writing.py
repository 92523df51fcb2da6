"""Writing pages to files."""

import subprocess
import sys

import numpy as np
import pikepdf
import pytest
import tifffile
from PIL import Image, TiffImagePlugin
from test_files import BITS, GREY, RGB, assert_reads

from mrftext.pages.read import Page, count_pages, iter_pages, read
from mrftext.pages.write import check_writable, write


@pytest.mark.parametrize("suffix", ["PNG", "tif", "bmp", "jp2", "webp", "pnm"])
@pytest.mark.parametrize("pixels", [BITS, GREY, RGB], ids=["bits", "grey", "colour"])
def test_lossless_writing(tmp_path, suffix, pixels):
    path = tmp_path / "new" / f"a.{suffix}"
    write(path, Page(pixels))
    with Image.open(path) as image:
        written = np.asarray(image.convert("RGB"))
    np.testing.assert_array_equal(written, RGB if pixels is RGB else np.dstack([np.rint(pixels * 255)] * 3))


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "bmp", "pdf"])
@pytest.mark.parametrize("pixels", [BITS, GREY], ids=["bits", "grey"])
def test_resolution_is_kept(tmp_path, suffix, pixels):
    write(tmp_path / f"a.{suffix}", Page(pixels, (600, 300)))
    assert assert_reads(tmp_path / f"a.{suffix}", pixels, atol=0.06).dpi == (600, 300)


def test_several_pages_keep_their_own_depth_and_resolution(tmp_path):
    pages = [Page(BITS, (300, 300)), Page(GREY.T * 2 - 0.5), Page(BITS.T, (204, 98))]
    for name in "a.tif", "a.pdf":
        write(tmp_path / name, iter(pages))
        assert_reads(tmp_path / name, BITS, pages[1].pixels.clip(0, 1), BITS.T, atol=0.06)
        assert count_pages(tmp_path / name) == 3
        assert [page.pixels.shape for page in iter_pages(tmp_path / name, skip={1, 2})] == [BITS.T.shape]
    assert [page.dpi for page in read(tmp_path / "a.tif")] == [(300, 300), None, (204, 98)]
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert [(page.bitspersample, page.compression) for page in tiff.pages] == [(1, 4), (8, 8), (1, 4)]


def test_a_written_pdf_is_sound_and_repeatable(tmp_path):
    pages = [Page(BITS, (300, 150)), Page(GREY), Page(RGB)]
    for name in "a.pdf", "b.pdf":
        write(tmp_path / name, pages)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.pdf", "b.pdf"]
    assert (tmp_path / "a.pdf").read_bytes() == (tmp_path / "b.pdf").read_bytes()
    with pikepdf.open(tmp_path / "a.pdf", attempt_recovery=False) as pdf:
        assert pdf.check_pdf_syntax() == []
        assert [float(side) for side in pdf.pages[0].MediaBox] == pytest.approx([0, 0, 34 * 0.24, 21 * 0.48])
        np.testing.assert_array_equal(pikepdf.PdfImage(pdf.pages[0].Resources.XObject.scan).as_pil_image(), BITS)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_memory_does_not_grow_with_the_pages_of_a_pdf(tmp_path):
    script = """
import sys, numpy as np
from mrftext.pages.write import Page, write
page = Page(np.random.default_rng(0).integers(0, 256, (500, 500), dtype=np.uint8))
for count in 4, 84:
    write(sys.argv[1], [page] * count)
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    path = tmp_path / "a.pdf"
    few, many = map(int, subprocess.check_output([sys.executable, "-c", script, path]).split())
    assert 1024 * (many - few) < path.stat().st_size / 4


def test_a_page_is_added_to_a_tiff_without_going_through_the_others(tmp_path, monkeypatch):
    reads = []
    plain = TiffImagePlugin.AppendingTiffWriter._read
    monkeypatch.setattr(TiffImagePlugin.AppendingTiffWriter, "_read", lambda *args: reads.append(1) or plain(*args))
    counts = []
    for length in 10, 100:
        pages = [np.roll(BITS, shift) for shift in range(length)]
        reads.clear()
        write(tmp_path / "a.tif", map(Page, pages))
        counts.append(len(reads))
    assert counts[1] < 12 * counts[0]
    assert_reads(tmp_path / "a.tif", *pages)


def test_float32_keeps_any_value(tmp_path):
    values = np.float32(GREY * 1000 - 7)
    write(tmp_path / "a.tif", Page(values), float32=True)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), values)


@pytest.mark.parametrize(
    ("name", "pages"),
    [("a.tif", [Page(GREY), Page(GREY * np.nan)]), ("a.png", [Page(GREY)] * 2), ("a.tif", [])],
)
def test_a_failed_write_leaves_the_old_file(tmp_path, name, pages):
    (tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match=r"NaN|several pages|no pages"):
        write(tmp_path / name, pages)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


def test_check_writable(tmp_path):
    check_writable(tmp_path / "new" / "a.TIF", pages=3, float32=True)
    assert not list(tmp_path.iterdir())
    for name, options in ("a.doc", {}), ("a", {}), ("a.png", {"pages": 2}), ("a.png", {"float32": True}):
        with pytest.raises(ValueError, match="cannot write"):
            check_writable(tmp_path / name, **options)
    (tmp_path / "file").touch()
    (tmp_path / "folder.png").mkdir()
    for name in "file/a.png", "folder.png":
        with pytest.raises(OSError, match=r"cannot write.*\.png"):
            check_writable(tmp_path / name)
