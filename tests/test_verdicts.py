"""A sampler says `converged` only where its moments are right."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mrftext as mrf

KEY = jax.random.key(0)
X = mrf.Real("x", (4, 4))


def unmixed(posterior, **options):
    with pytest.warns(mrf.ConvergenceWarning):
        return not posterior.sample(KEY, **options).converged


@mrf.clique(mrf.SITE)
def two_wells(x, *, depth, middle, half_gap):
    return depth * (((x - middle) / half_gap) ** 2 - 1) ** 2


@pytest.mark.optimised
@pytest.mark.slow
def test_chains_find_both_of_two_deep_wells_and_cross_between_shallow_ones():
    for middle, half_gap in (0, 1), (30, 1), (0, 50), (100, 10):
        assert unmixed(mrf.compile(two_wells(X, depth=40, middle=middle, half_gap=half_gap)))
    draws = mrf.compile(two_wells(X, depth=0.5, middle=0, half_gap=1)).sample(KEY)
    grid = np.linspace(-4, 4, 2001)
    variance = np.average(grid**2, weights=np.exp(-0.5 * (grid**2 - 1) ** 2))
    assert draws.converged
    assert draws.std["x"].mean() == pytest.approx(variance**0.5, rel=0.05)


@pytest.mark.optimised
@pytest.mark.slow
def test_a_level_that_a_stiff_prior_holds_still_is_not_converged():
    stiff = mrf.clique(mrf.NEIGHBOURS_4)(lambda x: 1e5 * jnp.sqrt((x[0] - x[1]) ** 2 + 1e-10))
    assert unmixed(mrf.compile(mrf.example_fidelity(X, 0.5, beta=0.1) + stiff(X)), num_samples=100, num_warmup=100)


@pytest.mark.parametrize("field", [mrf.Spin("s", (12, 12)), mrf.Labels("s", (12, 12), 3)])
def test_frozen_discrete_chains_are_not_converged(field):
    coupling = mrf.ising_coupling if isinstance(field, mrf.Spin) else mrf.potts
    assert unmixed(mrf.compile(coupling(field, J=4.0)))
    assert mrf.compile(coupling(field, J=0.2)).sample(KEY).converged


@pytest.mark.optimised
@pytest.mark.slow
def test_data_with_an_offset_or_heavy_tails_raise_no_false_alarm():
    heavy = mrf.clique(mrf.SITE)(lambda x, y: 4 * jnp.log1p((x - y) ** 2 / 0.07))
    page = np.random.default_rng(0).normal(0, 0.05, X.shape)
    for offset in 0, 255, 4000:
        draws = mrf.compile(heavy(X, offset + page) + mrf.smoothness(X, weight=2)).sample(KEY)
        assert draws.converged
        assert draws.mean["x"].mean() == pytest.approx(offset + page.mean(), abs=0.02)


def test_a_cold_magnet_is_never_converged():
    s = mrf.Spin("s", (8, 8))
    magnet = mrf.compile(mrf.ising_field(s, 0.002) + mrf.ising_coupling(s, J=1.2))
    assert not jax.vmap(lambda key: magnet.sample(key).converged)(jax.random.split(KEY, 100)).any()


def test_a_few_draws_are_too_few():
    s = mrf.Spin("s", (12, 12))
    assert unmixed(mrf.compile(mrf.ising_coupling(s, J=0.1)), num_samples=8)


def test_spins_that_the_data_decide_are_converged_though_they_never_move():
    h = 30 * np.sign(np.random.default_rng(0).normal(size=(12, 12)))
    s = mrf.Spin("s", h.shape)
    draws = mrf.compile(mrf.ising_field(s, h) + mrf.ising_coupling(s, J=0.5)).sample(KEY)
    assert draws.converged
    np.testing.assert_array_equal(draws.probability["s"], h > 0)
