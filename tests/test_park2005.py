import jax
import numpy as np
import pytest
import skimage.feature
from oracles import dense_camera, differences
from scipy.ndimage import binary_dilation
from test_patches import distances

import mrftext as mrf
from mrftext.models import park2005

pytestmark = pytest.mark.slow

LENS = {"zoom": 2, "psf": 1.0, "noise": 0.02, "shifts": [(0, 0), (0.9, 0.2), (-0.3, 1.0), (0.8, -0.9)]}
CAMERA = mrf.Camera(**LENS)
TEXT = 0.1 + 0.8 * mrf.render_text(18)
TRUTH, EXAMPLE = TEXT[10:106, 20:116], TEXT[130:330, :300]


def degrade(truth, seed=0):
    clean = np.asarray(CAMERA(truth))
    return clean + np.random.default_rng(seed).normal(0, 0.02, clean.shape).astype(np.float32)


def test_two_refreshes_equal_the_paper_in_numpy_under_jit_and_vmap():
    rng = np.random.default_rng(0)
    sharp = (EXAMPLE[:60, :80] + rng.normal(0, 0.01, (60, 80))).astype(np.float32)
    blurred = np.asarray(mrf.gaussian(sharp, 0.55, radius=1))
    bursts = np.stack([degrade(TRUTH[top : top + 20, :24]) for top in (0, 30)])
    w, d = dense_camera((20, 24), 2, 1.0, LENS["shifts"]) / 0.02, differences((20, 24))

    def by_hand(frames):
        x, edges = np.asarray(mrf.bicubic(frames, CAMERA)), []
        for _ in range(2):
            g = sharp[2:-2, 2:-2].ravel()[distances(x, blurred).argmin(axis=1)]
            edges.append(skimage.feature.canny(g.reshape(x.shape)))
            gated = d[d @ edges[0].ravel() == 0]
            hessian = w.T @ w + 2 * 35 * np.eye(x.size) + 2 * 4 * gated.T @ gated
            x = np.linalg.solve(hessian, w.T @ frames.ravel() / 0.02 + 2 * 35 * g).reshape(x.shape)
        return x

    index = mrf.patch_index([blurred], [sharp])
    keywords = {
        "index": index,
        "ink": 0.0,
        "paper": 1.0,
        "contrast": 1.0,
        "beta": 35,
        "alpha": 4,
        "probes": 0,
        "flat": 0,
        "calm": 0,
    }

    def solve(frames):
        posterior = mrf.compile(park2005.energy(frames, CAMERA, **keywords))
        return posterior.map({"x": mrf.bicubic(frames, CAMERA)}, refreshes=2)["x"]

    errors = np.abs(jax.jit(jax.vmap(solve))(bursts) - np.array([by_hand(frames) for frames in bursts]))
    assert np.quantile(errors, 0.99) < 2e-3  # rounding may break a near tie between two examples the other way


@pytest.mark.optimised
@pytest.mark.parametrize(
    ("ink", "paper", "examples"),
    [(0.1, 0.9, [EXAMPLE]), (0.1, 0.9, []), (0.35, 0.7, [EXAMPLE]), (0.9, 0.2, [EXAMPLE])],
    ids=["same face", "rendered", "faint", "negative"],
)
def test_it_beats_hubers_prior_whatever_the_levels(ink, paper, examples):
    truth = ink + (paper - ink) * (TRUTH - 0.1) / 0.8
    frames = degrade(truth)
    result = mrf.superres(frames, model="park2005", examples=examples, **LENS)
    assert result.converged
    rival = mrf.superres(frames, model="huber", **LENS)
    assert mrf.metrics.rmse(result.image, truth) < 0.88 * mrf.metrics.rmse(rival.image, truth)


def test_blank_paper_gets_no_strokes():
    image = mrf.superres(degrade(np.full(TRUTH.shape, 0.8)), model="park2005", **LENS).image
    assert np.abs(image - 0.8).max() < 0.05


@pytest.mark.parametrize(("model", "settings"), [("park2005", {"examples": [EXAMPLE]}), ("joint", {})])
def test_the_uncertainty_covers_and_tracks_the_error(model, settings):
    result = mrf.superres(degrade(TRUTH), model=model, uncertainty=True, **LENS, **settings)
    grids, strokes = (result.image, result.uncertainty, TRUTH), binary_dilation(TRUTH < 0.5)
    assert 0.7 < mrf.calibration.coverage(*(grid[strokes] for grid in grids)) < 0.97
    assert mrf.calibration.rank_correlation(*grids) > 0.25
    if model == "joint":
        assert mrf.metrics.f_measure(result.probability > 0.5, TRUTH < 0.5) > 70
