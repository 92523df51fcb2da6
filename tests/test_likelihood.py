"""Data terms: their normalising constant, their missing entries and their types."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from numpyro.infer import MCMC
from numpyro.infer.util import log_density
from oracles import dense_camera, differences

import mrftext as mrf

SHAPE = (4, 6)
X = mrf.Real("x", SHAPE)
D = differences(SHAPE)
RNG = np.random.default_rng(0)
IMAGE, DATA = RNG.random((2, *SHAPE), np.float32)
FRAMES = RNG.random((2, 2, 3), np.float32)
MISSING = RNG.random(SHAPE) < 0.3
MISSING_IN_FRAMES = RNG.random(FRAMES.shape) < 0.3
SHIFTS = [(0, 0), (0.6, -0.3)]
PREDICTED_FRAMES = (dense_camera(SHAPE, 2, 1.0, SHIFTS, radius=4) @ IMAGE.ravel()).reshape(FRAMES.shape)
NOISES = [0.05, 0.3, 4.0]


def masked(array, mask, beneath=np.nan):
    return np.ma.array(np.where(mask, beneath, array).astype(array.dtype), mask=mask)


def camera(noise=0.1, angles=None):
    return mrf.Camera(2, 1.0, noise, SHIFTS, angles)


def in_numpyro(energy, temperature=1.0):
    return log_density(mrf.compile(energy, temperature).to_numpyro, (), {}, {"x": IMAGE})[0]


def normal(data, mean, noise):
    """SciPy's log density of the entries that are not masked."""
    return scipy.stats.norm.logpdf(np.ma.getdata(data), mean, noise)[~np.ma.getmaskarray(data)].sum()


def near(expected):
    return pytest.approx(expected, rel=1e-5, abs=1e-4)


@pytest.mark.parametrize("data", [DATA, masked(DATA, MISSING)], ids=["whole", "masked"])
@pytest.mark.parametrize("noise", [*NOISES, 0.1 + IMAGE, 0.1 + IMAGE[0]], ids=[*map(str, NOISES), "each", "by column"])
def test_only_numpyro_gets_the_normal_log_density(data, noise):
    energy = mrf.observed(X, data, jnp.square, noise=noise)
    assert in_numpyro(energy) == near(normal(data, IMAGE**2, noise))
    misfit = np.sum((data - IMAGE**2) ** 2 / noise**2) / 2
    assert mrf.compile(energy).energy({"x": IMAGE}) == near(misfit)
    assert mrf.compile(energy).log_density({"x": IMAGE}) == near(-misfit)


@pytest.mark.parametrize("frames", [FRAMES, masked(FRAMES, MISSING_IN_FRAMES)], ids=["whole", "masked"])
def test_a_camera_is_normalised_over_its_frames(frames):
    for noise in NOISES:
        assert in_numpyro(mrf.observed(X, frames, camera(noise))) == near(normal(frames, PREDICTED_FRAMES, noise))


def test_a_frame_that_sees_nothing_adds_no_constant():
    astray = mrf.Camera(2, 1.0, 0.3, [(0, 0), (40, 0)])
    assert in_numpyro(mrf.observed(X, FRAMES, astray)) == near(normal(FRAMES[0], PREDICTED_FRAMES[0], 0.3))


def test_a_scale_and_a_temperature_change_the_noise_and_a_prior_gets_no_constant():
    energy = 8 * mrf.observed(X, DATA, jnp.square, noise=0.3) + mrf.smoothness(X, weight=3)
    prior = 3 * np.sum((D @ IMAGE.ravel()) ** 2)
    assert in_numpyro(energy, temperature=2.0) == near(normal(DATA, IMAGE**2, 0.15) - prior / 2)


def test_a_traced_noise_is_likeliest_at_the_rms_of_the_known_residuals():
    data = masked(DATA, MISSING)
    slope = jax.jit(jax.grad(lambda noise: in_numpyro(mrf.observed(X, data, jnp.square, noise=noise))))
    rms = float(np.mean((data - IMAGE**2) ** 2)) ** 0.5
    assert slope(rms) == pytest.approx(0, abs=1e-3)
    assert slope(2 * rms) == near(-3 * data.count() / (8 * rms))


def test_arviz_reads_a_run_of_the_kernel():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # ArviZ announces its next version when imported
        import arviz
    spins = mrf.Spin("s", SHAPE)
    kernel = mrf.compile(mrf.ising_field(spins, DATA - 0.5) + mrf.ising_coupling(spins, J=0.2)).kernel()
    run = MCMC(kernel, num_warmup=3, num_samples=10, num_chains=2, chain_method="vectorized", progress_bar=False)
    run.run(jax.random.key(0))
    exported = arviz.from_numpyro(run).posterior["s"]
    assert exported.shape == (2, 10, *SHAPE)
    np.testing.assert_array_equal(exported, run.get_samples(group_by_chain=True)["s"])


