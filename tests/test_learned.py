"""The learned default models, on a face that they were not trained on, and fine-tuning them."""

from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import ndimage, signal
from test_cli import run

import mrftext as mrf
from mrftext.imaging import network
from mrftext.imaging.text import _default_fonts
from mrftext.models import learned_binarize
from mrftext.pages.read import Page, read
from mrftext.pages.write import write

STIX = _default_fonts()[0]
RANDOM = np.random.default_rng(0)
INK = mrf.render_text(44, STIX)[:240, :256] < 0.5
NOISE = RANDOM.standard_normal(INK.shape)
SOFT = ndimage.gaussian_filter(1.0 * INK, 0.7)
SCAN = 0.8 - 0.6 * SOFT + 0.02 * NOISE
ROWS, COLUMNS = np.indices(INK.shape)
BAND = np.where((abs(ROWS - 120) < 45)[..., None], (0.9, 0.35, 0.3), 0.95)
CORNERS = np.minimum(ROWS, 239 - ROWS) + np.minimum(COLUMNS, 255 - COLUMNS) < 50

PAGES = {
    "plain": SCAN,
    "clean": ~INK,
    "negative": 1 - SCAN,
    "shadow": SCAN * (1 - 0.6 * np.clip((ROWS + COLUMNS - 250) / 20, 0, 1)),
    "faint": 0.8 - 0.1 * SOFT + 0.004 * NOISE,
    "bleed-through": SCAN - 0.2 * ndimage.gaussian_filter(SOFT[::-1, ::-1], 1.5),
    "coloured band": BAND * SCAN[..., None],
    "ruled": SCAN * np.where(ROWS % 53 == 46, 0.85, 1),
}


def fm(result, truth=INK):
    return mrf.metrics.f_measure(result.image < 0.5, truth)


@pytest.mark.parametrize("name", PAGES)
def test_binarize_finds_the_text(name):
    assert fm(mrf.binarize(PAGES[name])) > (99 if name == "clean" else 90)


def test_transparent_corners_over_black_are_paper():
    result = mrf.binarize(np.dstack([SCAN, np.ones(INK.shape)]) * ~CORNERS[..., None])
    assert result.image[ndimage.binary_erosion(CORNERS, border_value=1)].all()
    assert fm(result, INK & ~CORNERS) > 90


def test_a_black_frame_leaves_the_interior_unchanged():
    page = np.pad(SCAN[:140, :150], 10, constant_values=0.8)
    plain, framed = mrf.binarize(page).image, mrf.binarize(np.pad(page, 40)).image
    assert np.mean(np.pad(plain, 40, constant_values=1) != framed) < 0.003


@pytest.mark.parametrize("noise", [0, 0.01, 0.04, 0.08])
def test_blank_paper_stays_blank_and_a_page_number_survives(noise):
    paper, number = 0.8 + noise * NOISE, INK & (ROWS < 58) & (COLUMNS < 60)
    assert mrf.binarize(paper).image.mean() > 0.999
    assert fm(mrf.binarize(paper - 0.6 * ndimage.gaussian_filter(1.0 * number, 0.7)), number) > 85


@pytest.mark.parametrize("shape", [(1, 1), (7, 15)])
@pytest.mark.parametrize("level", [0.0, 1.0])
def test_plain_and_tiny_pages(shape, level):
    page = np.full(shape, level)
    np.testing.assert_array_equal(mrf.binarize(page).image, np.ones(shape))
    np.testing.assert_array_equal(mrf.denoise(page).image, page)
    np.testing.assert_allclose(mrf.superres(page).image, np.kron(page, np.ones((2, 2))), atol=0.01)


@pytest.mark.parametrize("rate", [0, 0.03, 0.1, 0.2])
def test_denoise_beats_the_median_with_the_rate_not_given(rate):
    noisy = ~INK ^ (np.random.default_rng(1).random(INK.shape) < rate)
    wrong = np.sum((mrf.denoise(noisy).image < 0.5) != INK)
    assert wrong <= (0.5 * np.sum(ndimage.median_filter(noisy, 3) == INK) if rate else 0)
    assert np.sum((mrf.denoise(~noisy).image > 0.5) != INK) == pytest.approx(wrong, rel=0.02)


def test_the_probability_of_ink_is_calibrated():
    result = mrf.denoise(~INK ^ (np.random.default_rng(1).random(INK.shape) < 0.15), uncertainty=True)
    assert mrf.calibration.reliability(result.uncertainty, INK).error < 0.05


