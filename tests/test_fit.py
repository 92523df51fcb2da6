"""Learning, against known parameters and dense algebra."""

import itertools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import mrftext as mrf
from mrftext.learning import objectives, training

SHAPE = (6, 7)
KEY = jax.random.key(0)


def fit(*arguments, **options):
    return mrf.fit(*arguments, progress=False, **options)


def smoother(page, *, weight, noise=0.1):
    x = mrf.Real("x", page.shape)
    return mrf.observed(x, page, jnp.asarray, noise=noise) + mrf.smoothness(x, weight=weight)


def ising(page, *, J, eta):
    s = mrf.Spin("s", page.shape)
    return mrf.ising_coupling(s, J=J) + mrf.ising_field(s, eta * page)


def laplacian(shape):
    basis = np.eye(np.prod(shape)).reshape(-1, *shape)
    steps = np.hstack([np.diff(basis, axis=axis).reshape(len(basis), -1) for axis in (1, 2)])
    return steps @ steps.T


def random_walks(count, weight, noise):
    """Exact draws of the smoother's prior, and of its data."""
    rng = np.random.default_rng(0)
    covariance = np.linalg.pinv(2 * weight * laplacian(SHAPE), rtol=1e-10)
    truths = rng.multivariate_normal(np.full(len(covariance), 0.5), covariance, count).reshape(-1, *SHAPE)
    return truths + noise * rng.standard_normal(truths.shape), truths


def test_implicit_gradients_find_the_weight_that_dense_algebra_finds():
    pages, truths = random_walks(4, 30, 0.1)

    def error(log_weight):
        solve = np.linalg.inv(np.eye(42) + 0.02 * np.exp(log_weight) * laplacian(SHAPE))
        return np.sqrt(np.mean((pages.reshape(4, -1) @ solve - truths.reshape(4, -1)) ** 2, axis=1)).mean()

    best = optimize.minimize_scalar(error, bounds=(0, 8))
    found = fit(smoother, {"weight": 1.0}, list(zip(pages, truths, strict=True)), batch=4, steps=150)
    assert found.parameters["weight"] == pytest.approx(np.exp(best.x), rel=0.02)
    assert found.losses[-1] == pytest.approx(best.fun, rel=1e-3)


def test_evidence_finds_the_maximum_of_the_marginal_likelihood():
    pages, _ = random_walks(12, 10, 0.1)
    values, vectors = (part[..., 1:] for part in np.linalg.eigh(laplacian(SHAPE)))

    def surprise(logs):
        weight, noise = np.exp(logs)
        return -stats.norm.logpdf(pages.reshape(12, -1) @ vectors, 0, np.sqrt(noise**2 + 0.5 / weight / values)).sum()

    best = np.exp(optimize.minimize(surprise, [2, -2]).x)
    found = fit(smoother, {"weight": 1.0, "noise": 0.3}, list(pages), objective="evidence", batch=12, steps=250)
    np.testing.assert_allclose([found.parameters["weight"], found.parameters["noise"]], best, rtol=0.03)


@pytest.fixture(scope="module")
def spins():
    """Exact draws by enumeration, with J = 0.3 and eta = 0.7."""
    rng = np.random.default_rng(0)
    states = np.array(list(itertools.product([-1.0, 1.0], repeat=12))).reshape(-1, 3, 4)
    bonds = (states[:, 1:] * states[:, :-1]).sum((1, 2)) + (states[..., 1:] * states[..., :-1]).sum((1, 2))
    pages = rng.standard_normal((600, 3, 4))
    chances = special.softmax(0.3 * bonds + 0.7 * pages.reshape(-1, 12) @ states.reshape(-1, 12).T, axis=1)
    return [(page, states[rng.choice(len(states), p=p)]) for page, p in zip(pages, chances, strict=True)]


@pytest.mark.parametrize(("objective", "slack"), [("pseudo-likelihood", 0.12), ("contrastive", 0.12), ("auto", 0.3)])
def test_discrete_objectives_recover_the_true_parameters(spins, objective, slack):
    found = fit(ising, {"J": 0.05, "eta": 2.0}, spins, objective=objective, batch=12).parameters
    np.testing.assert_allclose([found["J"], found["eta"]], [0.3, 0.7], rtol=slack)


def test_pseudo_likelihood_of_labels_is_that_of_the_whole_energy():
    rng = np.random.default_rng(1)
    costs, truth, labels = rng.random((2, 3, 3)), rng.integers(3, size=(2, 3)), mrf.Labels("l", (2, 3), 3)

    def energy(state):
        same = (state[1:] == state[:-1]).sum() + (state[:, 1:] == state[:, :-1]).sum()
        return np.take_along_axis(costs, state[..., None], 2).sum() - 0.8 * same

    sites = np.eye(6, dtype=bool).reshape(6, 2, 3)
    each = [special.logsumexp([energy(truth) - energy(np.where(at, k, truth)) for k in range(3)]) for at in sites]
    declared = mrf.label_cost(labels, costs) + mrf.potts(labels, J=0.8)
    assert jax.jit(objectives.automatic)(declared, {"l": truth}, KEY) == pytest.approx(np.mean(each), rel=1e-5)


