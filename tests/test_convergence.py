"""`converged` and `certified` mean the same at any scale, offset and conditioning. The solves are in float32."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
from hypothesis import example, given, settings
from hypothesis import strategies as st
from oracles import differences

import mrftext as mrf

SHAPE = (12, 14)
X = mrf.Real("x", SHAPE)
D = differences(SHAPE)
EPS = np.finfo(np.float32).eps
KNEE = 0.3
"""The difference of neighbours at which the robust prior turns from a square to a straight line."""


class Problem(NamedTuple):
    """`scale * (sum known (x - data)^2 + weight * prior + constant)`. The loss is the inner product with `probe`."""

    data: np.ndarray
    known: np.ndarray
    probe: np.ndarray
    weight: float
    scale: float
    constant: float


class Solver(NamedTuple):
    robust: bool = False
    lower: float | None = None


SOLVERS = {
    "quadratic": Solver(),
    "bounded": Solver(lower=0),
    "general": Solver(robust=True),
    "general, bounded": Solver(robust=True, lower=0),
}


def draw(seed, *, weight=1.0, hole=False, shift=0.0, scale=1.0, constant=0.0):
    """Data on `shift + [0, 1]`. The minimum lies among them, so it meets a lower bound of 0 unless `shift < 0`."""
    rng = np.random.default_rng(seed)
    data = 0.5 * rng.random(SHAPE) + np.linspace(0, 0.5, SHAPE[1]) + shift
    known = np.ones(SHAPE)
    known[2:10, 3:11] = not hole
    parts = (data, known, rng.standard_normal(SHAPE), weight, scale, constant)
    return Problem(*(np.asarray(part, np.float32) for part in parts))


@mrf.clique(mrf.SITE)
def fidelity(x, data, known, *, constant):
    return known * (x - data) ** 2 + constant


@mrf.clique(mrf.NEIGHBOURS_4)
def charbonnier(x, *, weight):
    return weight * 2 * KNEE * jnp.sqrt((x[0] - x[1]) ** 2 + KNEE**2)


@functools.partial(jax.jit, static_argnums=0)
def solve(solver, problem):
    """The estimate, and the gradient of the loss with respect to the problem."""

    def loss(problem):
        x = mrf.Real("x", SHAPE, bounds=(solver.lower, None))
        prior = charbonnier if solver.robust else mrf.smoothness
        energy = fidelity(x, problem.data, problem.known, constant=problem.constant / problem.data.size)
        energy += prior(x, weight=problem.weight)
        best = mrf.compile(problem.scale * energy).map()
        return jnp.vdot(best["x"], problem.probe), best

    gradient, best = jax.grad(loss, has_aux=True)(problem)
    return best, gradient


class Exact(NamedTuple):
    """The minimum and the derivatives of the loss. `weight_terms` is the size of what `by_weight` sums."""

    x: np.ndarray
    by_data: np.ndarray
    by_weight: float
    weight_terms: float


def exact(solver, problem):
    """Reweighted least squares in float64, and the implicit function theorem on the sites off the bound."""
    data, known, probe = (part.astype(float).ravel() for part in (problem.data, problem.known, problem.probe))
    weight, level = float(problem.weight), data.mean()

    def softening(x):
        return KNEE / np.hypot(D @ x, KNEE) if solver.robust else np.ones(len(D))

    def system(couplings):
        return np.diag(known) + weight * D.T @ (couplings[:, None] * D)

    x = np.zeros_like(data)
    for _ in range(200):
        before, x = x, np.linalg.solve(system(softening(x)), known * (data - level))
        if np.abs(x - before).max() < 1e-10:
            break
    else:
        raise AssertionError("the reference solve did not converge")
    x += level
    free = np.ones(len(x), bool)
    if solver.lower is not None and x.min() < solver.lower:
        assert (solver.robust, solver.lower) == (False, 0)
        x = scipy.optimize.nnls(np.r_[np.diag(known), weight**0.5 * D], np.r_[known * data, np.zeros(len(D))])[0]
        free = x > 0
    adjoint = np.zeros_like(x)
    adjoint[free] = np.linalg.solve(system(softening(x) ** 3)[np.ix_(free, free)], probe[free])
    terms = -(D @ adjoint) * softening(x) * (D @ x)
    return Exact(x.reshape(SHAPE), (known * adjoint).reshape(SHAPE), terms.sum(), np.linalg.norm(terms))


def assert_near(found, expected):
    """Within 1% of the spread, and what float32 cannot resolve at that level."""
    np.testing.assert_allclose(found, expected, rtol=0, atol=0.01 * expected.std() + 16 * EPS * np.abs(expected).max())


def assert_gradients_agree(gradient, expected):
    np.testing.assert_allclose(gradient.data, expected.by_data, rtol=0, atol=0.02 * np.abs(expected.by_data).max())
    assert float(gradient.weight) == pytest.approx(expected.by_weight, rel=0.02, abs=0.02 * expected.weight_terms)


def powers_of_ten(least, most):
    return st.integers(4 * least, 4 * most).map(lambda quarters: 10 ** (quarters / 4))


SEEDS = st.integers(0, 2**31)
RATIOS = powers_of_ten(-4, 4)
SCALES = powers_of_ten(-6, 6)
SHIFTS = st.just(0) | powers_of_ten(0, 4)
CONSTANTS = st.just(0) | powers_of_ten(0, 8) | powers_of_ten(0, 8).map(np.negative)


@pytest.mark.slow
@pytest.mark.parametrize("name", SOLVERS)
@settings(max_examples=40)
@given(SEEDS, powers_of_ten(-6, 6), st.booleans(), SCALES, SHIFTS, CONSTANTS)
@example(0, 1e-4, True, 1e-6, 1e4, 1e8)
@example(0, 1e4, False, 1e6, 1e4, -1e8)
def test_a_converged_result_is_the_minimum_in_any_units(name, seed, weight, hole, scale, shift, constant):
    problem = draw(seed, weight=weight, hole=hole, scale=scale, shift=shift, constant=constant)
    best, _ = solve(SOLVERS[name], problem)
    assert best.status < mrf.Status.UNBOUNDED
    assert best.converged or not best.certified
    if best.converged:
        assert_near(best["x"], exact(SOLVERS[name], problem).x)


@pytest.mark.parametrize("name", SOLVERS)
@pytest.mark.parametrize(
    "change", [{"scale": 1e-6}, {"scale": 1e6}, {"shift": 1e2}, {"shift": 1e4}, {"constant": 1e6}], ids=str
)
def test_a_well_conditioned_solve_does_not_give_up_in_other_units(name, change):
    problem = draw(1, **change)
    best, _ = solve(SOLVERS[name], problem)
    assert best.converged
    assert_near(best["x"], exact(SOLVERS[name], problem).x)


@pytest.mark.parametrize("name", SOLVERS)
@settings(max_examples=25)
@given(SEEDS, RATIOS, st.booleans(), SCALES)
@example(0, 1e-4, True, 1)  # a hole that only a weak prior fills
@example(0, 1e4, True, 1)
def test_weights_within_four_decades_converge_with_the_gradients_of_float64(name, seed, weight, hole, scale):
    problem = draw(seed, weight=weight, hole=hole, scale=scale)
    best, gradient = solve(SOLVERS[name], problem)
    expected = exact(SOLVERS[name], problem)
    assert best.converged
    assert_near(best["x"], expected.x)
    assert_gradients_agree(gradient, expected)
    if name == "quadratic":
        assert best.certified


@settings(max_examples=20)
@given(SEEDS, powers_of_ten(-4, 1), st.booleans(), SCALES)
def test_a_bound_that_holds_some_sites_equals_non_negative_least_squares(seed, weight, hole, scale):
    problem = draw(seed, weight=weight, hole=hole, scale=scale, shift=-0.5)
    best, gradient = solve(SOLVERS["bounded"], problem)
    expected = exact(SOLVERS["bounded"], problem)
    assert 0 < (expected.x == 0).mean() < 1
    assert best.converged
    assert_near(best["x"], expected.x)
    assert_gradients_agree(gradient, expected)


def test_a_sum_of_squares_with_a_huge_weight_solves():
    problem = draw(2, weight=1e8)
    best, _ = solve(SOLVERS["quadratic"], problem)
    assert best.certified
    np.testing.assert_allclose(best["x"], problem.data.mean(), rtol=1e-5)


@mrf.clique(mrf.SITE)
def poisson(rate, counts):
    return rate - counts * jnp.log(rate)


@pytest.mark.parametrize("start", [1e-8, 1e-7, 1e-5, 1e-2])
@pytest.mark.parametrize("photons", [3, 300, 30_000])
def test_a_poisson_term_started_near_its_bound_reaches_the_counts(start, photons):
    counts = 1.0 + np.random.default_rng(3).poisson(photons * draw(3).data)
    rate = mrf.Real("rate", SHAPE, bounds=(1e-8, None))
    best = mrf.compile(poisson(rate, counts)).map({"rate": np.full(SHAPE, start)})
    assert best.converged
    assert_near(best["rate"], counts)


@mrf.clique(mrf.SITE)
def site_polynomial(x, square, slope):
    return square * x**2 + slope * x


class Quadratic(NamedTuple):
    """`sum square x^2 + slope x`, and smoothness between neighbours in the same region."""

    square: np.ndarray | float
    slope: np.ndarray | float
    regions: np.ndarray | float = 0


RIPPLE = draw(4).probe - draw(4).probe.mean()
ONE_SITE = np.arange(RIPPLE.size).reshape(SHAPE) == 75
LEFT = np.indices(SHAPE)[1] < SHAPE[1] // 2
NO_MINIMUM = {
    "curves down along constants": Quadratic(-1e-5, RIPPLE),
    "slopes down along constants": Quadratic(0, RIPPLE + 1e-2),
    "two regions slope apart": Quadratic(0, RIPPLE + LEFT - 0.5, regions=LEFT),
    "a saddle": Quadratic(np.where(ONE_SITE, -3.5, 1), RIPPLE),
    "a saddle at the start": Quadratic(np.where(ONE_SITE, -3.5, 1), 0),
}


def quadratic(parts, scale):
    square, slope, regions = (np.broadcast_to(part, SHAPE).astype(float) for part in parts)
    return mrf.compile(scale * (site_polynomial(X, square, slope) + mrf.edge_gated_smoothness(X, regions, alpha=1)))


@pytest.mark.parametrize("case", NO_MINIMUM)
def test_an_energy_without_a_minimum_is_not_certified(case):
    for scale in (1e-6, 1e-3, 0.3, 1, 1e3, 1e6):
        with pytest.raises(mrf.SolveError, match="not bounded below"):
            quadratic(NO_MINIMUM[case], scale).map()


def test_an_energy_that_is_flat_along_constants_has_a_minimum():
    expected = np.linalg.lstsq(2 * D.T @ D, -RIPPLE.ravel())[0]
    for scale in (1e-6, 1, 1e6):
        best = quadratic(Quadratic(0, RIPPLE), scale).map()
        assert best.certified
        assert_near(best["x"].ravel() - best["x"].mean(), expected)


@jax.custom_vjp
def reverse_only(x):
    return jnp.sum(jnp.cosh(x))


reverse_only.defvjp(lambda x: (reverse_only(x), x), lambda x, cotangent: (cotangent * jnp.sinh(x),))


def on_host(function, x):
    return jax.pure_callback(function, jax.ShapeDtypeStruct(x.shape, x.dtype), x, vmap_method="sequential")


@jax.custom_vjp
def callback_with_vjp(x):
    return jnp.sum(on_host(np.cosh, x))


callback_with_vjp.defvjp(lambda x: (callback_with_vjp(x), x), lambda x, cotangent: (cotangent * on_host(np.sinh, x),))


@jax.custom_jvp
def callback_with_jvp(x):
    return jnp.sum(on_host(np.cosh, x))


callback_with_jvp.defjvps(lambda tangent, _, x: jnp.vdot(on_host(np.sinh, x), tangent))


@pytest.mark.parametrize("penalty", [reverse_only, callback_with_vjp, callback_with_jvp])
def test_a_factor_with_only_a_first_derivative_solves(penalty):
    data = draw(5).probe
    posterior = mrf.compile(mrf.factor(lambda x, data: penalty(x) - jnp.vdot(x, data))(X, data))
    assert "Plan: Real, general" in posterior.explain()
    best = posterior.map()
    assert best.converged
    assert_near(best["x"], np.arcsinh(data))
