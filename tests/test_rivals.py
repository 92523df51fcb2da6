"""Each rival prior against its formula in NumPy."""

import numpy as np
import pytest
from oracles import dense_camera, differences
from test_patches import distances, texture

import mrftext as mrf
from mrftext.models import bicubic, donaldson2005, huber, maximum_likelihood, pickup2004, tipping2003, total_variation

pytestmark = pytest.mark.slow

SHIFTS = [(0, 0), (1, -0.5)]
CAMERA = mrf.Camera(2, 1.0, 1.0, SHIFTS)
X, FRAMES, EXAMPLE = texture(1, (6, 8)), np.random.default_rng(1).random((2, 3, 4)), texture(2, (20, 20))
MISFIT = np.sum((dense_camera(X.shape, 2, 1.0, SHIFTS) @ X.ravel() - FRAMES.ravel()) ** 2) / 2


def capel(threshold):
    diagonals = differences(X.shape, [[(0, 0), (1, 1)], [(0, 1), (1, 0)]]) / 2**0.5
    d = np.abs(np.vstack([differences(X.shape), diagonals]) @ X.ravel())
    return np.where(d < threshold, d**2, 2 * threshold * d - threshold**2).sum()


def process(amplitude, reach):
    sites = np.indices(X.shape).reshape(2, -1).T
    covariance = amplitude * np.exp(-((sites[:, None] - sites) ** 2).sum(-1) / reach**2)
    return (X.ravel() - 0.5) @ np.linalg.solve(covariance, X.ravel() - 0.5) / 2


VARIATION = np.sqrt(np.diff(X, axis=0)[:, :-1] ** 2 + np.diff(X, axis=1)[:-1] ** 2 + 0.01).sum()
TEXTURE = EXAMPLE[2:-2, 2:-2].ravel()[distances(X, EXAMPLE, centre=False).argmin(axis=1)]
PRIORS = {
    maximum_likelihood: ({}, 0),
    huber: ({"weight": 9, "threshold": 0.1}, 9 * capel(0.1)),
    tipping2003: ({"amplitude": 0.05, "reach": 1.1}, process(0.05, 1.1)),
    total_variation: ({"weight": 2, "rounding": 0.1}, 2 * VARIATION),
    pickup2004: ({"ink": 0.0, "paper": 1.0, "beta": 5, "probes": 0}, 5 * np.sum((X.ravel() - TEXTURE) ** 2)),
    donaldson2005: (
        {"low": 0.1, "high": 0.9, "weight": 2, "threshold": 0.1, "bimodality": 7},
        2 * capel(0.1) + 7 * np.sum((X - 0.1) ** 2 * (X - 0.9) ** 2),
    ),
}


@pytest.mark.parametrize("model", PRIORS, ids=lambda model: model.__name__)
def test_energies(model):
    keywords, prior = PRIORS[model]
    index = {"index": mrf.patch_index([EXAMPLE], centre=False)} if model is pickup2004 else {}
    energy = mrf.compile(model.energy(FRAMES, CAMERA, **keywords, **index)).energy({"x": X})
    assert energy == pytest.approx(MISFIT + prior, rel=1e-3)


def test_bicubic_follows_a_ramp():
    ramp = np.tile(np.arange(12) / 12, (2, 4, 1))
    found = mrf.compile(bicubic.energy(ramp, CAMERA)).map()["x"]
    np.testing.assert_allclose(found[0, 3:-3], (np.arange(24)[3:-3] - 0.5) / 24, atol=1e-5)


def test_two_modes():
    rng = np.random.default_rng(0)
    values = np.where(rng.random(5000) < 0.15, 0.2, 0.8) + rng.normal(0, 0.12, 5000)
    np.testing.assert_allclose(mrf.two_modes(values), (0.2, 0.8), atol=0.015)