@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_result(spins, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "SAVE_EVERY", 0)
    seen = []

    def pairs(n, stop=None):
        if n == stop:
            raise KeyboardInterrupt
        seen.append(n)
        return spins[n]

    start, options = {"J": 0.1, "eta": np.ones((3, 4))}, {"steps": 12, "checkpoint": tmp_path / "run.npz"}
    whole = fit(ising, start, pairs, steps=12)
    with pytest.raises(KeyboardInterrupt):
        fit(ising, start, lambda n: pairs(n, stop=7), **options)
    seen.clear()
    resumed = fit(ising, start, pairs, **options)
    assert seen[-12:] == list(range(12))  # the first seven to check them, and the rest to learn from
    jax.tree.map(np.testing.assert_array_equal, vars(resumed), vars(whole))
    with pytest.raises(ValueError, match="other data"):
        fit(ising, start, lambda n: spins[n + 1], **options)
    with pytest.raises(ValueError, match="other data"):
        fit(ising, start, lambda n: (spins[n][0], -spins[n][1]) if n == 9 else spins[n], **options)
    for energy, change in [(lambda page, **p: ising(-page, **p), {}), (ising, {"optimizer": optax.adam(1.0)})]:
        with pytest.raises(ValueError, match="other data, code or settings"):
            fit(energy, start, pairs, **options | change)


def test_lists_integers_and_strings_are_passed_as_a_direct_call_takes_them():
    def energy(frames, zoom, name, *, gain):
        enlarged = jnp.kron(frames.mean(axis=0), np.ones((zoom, zoom)))
        return mrf.example_fidelity(mrf.Real(name, enlarged.shape), gain * enlarged, beta=1)

    pair = ([np.ones((2, 2)), np.full((2, 2), 3.0)], 2, "image"), np.full((4, 4), 5.0)
    assert fit(energy, {"gain": 1.0}, [pair]).parameters["gain"] == pytest.approx(2.5, rel=0.01)


def test_failed_examples_are_reported():
    def loss(energy, truth, key):
        return mrf.compile(energy).energy(truth) / truth["s"].sum()

    good, bad = (np.ones((2, 2)), np.ones((2, 2))), (np.ones((2, 2)), np.eye(2))
    options = {"objective": loss, "steps": 4, "optimizer": optax.sgd(0.1)}
    with pytest.warns(mrf.ConvergenceWarning, match="2 examples"):
        assert np.isfinite(fit(ising, {"J": 0.0, "eta": 0.0}, lambda n: [bad, good][n % 2], **options).parameters["J"])
    with pytest.raises(mrf.SolveError, match="not finite"):
        fit(ising, {"J": 0.0, "eta": 0.0}, [bad], **options)


@pytest.mark.parametrize(
    ("energy", "pairs", "objective", "message"),
    [
        (ising, [], "auto", "no pairs"),
        (ising, [np.ones((2, 2))], "auto", "evidence"),
        (ising, [(np.ones((2, 2)), np.ones((2, 3)))], "auto", "shape"),
        (ising, [(np.ones((2, 2)), {"x": np.ones((2, 2))})], "auto", "among the fields"),
        (ising, [(np.ones((2, 2)),) * 2], "implicit", "real fields"),
        (ising, [np.ones((2, 2))], "evidence", "quadratic"),
        (lambda page, J, eta: mrf.potts(mrf.Labels("l", (1, 2), 3), J=J), [(0.0, [[0, 127]])], "auto", "0 to 2"),
        (ising, [], "likelihood", "one of"),
        (lambda page, J, eta: smoother(page**2, weight=J), [np.ones((2, 2))], "evidence", "quadratic"),
        (lambda page, J, eta: smoother(page, weight=J), [np.ones((99, 99))], "evidence", "patches"),
    ],
)
def test_bad_input(energy, pairs, objective, message):
    with pytest.raises(ValueError, match=message):
        fit(energy, {"J": 1.0, "eta": 1.0}, pairs, objective=objective)


NAMES = st.text("ab.é ", min_size=1, max_size=3)
TREES = st.recursive(
    st.floats(-9, 9) | st.integers(0, 9).map(np.arange), lambda inner: st.dictionaries(NAMES, inner, min_size=1)
)


@given(st.dictionaries(NAMES, TREES))
def test_weights_come_back_as_they_were(tmp_path_factory, weights):
    mrf.save_weights(path := tmp_path_factory.mktemp("weights") / "w.npz", weights)
    jax.tree.map(np.testing.assert_array_equal, mrf.load_weights(path), weights)


def test_format_1_opens_and_nothing_else_does(tmp_path):
    path = tmp_path / "w.npz"
    np.savez(path, **{"mrftext-weights": 1, "/net/stem": np.float16([[0.5]])})
    assert mrf.load_weights(path)["net"]["stem"] == np.float32(0.5)
    np.savez(path, **{"mrftext-weights": 2})
    with pytest.raises(ValueError, match="Upgrade"):
        mrf.load_weights(path)
    np.savez(path, **{"mrftext-weights": 1, "/a": np.array([{}])})
    for content in (path.read_bytes(), path.read_bytes()[:99], pickle.dumps({}), b""):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a file of mrftext weights"):
            mrf.load_weights(path)
