"""Draws of real and mixed fields, against dense algebra, quadrature and enumeration."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
import scipy.stats
from oracles import boltzmann, configurations, dense_camera, differences

import mrftext as mrf

KEY = jax.random.key(0)
SHAPE = (8, 10)
X, D = mrf.Real("x", SHAPE), differences(SHAPE)
DATA = np.random.default_rng(0).random(SHAPE, np.float32)
SHIFTS = [(0, 0), (0.9, 0.2), (-0.3, 1.0), (0.8, -0.9)]


def smoothing(weight=2.0, beta=0.5):
    return mrf.example_fidelity(X, DATA, beta=beta) + mrf.smoothness(X, weight=weight)


def superresolution(shape, shifts=SHIFTS):
    rng = np.random.default_rng(1)
    x, frames, edges = mrf.Real("x", shape), rng.random((4, shape[0] // 2, shape[1] // 2)), rng.random(shape) < 0.2
    energy = mrf.observed(x, frames, mrf.Camera(2, 1.0, 0.02, shifts)) + mrf.example_fidelity(x, 0.5, beta=60)
    w, d = dense_camera(shape, 2, 1.0, shifts) / 0.02, differences(shape)
    d = d[d @ edges.ravel() == 0]
    hessian = w.T @ w + 120 * np.eye(edges.size) + 4 * d.T @ d
    return energy + mrf.edge_gated_smoothness(x, edges, alpha=2), hessian, w.T @ frames.ravel() / 0.02 + 60


bend = mrf.clique(mrf.Stencil([(0, 0), (0, 1), (0, 2)]))(lambda x, w: w[1] * (x[0] - 2 * x[1] + x[2]) ** 2)
product = mrf.clique(mrf.NEIGHBOURS_4)(lambda x: -0.2 * x[0] * x[1])
total = mrf.factor(lambda x: x.sum() ** 2)
BENDS = np.diff(np.eye(80).reshape(8, 10, 80), 2, axis=1).reshape(-1, 80) * np.sqrt(DATA[:, 1:-1]).reshape(-1, 1)
ADJACENT = np.diag(np.diag(D.T @ D)) - D.T @ D
TERMS = {
    "semidefinite cliques": (lambda: bend(X, DATA), 2 * BENDS.T @ BENDS),
    "indefinite cliques": (lambda: product(X), -0.2 * ADJACENT),
    "a factor on whole grids": (lambda: total(X), 2 * np.ones((80, 80))),
}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "method"), [*((name, "perturb") for name in TERMS), ("indefinite cliques", "auto")])
def test_gaussian_draws_equal_dense_algebra(name, method):
    term, hessian = TERMS[name]
    covariance = np.linalg.inv(np.eye(80) + hessian)
    posterior = mrf.compile(mrf.example_fidelity(X, DATA, beta=0.5) + term(), temperature=4)
    draws = posterior.sample(KEY, num_samples=1000, num_chains=2, method=method, keep_samples=True)
    np.testing.assert_allclose(draws.mean["x"].ravel(), covariance @ DATA.ravel(), atol=1e-4)
    np.testing.assert_allclose(draws.std["x"].ravel(), 2 * np.sqrt(np.diag(covariance)), rtol=4.5 / np.sqrt(4000))
    deviations = np.asarray(draws.samples["x"] - draws.mean["x"]).reshape(2000, 80)
    white = deviations @ np.linalg.cholesky(np.eye(80) + hessian) / 2
    assert np.abs(np.cov(white.T) - np.eye(80)).max() < 5 / np.sqrt(1000)
    assert white.var() == pytest.approx(1, abs=4 * np.sqrt(2 / white.size))


@pytest.mark.parametrize("shape", [(36, 40), (10, 150)])
@pytest.mark.slow
def test_the_control_variate_needs_few_draws(shape):
    energy, hessian, right = superresolution(shape)
    covariance = np.linalg.inv(hessian)
    draws = mrf.compile(energy).sample(KEY, num_samples=25)
    errors = draws.std["x"].ravel() / np.sqrt(np.diag(covariance)) - 1
    assert np.sqrt(np.mean(errors**2)) < 0.05  # the plain estimate's is 0.14
    assert abs(errors.mean()) < 0.01
    np.testing.assert_allclose(draws.mean["x"].ravel(), covariance @ right, atol=1e-3)


def test_identical_shifts_give_wider_intervals():
    spread, same = (mrf.compile(superresolution(SHAPE, s)[0]).sample(KEY) for s in (SHIFTS, [(0, 0)] * 4))
    assert np.diff(same.interval("x"), axis=0).mean() > np.diff(spread.interval("x"), axis=0).mean()
    np.testing.assert_allclose(same.interval("x")[1] - same.mean["x"], 1.645 * same.std["x"], rtol=1e-3)


@pytest.mark.parametrize("method", ["cholesky", "perturb"])
def test_improper_and_indefinite_posteriors_fail(method):
    for energy in (smoothing(beta=0), smoothing(weight=-0.2)):
        with pytest.raises(mrf.SolveError, match="improper or indefinite"):
            mrf.compile(energy).sample(KEY, method=method)


@pytest.mark.parametrize(("method", "tolerance"), [("cholesky", 1e-3), ("perturb", 0.03)])
@pytest.mark.slow
def test_gradients_pass_through_gaussian_draws(method, tolerance):
    def loss(weight):
        draws = mrf.compile(smoothing(weight)).sample(KEY, method=method, num_samples=400)
        return draws.std["x"].sum() + jnp.sum(draws.mean["x"] ** 2)

    def exact(weight):
        covariance = np.linalg.inv(np.eye(80) + 2 * weight * D.T @ D)
        return np.sqrt(np.diag(covariance)).sum() + np.sum((covariance @ DATA.ravel()) ** 2)

    assert jax.grad(loss)(2.0) == pytest.approx((exact(2.001) - exact(1.999)) / 0.002, rel=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("energy", "method"),
    [(smoothing, "perturb"), (lambda: mrf.ising_coupling(mrf.Spin("x", SHAPE), J=0.2), "gibbs")],
)
def test_keys_and_memory(energy, method):
    def std(key, count):
        return mrf.compile(energy()).sample(key, num_samples=count, method=method).std["x"]

    few, many = (jax.jit(std, static_argnums=1).lower(KEY, count).compile() for count in (128, 10_000))
    assert many.memory_analysis().temp_size_in_bytes <= 1.05 * few.memory_analysis().temp_size_in_bytes
    np.testing.assert_array_equal(few(KEY), few(KEY))
    assert (few(KEY) != few(jax.random.key(1))).any()


@pytest.mark.parametrize("bounds", [(0, 1), (0.5, None)])
@pytest.mark.slow
def test_nuts_on_a_truncated_gaussian(bounds):
    draws = mrf.compile(mrf.example_fidelity(mrf.Real("x", SHAPE, bounds), DATA, beta=8)).sample(KEY, num_samples=1000)
    exact = scipy.stats.truncnorm(4 * (bounds[0] - DATA), 4 * ((bounds[1] or np.inf) - DATA), DATA, 0.25)
    error = exact.std() / np.sqrt(draws.ess["x"])
    assert (np.abs(draws.mean["x"] - exact.mean()) < 4.5 * error).all()
    assert (np.abs(draws.std["x"] - exact.std()) < 6 * error).all()
    assert draws.r_hat["x"].max() < 1.02


@pytest.mark.optimised
@pytest.mark.slow
def test_nuts_is_calibrated_under_a_heavy_tailed_prior():
    """Simulation-based calibration: the truth's rank among the draws is uniform."""
    rng, x = np.random.default_rng(2), mrf.Real("x", (1, 5))
    steps = np.concatenate([rng.normal(0, 1, (300, 1)), 0.5 * rng.standard_t(4, (300, 4))], axis=1)
    truths = np.cumsum(steps, axis=1)[:, None]
    student = mrf.clique(mrf.RIGHT)(lambda x: 2.5 * jnp.log1p((x[0] - x[1]) ** 2))
    prior = student(x) + mrf.factor(lambda x: x[0, 0] ** 2 / 2)(x)

    def rank(key, truth, data):
        posterior = mrf.compile(prior + mrf.example_fidelity(x, data, beta=0.5))
        draws = posterior.sample(key, num_samples=76, num_warmup=100, num_chains=1, keep_samples=True, thinning=4)
        return jnp.sum(jnp.diff(draws.samples["x"][0], prepend=0) < jnp.diff(truth, prepend=0), axis=0)

    ranks = jax.vmap(rank)(jax.random.split(KEY, 300), truths, truths + rng.normal(0, 1, truths.shape))
    assert scipy.stats.chisquare(np.bincount(ranks.ravel(), minlength=20)).pvalue > 1e-3


