"""Where masked entries are missing data, the answer is that of the other entries."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from scipy import special, stats

import mrftext as mrf
from mrftext.imaging.pictures import MISSING

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.random((8, 10))
RESULT = TRUTH + RANDOM.normal(0, 0.1, TRUTH.shape)
HOLE, OTHER_HOLE = RANDOM.random((2, *TRUTH.shape)) < 0.2
KNOWN = ~HOLE & ~OTHER_HOLE


def holed(values, hole=HOLE, rubbish=-999):
    return np.ma.array(np.where(hole, rubbish, values), mask=hole)


def test_scores_leave_them_out():
    error = np.sqrt(np.mean((RESULT - TRUTH)[KNOWN] ** 2))
    scores = mrf.score(holed(RESULT), holed(TRUTH, OTHER_HOLE, np.nan))
    assert scores == pytest.approx({"rmse": error, "psnr": -20 * np.log10(error)}, rel=1e-5)

    found, true = RESULT < 0.4, TRUTH < 0.4
    expected = 200 * (found & true)[KNOWN].sum() / (found[KNOWN].sum() + true[KNOWN].sum())
    assert mrf.metrics.f_measure(holed(2 * found - 1), holed(true, OTHER_HOLE, 128)) == pytest.approx(expected)
    assert mrf.score(holed(~found), holed(~true, OTHER_HOLE))["fm"] == pytest.approx(expected)
    with pytest.raises(ValueError, match="nothing to compare"):
        mrf.metrics.rmse(holed(RESULT), holed(TRUTH, ~HOLE))


def test_they_have_no_say_in_the_white():
    words = np.rint(4095 * TRUTH).astype(np.uint16)
    assert mrf.metrics.rmse(TRUTH, holed(words, rubbish=np.uint16(65535))) < 1e-3


def test_calibration_leaves_them_out():
    std, error = 0.05 + TRUTH / 10, np.abs(RESULT - TRUTH)
    given = holed(RESULT), holed(std, OTHER_HOLE), TRUTH
    assert mrf.calibration.coverage(*given) == np.mean((error <= stats.norm.ppf(0.95) * std)[KNOWN])
    assert mrf.calibration.rank_correlation(*given) == pytest.approx(stats.spearmanr(std[KNOWN], error[KNOWN])[0])
    found = mrf.calibration.reliability(holed(TRUTH), holed(RESULT > 0.5, OTHER_HOLE), bins=1)
    counted = KNOWN & (TRUTH > mrf.calibration.DOUBT)
    np.testing.assert_allclose(np.ravel(found), [TRUTH[counted].mean(), np.mean(RESULT[counted] > 0.5), counted.sum()])


def test_two_modes_leaves_them_out():
    np.testing.assert_allclose(mrf.two_modes(holed(np.where(TRUTH < 0.3, 0.2, 0.9))), (0.2, 0.9), atol=1e-5)


@pytest.mark.parametrize("angles", [None, [0.02]])
def test_a_camera_has_no_residual_there(angles):
    camera, x = mrf.Camera(1, 0.5, 0.1, [(0.2, -0.3)], angles), TRUTH.astype(np.float32)
    residual = jax.jit(lambda x: camera.residual(x, [holed(RESULT, rubbish=np.nan)]))(x)
    expected = np.sum((np.asarray(camera(x))[0] - RESULT)[~HOLE] ** 2) / 0.1**2
    assert np.sum(residual**2) == pytest.approx(expected, rel=1e-4)


def test_pictures_show_them():
    def marked(picture):
        return (picture == np.rint(255 * np.array(to_rgb(MISSING)))).all(axis=-1).sum()

    plain, one = (marked(mrf.side_by_side({"page": page}, 1, 1)) for page in (TRUTH, holed(TRUTH)))
    assert plain == 0 < one
    assert marked(mrf.uncertainty_picture(RESULT, TRUTH, holed(TRUTH))) > 0


def scaled(page, *, gain):
    return mrf.example_fidelity(mrf.Real("x", page.shape), gain * page, beta=1)


def spins(page, *, gain):
    return mrf.ising_field(mrf.Spin("s", page.shape), gain * page)


def first_loss(energy, pair, **options):
    return mrf.fit(energy, {"gain": 1.0}, [pair], steps=1, progress=False, **options).losses[0]


def test_fit_leaves_them_out_of_a_truth():
    expected = np.sqrt(np.mean((RESULT - TRUTH)[~HOLE] ** 2))
    assert first_loss(scaled, (RESULT, np.ma.masked_invalid(np.where(HOLE, np.nan, TRUTH)))) == pytest.approx(expected)
    true = np.where(TRUTH > 0.5, 1, -1)
    expected = -special.log_expit(2 * RESULT * true)[~HOLE].mean()
    assert first_loss(spins, (RESULT, holed(true))) == pytest.approx(expected, rel=1e-5)
    with pytest.raises(ValueError, match="only the objectives"):
        first_loss(spins, (RESULT, holed(true)), objective="pseudo-likelihood")
    with pytest.raises(ValueError, match="masked_invalid"):
        first_loss(scaled, (RESULT, np.where(HOLE, np.nan, TRUTH)))


def test_fit_says_how_to_pass_an_input_that_has_them():
    def energy(page, mask, *, gain):
        x, noise = mrf.Real("x", page.shape), jnp.where(mask, jnp.inf, 0.5**0.5)
        return mrf.observed(x, page, jnp.asarray, noise=noise) + mrf.example_fidelity(x, 0.5, beta=gain)

    data = holed(RESULT)
    with pytest.raises(ValueError, match=r"data\.filled\(0\), data\.mask"):
        first_loss(scaled, (data, TRUTH))
    best = np.where(HOLE, 0.5, (RESULT + 0.5) / 2)
    expected = np.sqrt(np.mean((best - TRUTH) ** 2))
    assert first_loss(energy, ((data.filled(0), data.mask), TRUTH)) == pytest.approx(expected, rel=1e-4)


def test_calls_that_need_every_entry_refuse_them(tmp_path):
    with pytest.raises(ValueError, match="entries are masked"):
        mrf.smooth_distance(holed(TRUTH))
    with pytest.raises(ValueError, match="entries are masked"):
        mrf.save_weights(tmp_path / "w.npz", {"w": holed(TRUTH)})
    with pytest.raises(ValueError, match="entries are masked"):
        mrf.fine_tune("learned_denoise", [(TRUTH, holed(TRUTH))])
