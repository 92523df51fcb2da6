"""The binarize and denoise jobs, and their parts."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from test_cli import run

import mrftext as mrf
from mrftext.models import howe2013
from mrftext.pages.read import Page, read
from mrftext.pages.write import write

pytestmark = pytest.mark.optimised

INK = mrf.render_text(36)[:256, :480] < 0.5
NOISE = np.random.default_rng(0).standard_normal(INK.shape)
SOFT = ndimage.gaussian_filter(1.0 * INK, 0.7)
SCAN = 0.8 - 0.6 * SOFT + 0.02 * NOISE
RAMP = np.linspace(0, 1, INK.shape[1])


def flipped(rate):
    return ~INK ^ (np.random.default_rng(1).random(INK.shape) < rate)


def matches(image, truth=INK):
    """Howe counts the pixels on an edge as ink, so strokes may be a pixel wider than the truth's."""
    ink, near = image < 0.5, ndimage.binary_dilation(truth, np.ones((3, 3)))
    return ink[truth].mean() > 0.97 and near[ink].mean() > 0.99 and ink.sum() < 1.45 * truth.sum()


def howe(page):
    return mrf.binarize(page, model="howe2013").image


PAGES = {
    "plain": SCAN,
    "negative": 1 - SCAN,
    "shadow": SCAN * (1 - 0.6 * (RAMP > 0.5) * np.minimum(20 * RAMP - 10, 1)),
    "faint": 0.8 - 0.1 * SOFT + 0.004 * NOISE,
    "bleed-through": SCAN - 0.2 * ndimage.gaussian_filter(SOFT[::-1, ::-1], 1.5),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PAGES)
def test_howe_finds_the_text(name):
    assert matches(howe(PAGES[name]))


def test_a_binary_page_comes_back():
    assert mrf.metrics.f_measure(howe(~INK) < 0.5, INK) > 99


def test_a_black_frame_is_not_ink_and_bold_type_is():
    page, truth = np.pad(SCAN, ((40, 40), (0, 0)), constant_values=0.03), np.pad(INK, ((40, 40), (0, 0)))
    page[120:170, 200:250], truth[120:170, 200:250] = 0.2, True
    result = howe(page)
    assert matches(result, truth)
    assert not result[122:168, 202:248].any()


@pytest.mark.parametrize("noise", [0, 0.01, 0.04])
def test_blank_paper_stays_blank_and_a_lone_mark_survives(noise):
    paper, mark = 0.8 + noise * NOISE, np.zeros_like(INK)
    assert howe(paper).mean() > 0.999
    mark[200:220, 100:104] = True
    assert matches(howe(paper - 0.6 * ndimage.gaussian_filter(1.0 * mark, 0.7)), mark)


@pytest.mark.parametrize(("job", "shape"), [(mrf.binarize, (1, 1)), (mrf.denoise, (1, 1)), (mrf.binarize, (2, 40))])
def test_tiny_pages(job, shape):
    np.testing.assert_array_equal(job(np.ones(shape)).image, np.ones(shape))


@pytest.mark.slow
def test_tiles_agree_with_the_whole():
    found = howe2013.prepare(mrf.as_grey(SCAN))
    whole = mrf.compile(howe2013.energy(SCAN, **{name: found[name] for name in ("flat", "edges", "field", "c")})).map()
    for tile in (128, 1024):
        assert np.mean((mrf.binarize(SCAN, model="howe2013", tile=tile).image < 0.5) != (whole["s"] > 0)) < 5e-4


def test_the_most_stable_rung_lies_between_two_peaks():
    changes = [50, 400, 60, 9, 200, 2]
    masks = np.arange(1000) < np.cumsum([0, *changes])[:, None, None]
    assert mrf.documents.most_stable(masks) == 3.5


def test_chen_beats_the_median():
    noisy = flipped(0.1)
    result = mrf.denoise(noisy, model="chen2020")
    assert result.settings["rate"] == pytest.approx(0.1, abs=0.01)
    assert np.sum((result.image < 0.5) != INK) < 0.8 * np.sum(ndimage.median_filter(noisy, 3) == INK)


def test_a_clean_page_keeps_its_dots_and_hairlines():
    page = np.ones(INK.shape, bool)
    page[:128] = ~INK[:128]
    page[140, 10:200] = page[150:200:10, 10:200:20] = page[range(150, 250), range(300, 400)] = False
    np.testing.assert_array_equal(mrf.denoise(page, model="chen2020").image, page)