@pytest.mark.slow
def test_divergences_are_reported():
    wall = mrf.clique(mrf.SITE)(lambda x: x**2 / 2 + 1e6 * jnp.maximum(x - 0.5, 0) ** 2)
    with pytest.warns(mrf.ConvergenceWarning, match="diverged"):
        assert mrf.compile(wall(mrf.Real("x", (1, 1)))).sample(KEY).divergences > 0


@pytest.mark.parametrize("bounds", [None, (-50, 50)], ids=["Gaussian block", "NUTS block"])
@pytest.mark.slow
def test_a_mixed_model_equals_enumeration(bounds):
    shape, y = (2, 3), np.array([[0.9, 0.2, -0.6], [0.1, -0.2, -1.0]])
    x, s, d = mrf.Real("x", shape, bounds), mrf.Spin("s", shape), differences(shape)
    tied = mrf.example_fidelity(x, s, beta=0.4) + mrf.edge_gated_smoothness(x, s, alpha=0.5)
    posterior = mrf.compile(mrf.example_fidelity(x, y, beta=1) + tied + mrf.ising_coupling(s, J=0.3))

    grids, means, variances, least, volumes = configurations(shape, [-1, 1]), [], [], [], []
    for spins in grids:
        same = d[d @ spins == 0]
        covariance, right = np.linalg.inv(2.8 * np.eye(6) + same.T @ same), 2 * y.ravel() + 0.8 * spins
        means.append(covariance @ right)
        variances.append(np.diag(covariance))
        least.append(np.sum(y**2) + 2.4 - right @ means[-1] / 2 - 0.3 * (2 * len(same) - len(d)))
        volumes.append(np.linalg.slogdet(covariance)[1] / 2)
    weights = boltzmann(np.subtract(least, volumes))
    mean, up = weights @ means, weights @ (grids > 0)
    std = np.sqrt(weights @ (variances + np.square(means)) - mean**2)

    draws = posterior.sample(KEY, num_samples=3000)
    error = 4.5 / np.sqrt(np.minimum(draws.ess["x"], draws.ess["s"]).ravel())
    assert error.max() < 0.25
    assert (np.abs(draws.probability["s"].ravel() - up) < 0.5 * error).all()
    assert (np.abs(draws.mean["x"].ravel() - mean) < std * error).all()
    assert (np.abs(draws.std["x"].ravel() - std) < std * error).all()
    if bounds is None:
        best = posterior.map()
        assert best.energy == pytest.approx(least[np.flatnonzero((grids == best["s"].ravel()).all(1))[0]], abs=1e-4)
        assert best.energy < np.sort(least)[3] + 1e-4  # a local minimum, among the best 4 of 64
        assert "block s: Spin, pairwise" in posterior.explain()


