import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from skimage.filters import threshold_niblack
from skimage.morphology import thin

from mrftext.imaging import metrics

quick = settings(max_examples=30, deadline=None, derandomize=True)
mask_pairs = array_shapes(min_dims=2, max_dims=2, max_side=20).flatmap(lambda shape: arrays(bool, (2, *shape)))


def grey_pair(shape=(40, 50)):
    random = np.random.default_rng(0)
    truth = ndimage.gaussian_filter(random.random(shape), 1)
    return truth + random.normal(0, 0.03, shape), truth


def test_rmse_and_psnr_by_hand():
    result, truth = np.float32([[0.5, 0.1], [1, 0]]), np.float32([[0.3, 0.1], [1, 0]])
    assert metrics.rmse(result, truth) == pytest.approx(0.1)
    assert metrics.psnr(result, truth) == pytest.approx(20)
    assert metrics.psnr(result > 0.4, truth > 0.4) == pytest.approx(10 * math.log10(4))
    assert metrics.rmse(np.uint8([[0, 255]]), np.uint8([[255, 0]])) == 1


def test_ssim_of_one_window_equals_the_formula():
    x, y = grey_pair((7, 7))
    (xx, xy), (_, yy) = np.cov(x.ravel(), y.ravel())
    brightness = (2 * x.mean() * y.mean() + 1e-4) / (x.mean() ** 2 + y.mean() ** 2 + 1e-4)
    assert metrics.ssim(x, y) == pytest.approx(brightness * (2 * xy + 9e-4) / (xx + yy + 9e-4), rel=1e-5)


def test_rmseb_equals_a_search_with_scikit_image():
    result, truth = grey_pair()
    ink = truth < threshold_niblack(truth, 15, 0.2)
    errors = [
        np.mean((result < threshold_niblack(result, window, k)) != ink)
        for window, k in itertools.product((7, 11, 15, 21, 31), np.linspace(-1, 2, 61))
    ]
    assert metrics.rmseb(result, truth) == pytest.approx(math.sqrt(min(errors)))
    assert metrics.rmseb(0.2 + 0.5 * truth, truth) == 0


@quick
@given(mask_pairs)
def test_drd_equals_the_definition(masks):
    result, truth = masks
    window = {(i, j): 1 / math.hypot(i, j) for i in range(-2, 3) for j in range(-2, 3) if i or j}
    rows, columns = truth.shape
    total = sum(
        weight
        for (r, c), ((i, j), weight) in itertools.product(np.argwhere(result != truth), window.items())
        if 0 <= r + i < rows and 0 <= c + j < columns and truth[r + i, c + j] != result[r, c]
    )
    corners = itertools.product(range(0, rows - 7, 8), range(0, columns - 7, 8))
    blocks = sum(0 < truth[r : r + 8, c : c + 8].sum() < 64 for r, c in corners)
    assert metrics.drd(result, truth) == pytest.approx(total / sum(window.values()) / max(blocks, 1))


def test_f_measures_equal_the_definitions():
    result, truth = (image < 0.48 for image in grey_pair())
    assert metrics.f_measure(result, truth) == pytest.approx(
        200 * (result & truth).sum() / (result.sum() + truth.sum())
    )
    precision, recall = truth[result].mean(), result[thin(truth)].mean()
    assert metrics.pseudo_f_measure(result, truth) == pytest.approx(200 / (1 / precision + 1 / recall))


@quick
@given(mask_pairs)
def test_scores_are_defined_for_any_masks(masks):
    result, truth = masks
    assert not np.isnan(list(metrics.score(result, truth).values())).any()
    perfect = {"rmse": 0, "rmseb": 0, "psnr": math.inf, "ssim": 1, "fm": 100, "pseudo_fm": 100, "drd": 0}
    assert metrics.score(truth, truth) == pytest.approx(perfect)


@pytest.mark.parametrize("measure", [metrics.f_measure, metrics.pseudo_f_measure])
def test_empty_masks(measure):
    empty, some = np.zeros((9, 9), bool), np.eye(9, dtype=bool)
    assert (measure(empty, empty), measure(empty, some), measure(some, empty)) == (100, 0, 0)


def test_score_takes_the_darker_level_for_ink():
    result, truth = grey_pair()
    assert set(metrics.score(result, truth > 0.45)) == {"rmse", "rmseb", "psnr", "ssim"}
    scores = metrics.score(np.where(result < 0.45, 0.6, 0.9), truth >= 0.45)
    assert scores["fm"] == metrics.f_measure(result < 0.45, truth < 0.45)
    assert all(type(value) is float for value in scores.values())


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"\(4, 5\).*\(1, 5\)"):
        metrics.score(np.ones((4, 5)), np.ones((1, 5)))
    with pytest.raises(ValueError, match="ink masks"):
        metrics.f_measure(*grey_pair())