INCOMPLETE = {
    "observed": lambda data: mrf.observed(X, data, jnp.asarray, noise=0.5),
    "observed, as a list of rows": lambda data: mrf.observed(X, list(data), jnp.asarray, noise=0.5),
    "site clique": lambda data: mrf.example_fidelity(X, data, beta=2),
}


@pytest.mark.parametrize("name", INCOMPLETE)
@pytest.mark.parametrize("beneath", [np.nan, -1e6])
def test_masked_data_have_no_weight(name, beneath):
    best = mrf.compile(INCOMPLETE[name](masked(DATA, MISSING, beneath)) + mrf.smoothness(X, weight=1)).map()
    weights = 2.0 * ~MISSING.ravel()
    expected = np.linalg.solve(np.diag(weights) + D.T @ D, weights * DATA.ravel())
    np.testing.assert_allclose(best["x"].ravel(), expected, atol=1e-4)
    assert best.energy == near(weights @ (expected - DATA.ravel()) ** 2 + np.sum((D @ expected) ** 2))


def energy_and_gradient(energy):
    value, gradient = jax.value_and_grad(mrf.compile(energy).energy)({"x": IMAGE})
    return np.append(gradient["x"], value)


def test_a_site_is_left_out_if_any_of_its_grids_is_masked():
    term = mrf.clique(mrf.SITE)(lambda x, data, variance: (x - data) ** 2 / variance + jnp.log(variance))
    variance, unknown = 0.1 + DATA[::-1], MISSING[::-1]
    found = energy_and_gradient(term(X, masked(DATA, MISSING), masked(variance, unknown, beneath=0)))
    kept = ~MISSING & ~unknown
    value = np.sum((IMAGE - DATA) ** 2 / variance + np.log(variance), where=kept)
    np.testing.assert_allclose(found, np.append(kept * 2 * (IMAGE - DATA) / variance, value), rtol=1e-5)


@pytest.mark.parametrize("angles", [None, [0, 0.2]])
def test_masked_pixels_of_frames_have_no_weight(angles):
    seeing = dense_camera(SHAPE, 2, 1.0, SHIFTS, angles, radius=4)[~MISSING_IN_FRAMES.ravel()]
    residual = (seeing @ IMAGE.ravel() - FRAMES[~MISSING_IN_FRAMES]) / 0.1
    found = energy_and_gradient(mrf.observed(X, masked(FRAMES, MISSING_IN_FRAMES), camera(angles=angles)))
    np.testing.assert_allclose(found, np.append(seeing.T @ residual / 0.1, residual @ residual / 2), 1e-4, 1e-4)


NO_MEANING = {
    "pair clique": lambda grid: mrf.edge_gated_smoothness(X, grid, alpha=1),
    "per_clique": lambda grid: mrf.clique(mrf.RIGHT)(lambda x, w: w * x[0])(X, mrf.per_clique(grid)),
    "factor": lambda grid: mrf.factor(lambda x, g: jnp.vdot(x, g))(X, grid),
    "least_squares": lambda grid: mrf.least_squares(lambda x, g: x - g)(X, grid),
    "derived node": lambda grid: mrf.derived(lambda x, g: x + g, X, grid),
    "keyword": lambda grid: mrf.clique(mrf.SITE)(lambda x, *, table: x * table.sum())(X, table=grid),
    "noise": lambda grid: mrf.observed(X, DATA, jnp.square, noise=grid),
    "values": lambda grid: mrf.compile(mrf.smoothness(X, weight=1)).energy({"x": grid}),
}


@pytest.mark.parametrize("name", NO_MEANING)
def test_masked_entries_are_refused_elsewhere(name):
    with pytest.raises(mrf.DeclarationError, match=r"masked entries.*\.filled\(value\)"):
        NO_MEANING[name](np.ma.array(DATA, mask=MISSING))
    NO_MEANING[name](np.ma.array(DATA, mask=MISSING).filled(1))
    NO_MEANING[name](np.ma.array(DATA, mask=False))


def test_a_site_with_only_some_channels_masked_is_refused():
    colours = np.ma.masked_less(np.dstack([DATA, IMAGE]), 0.2)
    with pytest.raises(mrf.DeclarationError, match="only some channels"):
        mrf.clique(mrf.SITE)(lambda x, colour: x * colour.sum())(X, colours)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("wrap", [np.asarray, jnp.asarray, list, lambda frames: np.ma.array(frames, mask=FRAMES < 0.3)])
def test_frames_of_whole_numbers_equal_floats(dtype, wrap):
    white = np.iinfo(dtype).max
    levels = np.round(FRAMES * white).astype(dtype)
    found = energy_and_gradient(mrf.observed(X, wrap(levels), camera()))
    np.testing.assert_allclose(found, energy_and_gradient(mrf.observed(X, wrap(levels / white), camera())), 1e-5, 1e-5)


@pytest.mark.parametrize("wrap", [np.asarray, list])
def test_a_noise_in_grey_levels_is_refused_with_frames_of_bytes(wrap):
    with pytest.raises(mrf.DeclarationError, match="noise, 5, is in grey levels"):
        mrf.observed(X, wrap(np.uint8(255 * FRAMES)), camera(noise=5))
