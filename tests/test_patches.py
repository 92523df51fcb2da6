import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist

import mrftext as mrf


def texture(seed, shape):
    return gaussian_filter(np.random.default_rng(seed).normal(0.5, 1, shape), 1.2).astype(np.float32)


def numbered(example, size=5, **options):
    """An index whose values are the patches' numbers."""
    inner = np.subtract(example.shape, size - 1)
    numbers = np.pad(np.arange(inner.prod()).reshape(inner), size // 2)
    return mrf.patch_index([example], [numbers], size=size, **options)


def distances(image, example, size=5, centre=True):
    """From each pixel's patch to each example patch."""
    used = np.arange(size**2) != (-1 if centre else size**2 // 2)
    padded = np.pad(image, size // 2, mode="edge")
    return cdist(*(sliding_window_view(a, (size, size)).reshape(-1, size**2)[:, used] for a in (padded, example)))


def ranks(table, answers):
    """How many examples are plainly nearer than each answer."""
    chosen = table[np.arange(len(table)), np.ravel(answers).astype(int)]
    return np.sum(table**2 < chosen[:, None] ** 2 - 1e-5, axis=1)


@settings(max_examples=4)
@given(st.integers(1, 40), st.integers(1, 40), st.integers(5, 90), st.sampled_from([3, 5]), st.booleans())
def test_the_exact_search_equals_brute_force(rows, columns, side, size, centre):
    image, example = texture(rows, (rows, columns)), texture(99, (side, 100))
    answers = mrf.nearest_patch(image, numbered(example, size, centre=centre))
    assert not ranks(distances(image, example, size, centre), answers).any()


IMAGE, EXAMPLE = texture(1, (30, 41)), texture(2, (110, 120))


def test_a_shortlist_finds_most_answers_and_a_longer_one_more():
    table, index = distances(IMAGE, EXAMPLE), numbered(EXAMPLE)
    short, long = (np.mean(ranks(table, mrf.nearest_patch(IMAGE, index, probes=n)) == 0) for n in (4, 32))
    assert 0.3 < short < long
    assert long > 0.95


@pytest.mark.slow
def test_many_queries_and_many_cells_of_text():
    """Several batches of queries, several groups of cells, and blank paper, where the boxes are thinnest."""
    text, rng = mrf.render_text(14), np.random.default_rng(0)
    example = gaussian_filter(text[:160, :160], 0.6)
    image = (text[200:460, 200:461] + rng.normal(0, 0.03, (260, 261))).astype(np.float32)
    index = numbered(example)
    assert index.used > 32
    found = np.asarray(mrf.nearest_patch(image, index))
    for rows in (slice(0, 3), slice(257, 260)):
        strip = np.pad(image, ((2, 2), (0, 0)), mode="edge")[rows.start : rows.stop + 4]
        assert not ranks(distances(strip, example)[2 * 261 : -2 * 261], found[rows]).any()


def test_jitter_moves_the_queries_but_not_the_test_of_flatness():
    index = numbered(EXAMPLE)
    assert not ranks(distances(IMAGE, EXAMPLE), mrf.nearest_patch(IMAGE / 2, index, jitter=IMAGE / 2)).any()
    np.testing.assert_array_equal(mrf.nearest_patch(0 * IMAGE, index, jitter=IMAGE, flat=0.001), 0)


def test_flat_patches_get_their_mean():
    image = np.where(np.arange(41) < 20, 0.3, IMAGE)
    found = mrf.nearest_patch(image, numbered(EXAMPLE), flat=0.001)
    np.testing.assert_allclose(found[:, :18], 0.3, rtol=1e-5)
    assert not ranks(distances(image, EXAMPLE), found).reshape(IMAGE.shape)[:, 18:].any()


@pytest.mark.parametrize(
    ("images", "message"), [([], "at least one"), ([np.ones((3, 9))], "at least 5×5"), ([IMAGE * np.nan], "NaN")]
)
def test_bad_examples(images, message):
    with pytest.raises(ValueError, match=message):
        mrf.patch_index(images)
