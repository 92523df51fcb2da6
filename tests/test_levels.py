import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from skimage import data

from mrftext.imaging.levels import levels, shading
from mrftext.imaging.text import render_text, text_size

LARGE = render_text(30)[:256, :256]


def noisy(image, noise):
    return image + np.random.default_rng(0).normal(0, noise, image.shape)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(0, 0.4), st.floats(0.7, 1), st.floats(0, 0.05), st.booleans())
def test_levels_of_sharp_text_of_either_polarity(ink, paper, noise, negative):
    if negative:
        ink, paper = paper, ink
    assert levels(noisy(ink + (paper - ink) * LARGE, noise)) == pytest.approx((ink, paper), abs=0.015)


def test_a_lone_word_gives_the_ink():
    page = np.ones((800, 800))
    page[700:736, 400:460] = LARGE[:36, :60]
    assert levels(noisy(0.3 + 0.5 * page, 0.03)) == pytest.approx((0.3, 0.8), abs=0.03)


def test_a_black_frame_is_not_the_ink():
    page = np.pad(0.4 + 0.5 * LARGE, 40)
    assert levels(noisy(page, 0.02)) == pytest.approx((0.4, 0.9), abs=0.02)


def test_blur_leaves_the_paper_level():
    ink, paper = levels(noisy(ndimage.gaussian_filter(0.1 + 0.8 * LARGE, 1.5), 0.02))
    assert paper == pytest.approx(0.9, abs=0.005)
    assert 0.1 < ink < 0.35


@pytest.mark.parametrize(("level", "noise", "ink"), [(0.8, 0, 0), (0.8, 0.05, 0), (1, 0, 0), (0, 0, 1)])
def test_blank_pages(level, noise, ink):
    assert levels(noisy(np.full((300, 300), level), noise)) == pytest.approx((ink, level), abs=0.003)


@pytest.mark.parametrize(("blur", "noise", "shape"), [(0, 0.05, (1, 1)), (1, 0.02, (1, 1)), (0, 0.02, (3, 3))])
def test_shading_is_unbiased_under_dense_text(blur, noise, shape):
    text = ndimage.gaussian_filter(np.tile(render_text(14), shape), blur)
    down, across = np.indices(text.shape) / len(text)
    light = 0.5 + 0.3 * across + 0.15 * np.sin(3 * down)
    error = shading(noisy(light * (0.1 + 0.9 * text), noise)) - light
    assert abs(error.mean()) < 0.003
    assert error.std() < 0.005


def test_shading_flattens_a_real_page():
    page = data.page() / 255
    paper = np.median((page / shading(page))[100:].reshape(-1, 8, 48), axis=(0, 2))
    np.testing.assert_allclose(paper, 1, atol=0.05)  # Unflattened, the left is half as bright as the right.


@settings(max_examples=40, deadline=None, derandomize=True)
@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=12)))
def test_any_small_image_gets_usable_answers(image):
    ink, paper = levels(image)
    assert abs(ink - paper) > 0.019
    ground = shading(image)
    assert (ground.shape, ground.dtype) == (image.shape, np.float32)
    assert np.isfinite(ground).all()
    assert 1 <= text_size(image) <= 250