def test_superres_is_sharp_true_to_the_frames_and_knows_its_error():
    truth = 0.1 + 0.8 * mrf.render_text(22, STIX)[:128, :128]
    lens = {"zoom": 2, "psf": 1.3, "noise": 0.02, "shifts": [(0, 0), (0.7, -0.4), (-0.5, 0.9)]}
    camera = mrf.Camera(**lens)
    frames = camera(truth) + 0.02 * RANDOM.standard_normal((3, 64, 64))
    result, near = mrf.superres(frames, uncertainty=True, **lens), ndimage.binary_dilation(truth < 0.5)
    assert result.converged
    assert mrf.metrics.rmse(result.image, truth) < 0.35 * mrf.metrics.rmse(mrf.bicubic(frames, camera), truth)
    assert np.std(camera(result.image) - frames) < 0.021
    assert 0.85 < mrf.calibration.coverage(result.image[near], result.uncertainty[near], truth[near]) < 0.97
    assert mrf.calibration.rank_correlation(result.image, result.uncertainty, truth) > 0.4
    np.testing.assert_allclose(mrf.superres(1 - frames, **lens).image, 1 - result.image, atol=0.01)


def test_tiles_agree_with_the_whole():
    page = np.tile(SCAN, (2, 2))
    assert np.mean(mrf.binarize(page, tile=256).image != mrf.binarize(page, tile=None).image) < 5e-4


def test_the_convolution_and_its_gradient_equal_scipys():
    x, matrix, weight = (RANDOM.standard_normal(shape, np.float32) for shape in [(5, 6, 2), (18, 3), (5, 6, 3)])

    def score(x, matrix):
        kernel, padded = matrix.reshape(3, 3, 2, 3), np.pad(x, [(1, 1), (1, 1), (0, 0)])
        return np.sum(weight * np.dstack([signal.correlate(padded, kernel[..., n], "valid") for n in range(3)]))

    value, slopes = jax.value_and_grad(lambda *a: (weight * network._convolve(*a)).sum(), (0, 1))(x, matrix)
    by_x = [score(step.reshape(x.shape), matrix) for step in np.eye(x.size)]
    by_matrix = [score(x, step.reshape(matrix.shape)) for step in np.eye(matrix.size)]
    np.testing.assert_allclose(
        [value, *slopes[0].ravel(), *slopes[1].ravel()], [score(x, matrix), *by_x, *by_matrix], atol=1e-4
    )


def test_the_weights_are_small():
    sizes = [path.stat().st_size for path in Path(learned_binarize.__file__).parent.glob("*.npz")]
    assert len(sizes) == 3
    assert max(sizes) < 2_000_000


@pytest.mark.slow
def test_the_command_fine_tunes_to_a_users_own_truth(tmp_path):
    bold = ndimage.binary_dilation(INK, iterations=2)
    write(tmp_path / "pairs/images/é 1.png", Page(SCAN[:120]))
    arguments = ["fit", "binarize", tmp_path / "pairs", "-o", tmp_path / "w.npz", "--steps", 15, "--rate", 0.003]
    write(tmp_path / "pairs/truth/other.tif", Page(~bold[:120]))
    assert "no partner" in run(*arguments).stderr
    (tmp_path / "pairs/truth/other.tif").rename(tmp_path / "pairs/truth/é 1.tif")
    assert run(*arguments).exit_code == 0
    assert "exists" in run(*arguments).stderr
    write(tmp_path / "page.png", Page(SCAN))
    run("binarize", tmp_path / "page.png", "-o", tmp_path / "out.png", "--set", f"weights={tmp_path / 'w.npz'}")
    unseen = read(tmp_path / "out.png")[0].pixels[120:] < 0.5
    assert mrf.metrics.f_measure(unseen, bold[120:]) > 85 > 70 > fm(mrf.binarize(SCAN), bold)


@pytest.mark.parametrize(
    ("model", "truth", "message"),
    [("learned_binarize", INK, "mostly black"), ("learned_denoise", ~INK[1:], "size"), ("chen2020", ~INK, "network")],
)
def test_bad_pairs_are_named(model, truth, message):
    with pytest.raises(ValueError, match=message):
        mrf.fine_tune(model, [(SCAN, truth)])


def test_the_polarity_can_be_set_and_wrong_weights_are_named():
    assert fm(mrf.binarize(SCAN, negative=True)) < 20
    with pytest.raises(ValueError, match="another model's"):
        mrf.binarize(SCAN, weights=Path(learned_binarize.__file__).with_name("learned_denoise.npz"))


@pytest.mark.slow
def test_fine_tuning_superres_passes_over_no_window():
    truth = 0.1 + 0.8 * mrf.render_text(30)[:240, :240]
    lens = {"psf": 1.5, "noise": 0.02, "shifts": [(0, 0), (1, 0.5)]}
    frames = mrf.Camera(3, **lens)(truth) + np.random.default_rng(0).normal(0, 0.02, (2, 80, 80))
    found = mrf.fine_tune("learned_superres", [(frames, truth)], steps=2, progress=False, **lens)  # or it warns
    assert (found.losses < 1).all()
