"""Images that are compared share one white."""

import json

import numpy as np
import pytest
import tifffile
from skimage.metrics import peak_signal_noise_ratio
from typer.testing import CliRunner

import mrftext as mrf
from mrftext.cli.app import app
from mrftext.imaging.arrays import as_burst
from mrftext.pages.pairs import read_pairs

TRUTH = np.rint(300 + 3700 * mrf.render_text(14)[:24, :32]).astype(np.uint16)
RESULT = np.rint(TRUTH + np.random.default_rng(0).normal(0, 20, TRUTH.shape)).astype(np.uint16)


def with_pixel(image, value):
    changed = image.copy()
    changed[0, 0] = value
    return changed


@pytest.mark.parametrize("result", [with_pixel(RESULT, 4096), with_pixel(RESULT, 65535), RESULT // 4])
def test_a_result_takes_the_white_of_its_truth(result):
    expected = peak_signal_noise_ratio(TRUTH, result, data_range=4095)
    assert mrf.score(result, TRUTH)["psnr"] == pytest.approx(expected, abs=1e-3)
    inside = np.mean(np.abs(result - TRUTH.astype(float)) <= 1.6449 * 20)
    for std in 20, 20 / 4095, np.full_like(TRUTH, 20):
        assert mrf.calibration.coverage(result, std, TRUTH) == inside


@pytest.mark.parametrize(("words", "white"), [(with_pixel(RESULT, 4096), 4095), (RESULT, 65535)])
def test_uint16_takes_the_depth_that_matches_floats(words, white):
    expected = np.sqrt(np.mean((words - TRUTH.astype(float)) ** 2)) / white
    assert mrf.metrics.rmse(words, TRUTH / white) == pytest.approx(expected, rel=1e-4)
    assert mrf.metrics.rmse(TRUTH / white, words) == pytest.approx(expected, rel=1e-4)


def test_stretched_bytes_are_as_dark_as_they_look():
    page = (TRUTH // 16).astype(np.uint8)
    assert mrf.metrics.rmse(page // 5 * np.uint16(257), page) == pytest.approx(mrf.metrics.rmse(page // 5, page))


def test_plain_numbers_set_the_scale_of_coverage():
    inside = np.mean(np.abs(RESULT - TRUTH.astype(float)) <= 1.6449 * 20)
    assert mrf.calibration.coverage(RESULT.astype(float), 20, TRUTH) == inside
    assert mrf.calibration.coverage([-0.8, 0.9, 0.9, 0.2], 0.2, [-1, 1, 1, 1]) == 0.75


def test_a_hot_pixel_does_not_set_one_frame_apart():
    first, second = as_burst([RESULT, with_pixel(RESULT, 16000)], colour=False)
    np.testing.assert_allclose(first[1:], second[1:], rtol=1e-6)


def test_a_few_light_letters_on_black_show_their_own_white():
    dark = with_pixel(np.zeros((20, 20), np.uint16), 4090)
    first, second = as_burst([dark, with_pixel(dark, 4100)], colour=False)
    assert first.max() / second.max() == pytest.approx(4090 / 4100)
    assert mrf.metrics.rmse(dark + np.uint16(4), dark / 4095 + 1e-5) == pytest.approx(4 / 4095, rel=0.02)


def test_files_share_a_white(tmp_path):
    result = with_pixel(RESULT, 4096)
    for name, image in {"images/a.tif": TRUTH, "truth/a.tif": result}.items():
        (tmp_path / name).parent.mkdir()
        tifffile.imwrite(tmp_path / name, image)
    ran = CliRunner().invoke(app, ["score", str(tmp_path / "truth/a.tif"), str(tmp_path / "images/a.tif"), "--json"])
    expected = peak_signal_noise_ratio(TRUTH, result, data_range=4095)
    assert json.loads(ran.stdout)["psnr"] == pytest.approx(expected, abs=1e-3)
    frames, truth = read_pairs(tmp_path, bursts=True)["a"]
    np.testing.assert_allclose([frames[0], truth], [TRUTH / 4095, result / 4095], rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "inside", "white"),
    [(RESULT / 4095, 1, 4095), (RESULT, 1, 1), (RESULT, 4095, 4095)],
    ids=["floats", "grey levels", "divided by the energy"],
)
def test_fit_puts_a_truth_on_the_scale_of_the_estimate(given, inside, white):
    def energy(page, *, gain):
        return mrf.example_fidelity(mrf.Real("x", page.shape), gain * page / inside, beta=1)

    truth = with_pixel(TRUTH, 4096)
    loss = mrf.fit(energy, {"gain": 1.0}, [(given, truth)], steps=1, progress=False).losses[0]
    assert loss == pytest.approx(np.sqrt(np.mean((RESULT - truth.astype(float)) ** 2)) / white, rel=1e-3)
