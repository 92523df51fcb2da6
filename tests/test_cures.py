"""What an error of the image tools or of learning suggests works on the input that raised it."""

import re
import types

import jax
import numpy as np
import pytest
from skimage import feature

import mrftext as mrf
from mrftext.jobs.loader import load
from mrftext.learning import objectives

SHARP = mrf.render_text(14)[:24, :32]
BYTES = np.rint(30 + 200 * SHARP).astype(np.uint8)
KEY = jax.random.key(0)


def suggested(pattern, call, *arguments, **keywords):
    with pytest.raises(ValueError, match=pattern) as raised:
        call(*arguments, **keywords)
    return re.search(pattern, str(raised.value)).groups()


@pytest.mark.parametrize("white", [255, 4095, 65535])
def test_dividing_by_the_white_that_is_named(white):
    page = 1.02 * SHARP - 0.01
    (named,) = suggested(r"image / (\d+)", mrf.as_grey, page * white)
    np.testing.assert_allclose(mrf.as_grey(page * white / int(named)), page, atol=1e-6)


def test_signed_samples_are_not_told_to_divide():
    signed = (BYTES.astype(np.int16) - 128) * 256
    suggested(r"np\.interp", mrf.as_grey, signed)
    np.testing.assert_allclose(mrf.as_grey(np.interp(signed, (-32768, 32512), (0, 1))), BYTES / 255, atol=1e-6)


def test_thresholding_a_page_of_bytes():
    suggested(r"mrf\.as_grey\(page\) < 0\.5", mrf.metrics.f_measure, BYTES, BYTES < 128)
    assert mrf.metrics.f_measure(mrf.as_grey(BYTES) < 0.5, BYTES < 128) == 100


def test_scoring_a_model_s_spins():
    spins = np.where(SHARP < 0.5, 1.0, -1.0)
    suggested("spins < 0", mrf.score, spins, SHARP >= 0.5)
    assert mrf.score(spins < 0, SHARP >= 0.5)["fm"] == 100


def test_canny_with_thresholds_on_another_scale():
    page = np.random.default_rng(0).integers(256, size=(24, 32))
    expected = feature.canny(page.astype(np.uint8), 1, 25.5, 51)
    suggested("astype", mrf.canny, page.astype(np.uint8), low=25.5, high=51)
    suggested("Divide the image", mrf.canny, page.tolist())
    for image, white in (page.astype(np.uint8), 1), (page.astype(float), 255), (page, 255), (page / 255, 1):
        np.testing.assert_array_equal(mrf.canny(image, low=0.1 * white, high=0.2 * white), expected)


def energies():
    x, s, labels = mrf.Real("x", (3, 4)), mrf.Spin("s", (3, 4)), mrf.Labels("l", (3, 4), 3)
    real, spins = mrf.example_fidelity(x, 0.5, beta=1), mrf.ising_coupling(s, J=0.3)
    return real, spins, mrf.potts(labels, J=0.3), real + spins + mrf.edge_gated_smoothness(x, s, alpha=1)


@pytest.mark.parametrize(
    ("kind", "unsuited"),
    [(0, "pseudo-likelihood"), (1, "implicit"), (2, "mean-field"), (3, "implicit"), (3, "pseudo-likelihood")],
)
@pytest.mark.slow
def test_the_objective_that_is_named_suits_the_energy(kind, unsuited):
    energy = energies()[kind]
    truth = {name: field.default() for name, field in energy.fields.items()}
    (named,) = suggested(r"Try '([\w-]+)'\.", objectives.OBJECTIVES[unsuited], energy, truth, KEY)
    assert jax.eval_shape(objectives.OBJECTIVES[named], energy, truth, KEY).shape == ()


def test_patches_of_the_size_that_is_named_suit_the_evidence():
    camera = mrf.Camera(3, 1.0, 0.02, [(0, 0), (1, 1)])

    def declare(frames):
        x = mrf.Real("x", camera.grid(frames))
        return mrf.observed(x, frames, camera) + mrf.smoothness(x, weight=1)

    def trace(rows, columns):
        return jax.eval_shape(lambda frames: objectives.evidence(declare, frames), np.ones((2, rows, columns)))

    assert trace(*map(int, suggested(r"(\d+)×(\d+)", trace, 32, 32))).shape == ()


def test_the_models_that_are_named_do_the_job():
    (names,) = suggested(r"one of \[(.*)\]", mrf.denoise, SHARP, model="nobody")
    assert {load(name).job for name in re.findall(r"\w+", names)} == {"denoise"}


def test_a_keyword_that_the_loss_needs_can_be_set():
    def loss(*, network, target):
        return (network["level"] - target) ** 2

    model = types.ModuleType("needy")
    vars(model).update(JOB="denoise", MARGIN=0, energy=print, loss=loss)
    vars(model).update(prepare=lambda: {"network": {"level": np.float32(1)}})
    suggested("needs 'target': set it", mrf.fine_tune, model, [(SHARP, SHARP)], progress=False)
    assert mrf.fine_tune(model, [(SHARP, SHARP)], steps=1, progress=False, target=4.0).losses[0] == 9
