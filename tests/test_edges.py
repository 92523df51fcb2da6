import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data, feature

from mrftext.imaging.edges import canny, gradient, trace_edges
from mrftext.imaging.filters import gaussian
from mrftext.imaging.flood import flood

quick = settings(max_examples=25, deadline=None, derandomize=True)
seeds = st.integers(0, 2**32 - 1)
fast_flood = jax.jit(flood)


def noise(shape, seed=0):
    return np.random.default_rng(seed).random(shape, dtype=np.float32)


@pytest.mark.parametrize("mode", ["constant", "nearest", "reflect", "mirror"])
@pytest.mark.parametrize("sigma", [0.6, 5.0])
def test_gaussian_equals_scipy(mode, sigma):
    image = noise((2, 9, 50))
    expected = ndimage.gaussian_filter(image, sigma, mode=mode, axes=(1, 2))
    np.testing.assert_allclose(jax.jit(lambda x: gaussian(x, sigma, mode=mode))(image), expected, atol=1e-6)


def test_gaussian_normalises_inside_and_takes_a_traced_sigma():
    image = noise((9, 11))
    blurred, weight = (ndimage.gaussian_filter(x, 0.8, mode="constant", radius=1) for x in (image, image**0))
    blur = jax.jit(lambda sigma: gaussian(image, sigma, radius=1))
    np.testing.assert_allclose(blur(0.8), blurred / weight, atol=1e-6)
    np.testing.assert_array_equal(blur(0.0), image)
    with pytest.raises(ValueError, match="radius"):
        jax.jit(lambda sigma: gaussian(image, sigma))(0.8)
    with pytest.raises(ValueError, match="sigma"):
        gaussian(image, -1)


@pytest.mark.parametrize(("sigma", "low", "high"), [(1.0, 0.1, 0.2), (0.6, 0.05, 1.0), (2.5, 0.0, 0.1)])
def test_canny_equals_scikit_image_on_a_page(sigma, low, high):
    page = data.page().astype(np.float32) / 255 + 0.01 * noise((191, 384))
    expected = feature.canny(page, sigma, low, high)
    assert expected.sum() > 3000
    assert np.count_nonzero(canny(page, sigma=sigma, low=low, high=high) != expected) <= 2


@quick
@given(seeds, st.floats(0, 0.5), st.floats(0, 0.5))
def test_canny_equals_scikit_image_on_noise(seed, low, gap):
    image = noise((37, 70), seed)
    np.testing.assert_array_equal(canny(image, low=low, high=low + gap), feature.canny(image, 1, low, low + gap))


def test_batch_with_relative_thresholds_equals_loop():
    def relative(image):
        slope = gradient(image)
        return trace_edges(slope, 0.3 * slope.magnitude.max(), 0.7 * slope.magnitude.max())

    images = noise((3, 37, 70)) * np.float32([1, 0.1, 5])[:, None, None]
    for image, edges in zip(images, jax.jit(jax.vmap(relative))(images), strict=True):
        largest = float(gradient(image).magnitude.max())
        np.testing.assert_array_equal(edges, feature.canny(image, 1, 0.3 * largest, 0.7 * largest))


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (3, 3)])
def test_tiny_flat_images_have_no_edges(shape):
    edges = canny(np.ones(shape))
    assert (edges.shape, edges.dtype, edges.any()) == (shape, bool, False)


def test_canny_refuses_colour():
    with pytest.raises(ValueError, match="grey image"):
        canny(np.ones((8, 8, 3)))


@settings(quick, max_examples=12)
@given(seeds, st.floats(0.3, 0.5), st.sampled_from([(700, 801), (40, 4200)]))
def test_flood_equals_labelling(seed, density, shape):
    # Near a density of 0.41 the components are long and winding.
    values = noise(shape, seed)
    mask, start = values < density, values < 1e-4
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    np.testing.assert_array_equal(fast_flood(start, mask), np.isin(labels, labels[start]))


def test_flood_follows_a_long_contour_in_a_batch():
    snake = np.zeros((520, 520), bool)
    snake[::20] = True
    for turn, row in enumerate(range(0, 500, 20)):
        snake[row : row + 20, 0 if turn % 2 else -1] = True
    starts = np.zeros((2, *snake.shape), bool)
    starts[0, 0, 0] = True
    followed, unseeded = jax.jit(jax.vmap(flood, (0, None)))(starts, snake)
    np.testing.assert_array_equal(followed, snake)
    assert not unseeded.any()


def test_the_derivative_of_the_magnitude_is_that_of_a_length():
    image, direction = noise((9, 11)), noise((9, 11), seed=1)
    slope, change = gradient(image), gradient(direction)
    expected = (slope.down * change.down + slope.right * change.right) / np.hypot(slope.down, slope.right)
    np.testing.assert_allclose(jax.jvp(gradient, [image], [direction])[1].magnitude, expected, atol=1e-5)
    for level in 0.0, 1.0:
        assert np.isfinite(jax.jit(jax.hessian(lambda x: gradient(x).magnitude.sum()))(np.full((4, 5), level))).all()
