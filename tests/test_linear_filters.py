"""The public linear filters are proved linear, and `explain` says why anything else is not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.ndimage
from oracles import differences

import mrftext as mrf

SHAPE = (6, 8)
X = mrf.Real("x", SHAPE)
DATA = np.random.default_rng(0).random(SHAPE, np.float32)
SHIFTING = mrf.Camera(2, 1.0, 0.1, [(0.3, -0.2), (1, 0)])
TURNING = SHIFTING.replace(angles=[0.1, 0])
MODES = ["inside", "constant", "nearest", "reflect", "mirror"]

LINEAR = {
    **{f"gaussian, {mode}": lambda x, mode=mode: mrf.gaussian(x, 1.0, mode=mode) for mode in MODES},
    "gaussian, wider than the image": lambda x: mrf.gaussian(x, 5.0, mode="reflect"),
    "gaussian, of a stack": lambda x: mrf.gaussian(jnp.stack([x, -x]), 0.7),
    "gradient, down": lambda x: mrf.gradient(x).down,
    "gradient, right": lambda x: mrf.gradient(x, sigma=0).right,
    "bicubic": lambda x: mrf.bicubic(x, SHIFTING),
    "bicubic, turned": lambda x: mrf.bicubic(x, TURNING),
    "camera": lambda x: SHIFTING(x),
    "camera, turned": lambda x: TURNING(x),
    "camera's residual": lambda x: SHIFTING.residual(x, np.ones((2, 3, 4))),
    "one after another": lambda x: mrf.bicubic(SHIFTING(mrf.gaussian(x, 0.5)), SHIFTING),
}


def explained(operator):
    data = np.zeros(jax.eval_shape(operator, DATA).shape)
    return mrf.compile(mrf.observed(X, data, operator, noise=0.1) + mrf.smoothness(X, weight=1)).explain()


@pytest.mark.parametrize("name", LINEAR)
def test_a_linear_filter_gives_a_quadratic_plan(name):
    text = explained(LINEAR[name])
    assert "Plan: Real, quadratic" in text
    assert "because of" not in text


def test_deblurring_with_a_traced_width_equals_a_dense_solve():
    def blur(x, *, sigma):
        return mrf.gaussian(x, sigma, radius=9, mode="reflect")

    best = mrf.compile(mrf.observed(X, DATA, blur, noise=0.1, sigma=1.2) + mrf.smoothness(X, weight=1)).map()
    impulses = np.eye(DATA.size).reshape(-1, *SHAPE)
    w = np.array([scipy.ndimage.gaussian_filter(impulse, 1.2, radius=9).ravel() for impulse in impulses]).T
    d = differences(SHAPE)
    assert best.certified
    expected = np.linalg.solve(100 * w.T @ w + 2 * d.T @ d, 100 * w.T @ DATA.ravel())
    np.testing.assert_allclose(best["x"].ravel(), expected, atol=2e-4)


GENERAL = {
    "tanh": lambda x: mrf.gaussian(jnp.tanh(x), 1.0),
    "abs": lambda x: jnp.exp(jnp.abs(x)),
    "max": lambda x: mrf.local_maximum(x, 1),
    "a division by a field": lambda x: x / mrf.gaussian(x, 1.0),
    "the comparison >": lambda x: jnp.where(x > 0.5, x, 0),
    "a conversion to int32": lambda x: x.astype(jnp.int32),
    "a power that is traced, or is not a whole number": lambda x: x**2.2,
    "relu, which has a custom derivative": jax.nn.relu,
    "scan": lambda x: jax.lax.fori_loop(0, 5, lambda _, product: product * x, x),
}


@pytest.mark.parametrize("cause", GENERAL)
def test_explain_names_the_first_operation_that_made_a_factor_general(cause):
    text = explained(GENERAL[cause])
    assert "Plan: Real, general" in text
    (blamed,) = [line for line in text.splitlines() if "because of" in line]
    assert blamed.startswith("  observed(x)")
    assert blamed.endswith(f"because of {cause}")


def test_the_magnitude_of_the_gradient_is_not_linear():
    assert "Plan: Real, general" in explained(lambda x: mrf.gradient(x).magnitude)


def test_explain_names_the_operation_in_a_clique_and_ignores_those_on_data():
    term = mrf.clique(mrf.NEIGHBOURS_4)(lambda x, g: jnp.exp(g[0]) * jnp.log1p((x[0] - x[1]) ** 2))
    assert "because of log1p" in mrf.compile(term(X, DATA)).explain()
