"""What the binarising networks read off a page, and the made-up pages that they are trained on."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import mrftext as mrf
from mrftext.imaging.survey import CELLS, NEUTRAL, WHITE, overview, survey
from training import contents, layout
from training.lettering import Typecase

COVER = ndimage.gaussian_filter(1 - mrf.render_text(24)[:200, :240], 0.5)
PAGE = np.float32(0.8 - 0.6 * COVER + np.random.default_rng(0).normal(0, 0.01, COVER.shape))


@pytest.mark.parametrize("exposure", [1.2, 0.3, 1 / 64])
def test_exposure_and_a_hot_pixel_change_nothing(exposure):
    hot = exposure * PAGE
    hot[3, 3] = 1
    plain, found = survey(PAGE), survey(hot)
    changed = np.abs(plain.depth.astype(int) - found.depth) > 1
    changed[3, 3] = False
    assert not changed.any()
    assert (found.contrast, found.negative) == (pytest.approx(plain.contrast, abs=0.005), False)


def test_the_paper_follows_a_shadow_and_the_hues_are_relative_to_it():
    light = np.linspace(1, 0.5, COVER.shape[1])
    paper = survey(np.float32((0.8 - 0.6 * COVER) * light)).depth[:160, :, 3]
    np.testing.assert_allclose(paper[:, 32:-32] / WHITE, np.tile(light[32:-32], (len(paper), 1)), atol=0.05)
    colour = np.where(COVER[..., None] > 0.5, np.float32([0.9, 0.1, 0.1]), np.float32([0.7, 0.8, 0.7]))
    redness = survey(mrf.as_grey(colour), colour).depth[..., 1]
    np.testing.assert_array_equal(redness, np.where(COVER > 0.5, 255, NEUTRAL))


def test_marks_with_the_grey_of_their_ground_come_out_dark():
    colour = np.where(COVER[..., None] > 0.5, np.float32([1, 0.3, 0.17]), np.float32([0.2, 0.7, 0.2]))
    np.testing.assert_array_equal(survey(mrf.as_grey(colour), colour).depth[..., 0] < WHITE / 2, COVER > 0.5)


def test_only_a_page_that_is_reversed_all_over_is_a_negative():
    assert survey(1 - PAGE).negative
    assert survey(np.float32((1 - PAGE) * np.linspace(1, 0.7, 240))).negative
    banded = np.full_like(PAGE, 0.8)
    banded[:90] = 1 - PAGE[:90]
    assert not survey(banded).negative


@given(st.integers(1, 700), st.integers(1, 700))
def test_the_overview_has_each_cells_mean(rows, columns):
    layers = np.random.default_rng(rows).integers(256, size=(rows, columns, 4), dtype=np.uint8)
    view = overview(layers)
    last = (rows - 1) // view.cell, (columns - 1) // view.cell
    cell = layers[last[0] * view.cell :, last[1] * view.cell :]
    np.testing.assert_allclose(view.planes[:3, *last], cell.mean(axis=(0, 1))[:3], atol=1)
    darkest, lightest, on_page = view.planes[3:, *last]
    assert cell[..., 0].min() <= darkest <= lightest <= cell[..., 0].max()
    assert on_page == WHITE
    assert np.count_nonzero(view.planes[-1]) == (last[0] + 1) * (last[1] + 1)
    (enlarged,) = view.enlarge([np.where(view.planes[-1], 0.2, 1)])
    assert view.planes.shape == (6, CELLS, CELLS)
    np.testing.assert_array_equal(enlarged, np.full((rows, columns), 51))


@pytest.mark.parametrize("zoom", [1, 2, 3])
def test_the_overview_is_the_same_at_any_resolution(zoom):
    rng = np.random.default_rng(0)
    layers = rng.integers(20, 236, size=(4 * CELLS, 400, 4))
    finer = layers.repeat(zoom, axis=0).repeat(zoom, axis=1)
    # Grain, which averages out over each pixel of the coarse page.
    finer[::zoom, ::zoom] -= 20
    finer[zoom - 1 :: zoom, zoom - 1 :: zoom] += 20
    cells = layers[..., 0].reshape(CELLS, 4, 100, 4)
    extremes = overview(np.uint8(finer)).planes[3:5, :, :100]
    np.testing.assert_allclose(extremes, [cells.min(axis=(1, 3)), cells.max(axis=(1, 3))], atol=1)


CASE = Typecase([(1, "", "DejaVuSerif")], "DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "DejaVuSerif-Italic")


@pytest.mark.parametrize("kind", [kind for kind in contents.KINDS if kind is not contents.photograph])
def test_the_truth_of_made_up_content_is_where_the_page_was_marked(kind):
    sheet = layout.Sheet.of(np.ones((150, 200, 3)))
    sheet.fill(np.random.default_rng(1), np.s_[10:140, 10:190], kind, 16, CASE)
    ink = sheet.ink()
    assert ink[sheet.cover > 0.7].all()
    assert not ink[sheet.cover < 0.2].any()
    assert ink.sum() == ink[10:140, 10:190].sum() > 20
    assert sheet.colour[sheet.cover > 0.9].min(axis=-1).max(initial=0) < 0.93


def test_reading_an_overview_in_mirror_images_puts_each_cell_back():
    view = overview(np.random.default_rng(0).integers(256, size=(50, 90, 4), dtype=np.uint8))
    np.testing.assert_allclose(view.read(lambda planes: planes[:2]), view.planes[:2, :13, :23], rtol=1e-5)