@pytest.mark.parametrize("plane", [8, 6])
def test_with_every_stage_off_the_bit_plane_comes_back(plane):
    grey = np.random.default_rng(2).integers(0, 256, (20, 30), np.uint8)
    result = mrf.denoise(grey, model="chen2020", plane=plane, sweeps=0, steps=0, ratio=0.5)
    np.testing.assert_array_equal(result.image, np.unpackbits(grey[..., None], axis=-1)[..., 8 - plane])


def test_the_diffusion_equals_the_papers_formula():
    d = start = mrf.signed_distance(INK[:40, :50]).astype(float)
    kappa = None
    for _ in range(5):
        p = np.pad(d, 1, mode="edge")
        slope = np.stack(np.gradient(p), -1)[1:-1, 1:-1]
        outer = slope[..., None] * slope[..., None, :]
        values, vectors = np.linalg.eigh(ndimage.gaussian_filter(outer, 1.5, radius=2, mode="nearest", axes=(0, 1)))
        kappa = kappa or 20 / np.sqrt(values[..., 0].clip(0)).std()
        weights = (1 + kappa * values.sum(-1, keepdims=True)) ** -np.array([0.5, 1])
        mixed = np.gradient(np.gradient(p, axis=0), axis=1)[1:-1, 1:-1]
        hessian = np.array([[np.diff(p, 2, 0)[:, 1:-1], mixed], [mixed, np.diff(p, 2, 1)[1:-1]]])
        d = d + 0.25 * np.einsum("rck,rcik,rcjk,ijrc->rc", weights, vectors, vectors, hessian)
    np.testing.assert_allclose(mrf.smooth_distance(start, steps=5), d, atol=2e-3)


def test_folders(tmp_path):
    scans, out = tmp_path / "scans", tmp_path / "scans" / "out"
    for name in ("a.png", "a.TIF", "sub/é b.bmp"):
        write(scans / name, Page(SCAN, (300, 300)))
    write(scans / "book.tif", [Page(SCAN), Page(SCAN[::-1])])
    (scans / "broken.png").write_bytes((scans / "a.png").read_bytes()[:999])
    (scans / "notes.txt").write_text("not a page")
    for _ in range(2):
        result = run("binarize", scans, "-o", out, "--model", "howe2013")
        assert result.exit_code == 1
        assert "broken.png" in result.stderr
        names = {path.relative_to(out).as_posix() for path in out.rglob("*.*")}
        assert names == {"a.png.png", "a.TIF.png", "book.tif", "sub/é b.png", "report.jsonl"}
    assert matches(read(out / "book.tif")[1].pixels, INK[::-1])
    with Image.open(out / "a.png.png") as image:
        assert (image.mode, round(image.info["dpi"][0])) == ("1", 300)
    assert "is an input" in run("denoise", scans / "sub", scans / "book.tif", "-o", scans).stderr


def test_the_command_denoises_and_scores(tmp_path):
    write(tmp_path / "noisy.png", Page(flipped(0.1)))
    write(tmp_path / "truth.png", Page(~INK))
    assert run("denoise", tmp_path / "noisy.png", "-o", tmp_path / "clean.tif", "--seed", 3).exit_code == 0
    np.testing.assert_array_equal(read(tmp_path / "clean.tif")[0].pixels, mrf.denoise(flipped(0.1), seed=3).image)
    assert "pseudo-FM (2010)" in run("score", tmp_path / "clean.tif", tmp_path / "truth.png").stdout


def test_the_probability_of_ink_is_calibrated(tmp_path):
    write(tmp_path / "in" / "a.png", Page(flipped(0.1)))
    arguments = ["-o", tmp_path / "out", "--uncertainty", tmp_path / "maps", "--model", "chen2020"]
    assert run("denoise", tmp_path / "in", *arguments).exit_code == 0
    found = mrf.calibration.reliability(read(tmp_path / "maps" / "a.tif")[0].pixels, INK)
    assert len(found.pixels) == 10
    assert found.error < 0.08


def test_the_reliability_by_hand():
    found = mrf.calibration.reliability([0, 0, 0.25, 0.25, 0.25, 0.25, 1], [0, 1, 1, 1, 0, 0, 1])
    assert found.error == pytest.approx((1 + 4 * 0.25 + 0) / 6)
