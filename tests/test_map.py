import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st
from oracles import cliques, dense_camera, differences

import mrftext as mrf

SHAPE = (8, 10)
X = mrf.Real("x", SHAPE)
DATA = np.random.default_rng(0).random(SHAPE, np.float32)
D = differences(SHAPE)


@mrf.clique(mrf.NEIGHBOURS_4)
def charbonnier(x, *, weight):
    return weight * jnp.sqrt((x[0] - x[1]) ** 2 + 0.01)


def denoising(x=X, data=DATA, weight=0.3, prior=mrf.smoothness):
    return mrf.example_fidelity(x, data, beta=1) + prior(x, weight=weight)


def smoothed(data, weight):
    return np.linalg.solve(np.eye(data.size) + weight * D.T @ D, data.ravel()).reshape(SHAPE)


def scipy_minimum(weight=0.3, bounds=None, data=DATA):
    def energy(x):
        root = np.sqrt((D @ x) ** 2 + 0.01)
        error = x - data.ravel()
        return error @ error + weight * root.sum(), 2 * error + weight * D.T @ (D @ x / root)

    options = {"jac": True, "method": "L-BFGS-B", "options": {"ftol": 0, "gtol": 1e-12}}
    found = scipy.optimize.minimize(energy, np.full(data.size, 0.5), bounds=bounds and [bounds] * data.size, **options)
    return found.x.reshape(SHAPE), found.fun


OFFSETS = st.lists(st.tuples(st.integers(-2, 2), st.integers(-2, 2)), min_size=1, max_size=4, unique=True)


@pytest.mark.slow
@given(st.lists(OFFSETS, min_size=1, max_size=2), st.integers(1, 7), st.integers(1, 7), st.integers(0, 2**31))
def test_random_quadratic_cliques_equal_a_dense_solve(shapes, rows, columns, seed):
    rng, shape = np.random.default_rng(seed), (rows, columns)
    mixing, pull, (weights, g) = rng.standard_normal((3, 4)), rng.standard_normal(4), rng.random((2, *shape))

    @mrf.clique(mrf.Stencil(*shapes))
    def mine(x, w, *, mixing, pull):
        return w[0] * jnp.sum((mixing[:, : len(x)] @ x) ** 2) + pull[: len(x)] @ x + (x[0] - w[-1]) ** 2

    hessian, right = np.eye(rows * columns), g.ravel().copy()
    for sites in (sites for offsets in shapes for sites in cliques(shape, offsets)):
        part = mixing[:, : len(sites)]
        hessian[np.ix_(sites, sites)] += 2 * weights.flat[sites[0]] * part.T @ part
        hessian[sites[0], sites[0]] += 2
        right[sites] -= pull[: len(sites)]
        right[sites[0]] += 2 * weights.flat[sites[-1]]
    x = mrf.Real("x", shape)
    posterior = mrf.compile(mine(x, weights, mixing=mixing, pull=pull) + mrf.example_fidelity(x, g, beta=0.5))
    best = posterior.map(method="cg")
    assert best.certified
    np.testing.assert_allclose(best["x"].ravel(), np.linalg.solve(hessian, right), atol=1e-4)
    assert best.energy == pytest.approx(float(posterior.energy(best)), rel=1e-5, abs=1e-5)


