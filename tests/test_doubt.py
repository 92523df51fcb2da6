"""The doubt rises with the share of a page's content that the result lacks, however sure the model is."""

import tracemalloc
from types import ModuleType

import numpy as np
import pytest
from scipy import ndimage

import mrftext as mrf
from mrftext.jobs.doubt import with_losses

WORD = np.pad(mrf.render_text(22)[:40, :120] < 0.5, 4)
INK = np.tile(WORD, (4, 2))
"""Four equal lines, so that erasing one loses a quarter."""
ROWS = np.indices(INK.shape)[0]
SOFT = ndimage.gaussian_filter(np.float32(INK), 0.6)
NOISE = np.random.default_rng(0).standard_normal(INK.shape, np.float32)
SCAN = 0.85 - 0.7 * SOFT + 0.01 * NOISE
RED, GREEN = np.float32([1, 0.3, 0.17]), np.float32([0.2, 0.7, 0.2])


def without(lines):
    return INK & (lines * len(WORD) <= ROWS)


def hot(page):
    page = page.copy()
    page[0, 4] = 1
    return page


def lost(page, ink, job="binarize"):
    return with_losses(0.0, job, mrf.as_grey(page), page if page.ndim == 3 else None, ink)


def threshold(job):
    """A model that is sure of every pixel."""

    def energy(page, *, level=0.5):
        return mrf.ising_field(mrf.Spin("s", page.shape), 1e4 * (level - page))

    module = ModuleType("threshold")
    vars(module).update(JOB=job, energy=energy, options=lambda: None, start=lambda page, *, level: level - page)
    return module


PAGES = {
    "scan": SCAN,
    "one bit": np.float32(~INK),
    "negative": 1 - SCAN,
    "faint": 0.8 - 0.12 * SOFT + 0.002 * NOISE,
    "dim, with a hot pixel": hot(SCAN / 64),
    "red on green of one grey": GREEN + (RED - GREEN) * SOFT[..., None],
}


@pytest.mark.parametrize("name", PAGES)
def test_the_share_of_erased_lines_is_found(name):
    found = [lost(PAGES[name], without(lines)) for lines in range(5)]
    assert found[0] == 0
    np.testing.assert_allclose(found, [0, 0.25, 0.5, 0.75, 1], atol=0.02)


def test_bolder_or_reversed_ink_is_no_loss():
    assert lost(SCAN, ndimage.binary_dilation(INK)) < 0.02
    assert lost(SCAN, ~INK) == 0


@pytest.mark.parametrize("noise", [0, 0.002, 0.02, 0.08])
def test_blank_paper_with_a_shadow_and_a_hot_pixel_has_nothing_to_lose(noise):
    paper = np.clip(0.7 - 0.3 * np.float32(ROWS / len(ROWS)) + noise * NOISE, 0, 1)
    assert lost(hot(paper), np.zeros_like(INK)) == 0


@pytest.mark.parametrize("start", range(100, 104))
def test_a_rule_is_seen_wherever_it_falls_among_the_cells(start):
    page = np.ones((400, 400), np.float32)
    page[start : start + 2] = 0
    for turned in page, page.T:
        assert lost(turned, np.zeros(page.shape, bool)) > 0.9


def test_denoising_may_remove_flips_but_not_dots():
    noisy = INK ^ (np.random.default_rng(1).random(INK.shape) < 0.05)
    assert lost(np.float32(~noisy), INK, "denoise") < 0.005
    assert lost(np.float32(~noisy), without(4), "denoise") > 0.1
    leaders = np.zeros_like(INK)
    leaders[1 :: len(WORD), ::4] = True
    dotted = INK | leaders
    for page, ink in (~dotted, INK), (dotted, ~INK):
        assert lost(np.float32(page), ink, "denoise") == pytest.approx(leaders.sum() / dotted.sum())


@pytest.mark.parametrize("job", ["binarize", "denoise"])
def test_a_sure_model_is_doubted_for_the_pale_line_that_it_drops(job):
    run, model = getattr(mrf, job), threshold(job)
    black = np.float32(0.9 - 0.8 * INK)
    pale = np.where(INK & ~without(1), np.float32(0.7), black)
    assert run(black, model=model).doubt == pytest.approx(0, abs=1e-6)
    assert run(pale, model=model).doubt == pytest.approx(0.25, abs=0.02)


def test_the_job_reads_the_colour_for_a_model_that_does_not():
    assert mrf.binarize(PAGES["red on green of one grey"], model=threshold("binarize"), level=0.1).doubt > 0.95


def test_the_models_errors_and_the_losses_combine_below_one():
    assert with_losses(0.6, "binarize", SCAN, None, without(2)) == pytest.approx(0.8, abs=0.01)


def test_an_a4_page_needs_under_two_bytes_a_pixel():
    colour, ink = np.ones((3508, 2480, 3), np.float32), np.zeros((3508, 2480), bool)
    colour[::50] = 0
    tracemalloc.start()
    with_losses(0.0, "binarize", colour[..., 0], colour, ink)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * ink.size