@pytest.mark.slow
def test_block_descent_favours_no_state_at_the_start():
    s, ink = mrf.Spin("s", SHAPE), np.indices(SHAPE)[1] > 4
    level = mrf.clique(mrf.SITE)(lambda x, s: 20 * (x - jnp.where(s > 0, 1, 0)) ** 2)
    posterior = mrf.compile(mrf.example_fidelity(X, 1.0 * ink, beta=10) + level(X, s) + mrf.ising_coupling(s, J=0.1))
    for init in (None, {"x": 1.0 * ink}):
        np.testing.assert_array_equal(posterior.map(init)["s"] > 0, ink)


def halved(x):
    return x / 2


def doubtful(x, *, key=None):
    return 0 * x if key is None else 3 * jax.random.normal(key, x.shape)


@pytest.mark.slow
@pytest.mark.parametrize(("node", "std"), [(halved, 2 / 3), (doubtful, np.sqrt(1 / 8 + 9 / 4))])
def test_draws_carry_the_uncertainty_of_derived_nodes(node, std):
    """With the node held, the standard deviation would be 1/2."""
    energy = mrf.example_fidelity(X, DATA, beta=1) + mrf.example_fidelity(X, mrf.derived(node, X), beta=1)
    posterior = mrf.compile(energy)
    draws = posterior.sample(KEY, num_samples=100)
    np.testing.assert_allclose(draws.mean["x"], posterior.map()["x"], atol=1e-3)
    assert np.sqrt(np.mean(draws.std["x"] ** 2)) == pytest.approx(std, rel=4 / np.sqrt(2 * 8000))
    assert "an approximation" in posterior.explain()