@pytest.mark.parametrize(("shape", "angles"), [(SHAPE, None), (SHAPE, [0, 0.1]), ((4, 330), None)])
def test_super_resolution_equals_a_dense_solve(shape, angles):
    shifts, d = [(0, 0), (0.6, -1.3)], differences(shape)
    w = dense_camera(shape, 2, 1.0, shifts, angles, radius=4) / 0.05
    frames = np.random.default_rng(1).random((2, shape[0] // 2, shape[1] // 2))
    x = mrf.Real("x", shape)
    energy = mrf.observed(x, frames, mrf.Camera(2, 1.0, 0.05, shifts, angles)) + mrf.smoothness(x, weight=2)
    hessian, right = w.T @ w + 4 * d.T @ d, w.T @ frames.ravel() / 0.05
    np.testing.assert_allclose(mrf.compile(energy).map()["x"].ravel(), np.linalg.solve(hessian, right), atol=2e-4)
    rough = mrf.compile(energy).map({"x": np.ones(shape)}, tol=1e-2)
    residual = np.linalg.norm(hessian @ rough["x"].ravel() - right) / np.linalg.norm(right)
    assert 1e-4 < residual <= 1e-2
    assert rough.residual == pytest.approx(residual, rel=0.02)


def test_inpainting_through_a_function():
    seen = DATA > 0.6
    energy = mrf.observed(X, DATA * seen, lambda x, *, mask: x * mask, noise=0.1, mask=seen)
    hessian = np.diag(seen.ravel() * 100.0) + 2 * D.T @ D
    expected = np.linalg.solve(hessian, 100 * (DATA * seen).ravel())
    np.testing.assert_allclose(
        mrf.compile(energy + mrf.smoothness(X, weight=1)).map()["x"].ravel(), expected, atol=1e-4
    )


def test_two_fields_and_a_factor_on_whole_grids():
    y = mrf.Real("y", SHAPE)
    tie = mrf.clique(mrf.DOWN)(lambda x, y: (x[1] - 2 * y[0]) ** 2)
    mean = mrf.factor(lambda y: (y.sum() - 5) ** 2 + jnp.sum(y**2))
    best = mrf.compile(denoising() + tie(X, y) + mean(y)).map(method="cg")
    one, zero = np.eye(80), np.zeros((80, 80))
    blocks = [[one, zero], [0.3**0.5 * D, 0 * D], [one[10:], -2 * one[:-10]], [zero, one], [zero[:1], np.ones((1, 80))]]
    matrix = np.block(blocks)
    expected = np.linalg.lstsq(matrix, np.r_[DATA.ravel(), np.zeros(len(matrix) - 81), 5])[0]
    np.testing.assert_allclose(np.r_[best["x"].ravel(), best["y"].ravel()], expected, atol=2e-4)


def test_a_few_heavy_sites_do_not_hide_the_rest():
    weights = np.where(DATA > 0.95, 1e8, 1.0)
    pinned = mrf.clique(mrf.SITE)(lambda x, g, w: w * (x - g) ** 2)
    best = mrf.compile(pinned(X, DATA, weights) + mrf.smoothness(X, weight=5)).map()
    expected = np.linalg.solve(np.diag(weights.ravel()) + 5 * D.T @ D, (weights * DATA).ravel())
    np.testing.assert_allclose(best["x"].ravel(), expected, atol=1e-4)


def test_a_semidefinite_energy_has_a_minimum():
    bend = mrf.clique(mrf.Stencil([(0, 0), (0, 1), (0, 2)]))(lambda x: (x[0] - 2 * x[1] + x[2]) ** 2)
    best = mrf.compile(bend(X)).map({"x": DATA})
    np.testing.assert_allclose(np.diff(best["x"], 2), 0, atol=1e-4)


@pytest.mark.parametrize("method", ["lbfgs", "lbfgsb", "nonlinear_cg"])
def test_general_energies_equal_scipy(method):
    best = mrf.compile(denoising(prior=charbonnier)).map(method=method)
    x, energy = scipy_minimum()
    np.testing.assert_allclose(best["x"], x, atol=3e-4)
    assert best.energy == pytest.approx(energy, rel=1e-5)
    assert best.converged
    assert not best.certified


@pytest.mark.parametrize("method", ["auto", "lbfgsb"])
def test_bounds_with_starts_on_and_beyond_them(method):
    posterior = mrf.compile(denoising(mrf.Real("x", SHAPE, bounds=(0.4, 0.6)), weight=0.05, prior=charbonnier))
    expected, _ = scipy_minimum(0.05, (0.4, 0.6))
    for level in (0.4, 0.6, 7.0):
        np.testing.assert_allclose(posterior.map({"x": np.full(SHAPE, level)}, method=method)["x"], expected, atol=3e-4)
    assert posterior.map({"x": expected}, method=method).converged


def test_a_minimum_wholly_on_a_bound():
    best = mrf.compile(denoising(mrf.Real("x", SHAPE, bounds=(None, -1)))).map()
    np.testing.assert_array_equal(best["x"], -1)


def test_a_barrier_with_a_huge_gradient_at_the_start():
    poisson = mrf.clique(mrf.SITE)(lambda x, counts: x - counts * jnp.log(x))
    counts = 1 + 20 * DATA
    posterior = mrf.compile(poisson(mrf.Real("x", SHAPE, bounds=(0, None)), counts))
    for init in (None, {"x": np.full(SHAPE, 1e-4)}):
        np.testing.assert_allclose(posterior.map(init)["x"], counts, rtol=3e-3)


def test_the_default_start_does_not_rest_on_a_maximum():
    wells = mrf.clique(mrf.SITE)(lambda x: (x**2 - 1) ** 2)
    np.testing.assert_allclose(np.abs(mrf.compile(wells(X)).map()["x"]), 1, atol=1e-3)


@pytest.mark.parametrize(("prior", "bounds"), [(mrf.smoothness, None), (charbonnier, None), (charbonnier, (0.3, 1))])
def test_the_scale_of_the_energy_does_not_matter(prior, bounds):
    energy = denoising(mrf.Real("x", SHAPE, bounds), prior=prior)
    expected = smoothed(DATA, 0.3) if prior is mrf.smoothness else scipy_minimum(bounds=bounds)[0]
    for scale in (1e-6, 1, 1e6):
        np.testing.assert_allclose(mrf.compile(scale * energy).map()["x"], expected, atol=3e-4)


@pytest.mark.parametrize("prior", [mrf.smoothness, charbonnier])
def test_batch_equals_loop(prior):
    def solve(data, weight):
        return mrf.compile(denoising(X, data, weight, prior)).map()

    images, weights = np.random.default_rng(2).random((3, *SHAPE), np.float32), np.float32([0.01, 0.3, 4])
    batch = jax.jit(jax.vmap(solve))(images, weights)
    assert batch.converged.all()
    np.testing.assert_allclose(batch["x"], [solve(*each)["x"] for each in zip(images, weights, strict=True)], atol=3e-4)


@pytest.mark.parametrize("bounds", [None, (0.35, 0.65)])
def test_gradients_of_a_general_map_equal_finite_differences(bounds):
    def loss(weight, lift):
        best = mrf.compile(denoising(mrf.Real("x", SHAPE, bounds), DATA + lift, weight, charbonnier)).map()
        return jnp.sum(best["x"] ** 2 * DATA) + best.energy

    def reference(weight, lift):
        x, energy = scipy_minimum(weight, bounds, DATA + np.float64(lift))
        return np.sum(x**2 * DATA) + energy

    expected = [(reference(0.1 + a, b) - reference(0.1 - a, -b)) / 2e-4 for a, b in 1e-4 * np.eye(2)]
    np.testing.assert_allclose(jax.grad(loss, (0, 1))(0.1, 0.0), expected, rtol=3e-3)


@pytest.mark.slow
def test_gradients_through_the_camera_equal_finite_differences():
    frames = np.random.default_rng(3).random((2, 4, 5))

    def loss(p):
        camera = mrf.Camera(2, p[0], p[1], jnp.array([(0, 0), (p[2], 0.4)]), radius=6)
        return jnp.sum(mrf.compile(mrf.observed(X, frames, camera) + mrf.smoothness(X, weight=p[3])).map()["x"] * DATA)

    def reference(p):
        w = dense_camera(SHAPE, 2, p[0], [(0, 0), (p[2], 0.4)]) / p[1]
        return np.linalg.solve(w.T @ w + 2 * p[3] * D.T @ D, w.T @ frames.ravel() / p[1]) @ DATA.ravel()

    point = np.array([1.1, 0.1, 0.7, 2.0])
    expected = [(reference(point + step) - reference(point - step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(jax.jit(jax.grad(loss))(point), expected, rtol=3e-3, atol=1e-4)
    np.testing.assert_allclose(jax.jacfwd(loss)(point), expected, rtol=3e-3, atol=1e-4)


def test_float64():
    with jax.enable_x64():
        np.testing.assert_allclose(mrf.compile(denoising()).map()["x"], smoothed(DATA, 0.3), atol=1e-10)
        np.testing.assert_allclose(mrf.compile(denoising(prior=charbonnier)).map()["x"], scipy_minimum()[0], atol=1e-6)


linear = mrf.clique(mrf.SITE)(lambda x: x)
twist = mrf.clique(mrf.Stencil([(0, 0), (0, 1), (1, 0)]))(lambda x: 0.6 * x[0] * (x[1] + x[2]))
UNBOUNDED = {
    "negative weight": lambda: denoising(weight=-0.2),
    "concave": lambda: denoising(weight=-900),
    "start on the saddle": lambda: denoising(data=0 * DATA, weight=-0.2),
    "three sites": lambda: mrf.example_fidelity(X, 0, beta=1) + twist(X),
    "negated data term": lambda: denoising() - mrf.observed(X, DATA, jnp.flip, noise=0.5),
    "whole-grid factor": lambda: denoising() + mrf.factor(lambda x: -0.02 * x.sum() ** 2)(X),
    "slope": lambda: linear(X),
    "slope along a null direction": lambda: linear(X) + mrf.smoothness(X, weight=1),
    "general": lambda: linear(X) + charbonnier(X, weight=1),
}


@pytest.mark.parametrize("case", UNBOUNDED)
def test_an_energy_without_a_minimum_fails(case):
    with pytest.raises(mrf.SolveError, match="not bounded below"):
        mrf.compile(UNBOUNDED[case]()).map()


def test_under_jit_the_result_reports_the_failure():
    solve = jax.jit(jax.vmap(lambda data, weight: mrf.compile(denoising(X, data, weight)).map()))
    best = solve(np.stack([DATA, DATA, DATA * np.nan]), np.array([-0.2, 0.2, 0.2]))
    assert best.status.tolist() == [mrf.Status.UNBOUNDED, mrf.Status.CONVERGED, mrf.Status.NOT_FINITE]
    assert best.converged.tolist() == [False, True, False]


def test_a_start_where_the_energy_is_nan_fails():
    with pytest.raises(mrf.SolveError, match="not finite"):
        mrf.compile(mrf.clique(mrf.SITE)(lambda x: x - jnp.log(x))(X)).map()


@pytest.mark.parametrize("prior", [mrf.smoothness, charbonnier])
@pytest.mark.slow
def test_stopping_short(prior):
    posterior = mrf.compile(denoising(prior=prior))
    assert not posterior.map(max_iterations=2).converged
    with pytest.warns(mrf.ConvergenceWarning, match="no more progress"):
        assert not posterior.map(tol=1e-12).converged

    def loss(weight):
        return mrf.compile(denoising(weight=weight, prior=prior)).map(max_iterations=2)["x"][0, 0]

    with pytest.raises(mrf.SolveError, match="Only a converged solve"):
        jax.grad(loss)(0.3)
    assert np.isnan(jax.jit(jax.grad(loss))(0.3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "cg"}, "does not apply"),
        ({"init": {"y": DATA}}, "among the fields"),
        ({"init": DATA}, "must be a dict"),
        ({"init": {"x": DATA.T}}, "has shape"),
        ({"tol": -1}, "tol must be"),
        ({"refreshes": 0}, "refreshes must be"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        mrf.compile(denoising(prior=charbonnier)).map(**arguments)


SEEN = DATA > 0.7


def masked(x, noise):
    return mrf.observed(x, data=DATA * SEEN, function=lambda x, *, mask: x * mask, noise=noise, mask=SEEN)


@pytest.mark.parametrize("bounds", [None, (0, 1e6)])
def test_nearly_exact_data_do_not_hide_the_holes(bounds):
    x = mrf.Real("x", SHAPE, bounds)
    weights = SEEN.ravel() / 3e-4**2
    expected = np.linalg.solve(np.diag(weights) + 2 * D.T @ D, weights * DATA.ravel())
    best = mrf.compile(masked(x, 3e-4) + mrf.smoothness(x, weight=1)).map()
    np.testing.assert_allclose(best["x"].ravel(), expected, atol=1e-3)


def test_nearly_exact_data_under_a_general_prior():
    loose, stiff = (mrf.compile(masked(X, noise) + charbonnier(X, weight=1)).map()["x"] for noise in (1e-2, 1e-3))
    np.testing.assert_allclose(stiff, loose, atol=2e-3)


def test_a_closed_over_value_gets_no_silent_zero_gradient():
    def loss(gain):
        return mrf.compile(mrf.observed(X, DATA, lambda x: gain * x, noise=1)).map()["x"].sum()

    np.testing.assert_allclose(jax.vmap(loss)(jnp.array([1.0, 2.0])), DATA.sum() / np.array([1, 2]), rtol=1e-5)
    for function in (loss, jax.jit(loss)):
        with pytest.raises(TypeError, match="pass it by keyword"):
            jax.grad(function)(2.0)


def test_a_budget_hides_no_failure():
    with pytest.raises(mrf.SolveError, match="not bounded below"):
        mrf.compile(UNBOUNDED["slope along a null direction"]()).map(max_iterations=1000)


@mrf.least_squares
def cancelling(x, data, *, offset):
    return (x + offset) - offset - data


def test_only_a_default_tolerance_gives_way_and_only_just_short():
    """An offset of 100 rounds the gradient to about 4e-6 of its first size, and one of 10,000 to far more."""
    data = np.random.default_rng(0).normal(0, 1, (8, 8))
    near, far = (mrf.compile(cancelling(mrf.Real("x", (8, 8)), data, offset=offset)) for offset in (100, 10_000))
    best = near.map()
    assert best.converged
    assert best.residual > 1e-6
    np.testing.assert_allclose(best["x"], data, atol=2e-5)
    for solve in (far.map, lambda: near.map(tol=1e-6)):
        with pytest.warns(mrf.ConvergenceWarning):
            assert not solve().converged


@pytest.mark.slow
@pytest.mark.parametrize("beta", [1e-9, 3, 3000], ids=["a far guess", "cosine tiles", "a flat spectrum"])
def test_a_tiled_grid_equals_a_dense_solve_and_no_iterations_change_nothing(beta):
    shape, rng = (8, 134), np.random.default_rng(5)
    x, camera = mrf.Real("x", shape), mrf.Camera(2, 1.0, 0.02, [(0, 0), (0.6, -0.3)])
    frames, g = rng.random((2, 4, 67), np.float32), rng.random(shape, np.float32) / min(beta, 1)
    prior = mrf.example_fidelity(x, g, beta=beta) + mrf.smoothness(x, weight=10)
    posterior = mrf.compile(mrf.observed(x, frames, camera) + prior)
    w, d = dense_camera(shape, 2, 1.0, camera.shifts.astype(float), None, 4) / 0.02, differences(shape)
    hessian = w.T @ w + 2 * beta * np.eye(g.size) + 20 * d.T @ d
    expected = np.linalg.solve(hessian, w.T @ frames.ravel() / 0.02 + 2 * beta * g.ravel())
    np.testing.assert_allclose(posterior.map()["x"].ravel(), expected, atol=3e-4)
    start = frames.reshape(8, 67).repeat(2, axis=1)
    np.testing.assert_array_equal(posterior.map({"x": start}, max_iterations=0)["x"], start)