def test_a_chain_refreshes_its_nodes():
    s = mrf.Spin("s", SHAPE)
    memory = mrf.ising_field(s, mrf.derived(halved, s))
    kept = mrf.compile(memory).sample(KEY, num_chains=1, keep_samples=True).samples["s"][0]
    assert np.mean(kept[1:] * kept[:-1]) == pytest.approx(np.tanh(0.5), abs=4 / np.sqrt(kept.size))


def test_the_log_normaliser():
    hessian = np.eye(80) + 4 * D.T @ D
    fall = DATA.ravel() @ np.linalg.solve(hessian, DATA.ravel()) / 2 - np.sum(DATA**2) / 2
    expected = 40 * np.log(2 * np.pi) - np.linalg.slogdet(hessian)[1] / 2 + fall
    assert mrf.log_normaliser(smoothing()) == pytest.approx(expected, rel=1e-4)
    value, slope = jax.value_and_grad(lambda w: mrf.log_normaliser(mrf.smoothness(X, weight=w), flat=1))(2.0)
    assert value == pytest.approx(np.log(2 * np.pi / np.linalg.eigvalsh(4 * D.T @ D)[1:]).sum() / 2, rel=1e-4)
    assert slope == pytest.approx(-79 / 4, rel=1e-4)
    with pytest.raises(ValueError, match="flat=1"):
        mrf.log_normaliser(mrf.smoothness(X, weight=2))


def test_a_weight_is_inferred_inside_a_numpyro_model():
    x, y = mrf.Real("x", (4, 5)), np.random.default_rng(3).normal(0, 2, (4, 5))

    def model():
        prior = mrf.example_fidelity(x, 0, beta=numpyro.sample("beta", numpyro.distributions.Exponential(1)))
        mrf.compile(prior + mrf.example_fidelity(x, y, beta=0.5)).to_numpyro()
        numpyro.factor("normaliser", -mrf.log_normaliser(prior))

    mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(model), num_warmup=300, num_samples=1500, progress_bar=False)
    mcmc.run(KEY)
    found, grid = np.log(mcmc.get_samples()["beta"]), np.linspace(1e-3, 10, 20_000)
    weights = boltzmann(grid - scipy.stats.norm(0, np.sqrt(1 + 0.5 / grid)).logpdf(y.reshape(-1, 1)).sum(0))
    error = found.std() / np.sqrt(numpyro.diagnostics.effective_sample_size(found[None]))
    assert abs(found.mean() - weights @ np.log(grid)) < 4 * error < 0.2


def test_export_to_arviz():
    draws = mrf.compile(smoothing()).sample(KEY, num_samples=200, num_chains=2, keep_samples=True, thinning=2)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # ArviZ announces its next version when imported
        import arviz
    exported = draws.to_arviz()
    assert exported["x"].shape == (2, 100, *SHAPE)
    assert arviz.rhat(exported)["x"].max() < 1.1
