"""What a declaration's error, or a solver's or sampler's complaint, suggests works on the input that raised it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mrftext as mrf

KEY = jax.random.key(0)
SHAPE = (8, 10)
X, S = mrf.Real("x", SHAPE), mrf.Spin("s", SHAPE)
PAGE = np.random.default_rng(0).random(SHAPE)
FIDELITY = mrf.example_fidelity(X, PAGE, beta=1)


def complains(cure, call, *arguments, **keywords):
    """Warnings are errors in the tests."""
    with pytest.raises((ValueError, mrf.SolveError, mrf.ConvergenceWarning), match=cure):
        call(*arguments, **keywords)


def solved(energy, **options):
    return mrf.compile(energy).map(**options).converged


def sampled(energy, temperature=1.0, **options):
    return mrf.compile(energy, temperature).sample(KEY, **options).converged


def pairs(function, **options):
    return mrf.clique(mrf.NEIGHBOURS_4, **options)(function)


def sites(function):
    return mrf.clique(mrf.SITE)(function)


def test_rounding_a_kink():
    complains(r"sqrt\(d\*\*2 \+ 1e-4\)", solved, FIDELITY + pairs(lambda x: jnp.abs(x[0] - x[1]))(X))
    assert solved(FIDELITY + pairs(lambda x: jnp.sqrt((x[0] - x[1]) ** 2 + 1e-4))(X))


@pytest.mark.parametrize("prior", [lambda x: (x[0] - x[1]) ** 2, lambda x: jnp.sqrt((x[0] - x[1]) ** 2 + 1e-2)])
@pytest.mark.slow
def test_a_tolerance_beyond_the_precision(prior):
    complains("float64", solved, FIDELITY + pairs(prior)(X), tol=1e-10)
    assert solved(FIDELITY + pairs(prior)(X), tol=1e-4)
    with jax.enable_x64():
        assert solved(mrf.example_fidelity(X, PAGE, beta=1) + pairs(prior)(X), tol=1e-10)


def test_counting_the_refreshes():
    restless = FIDELITY + mrf.example_fidelity(X, mrf.derived(lambda x: 1 - 2 * x, X), beta=1)
    complains("refreshes=", solved, restless)
    assert solved(restless, refreshes=5)


def test_bounding_a_field_that_runs_away():
    falling = sites(lambda x: -x)
    complains("give the field bounds", solved, falling(X) + mrf.smoothness(X, weight=1))
    bounded = mrf.Real("x", SHAPE, bounds=(0, 1))
    assert solved(falling(bounded) + mrf.smoothness(bounded, weight=1))


@pytest.mark.slow
def test_keeping_a_logarithm_from_zero():
    poisson = sites(lambda x, counts, *, floor=0.0: x - counts * jnp.log(x + floor))
    complains("add a small constant, or give the field bounds", solved, poisson(X, 1 + PAGE))
    assert solved(poisson(X, 1 + PAGE, floor=0.01))
    assert solved(poisson(mrf.Real("x", SHAPE, bounds=(1e-3, None)), 1 + PAGE))


@pytest.mark.slow
def test_finding_the_costs_that_clash():
    def energy(cost):
        return mrf.ising_field(S, np.where(np.eye(*SHAPE), 0.1, 0)) + pairs(
            lambda s: jnp.where(s[0] == s[1], cost, 0)
        ).on(mrf.NEIGHBOURS_8)(S)

    complains("make the infinite costs finite", solved, energy(np.inf))
    assert solved(energy(1e3))


@pytest.mark.slow
def test_a_penalty_on_three_spins():
    triple, field = mrf.clique(mrf.Stencil([(0, 0), (0, 1), (0, 2)])), mrf.ising_field(S, PAGE - 0.5)
    complains("jnp.where", solved, field + triple(lambda s: 1e9 * (s.sum() - 1) ** 2)(S))
    assert solved(field + triple(lambda s: jnp.where(s.sum() == 1, 0, 1e9))(S))


def test_tying_down_an_improper_posterior():
    complains("ties every site down", sampled, mrf.smoothness(X, weight=1))
    assert sampled(mrf.smoothness(X, weight=1) + FIDELITY)


@pytest.mark.slow
def test_chains_that_are_slow_or_held():
    complains("raise num_warmup and num_samples", sampled, mrf.ising_coupling(S, J=0.4), num_samples=30)
    assert sampled(mrf.ising_coupling(S, J=0.4), num_samples=5000)
    complains("weaken the couplings.*raise the temperature", sampled, mrf.ising_coupling(S, J=3))
    assert sampled(mrf.ising_coupling(S, J=3), temperature=12.0)


@pytest.mark.optimised
@pytest.mark.slow
def test_a_wall_as_a_bound():
    complains("as bounds", sampled, FIDELITY + sites(lambda x: 1e8 * jnp.minimum(x, 0) ** 2)(X), num_samples=200)
    assert sampled(mrf.example_fidelity(mrf.Real("x", SHAPE, bounds=(0, None)), PAGE, beta=1), num_samples=200)


def test_static_parameters():
    def branching(x, *, power):
        return (x[0] - x[1]) ** 2 if power == 2 else (x[0] - x[1]) ** 4

    def converting(x, *, power):
        return (x[0] - x[1]) ** int(power)

    for function in branching, converting:
        complains("static=", pairs(function), X, power=2)
        assert solved(FIDELITY + pairs(function, static=("power",))(X, power=2))


def test_missing_data():
    holed = np.where(np.eye(*SHAPE), np.nan, PAGE)
    complains("masked_invalid", mrf.example_fidelity, X, holed, beta=1)
    masked = np.ma.masked_invalid(holed)
    assert solved(mrf.example_fidelity(X, masked, beta=1) + mrf.smoothness(X, weight=1))
    assert solved(mrf.observed(X, masked, lambda x: x, noise=0.1) + mrf.smoothness(X, weight=1))
    complains("filled", mrf.edge_gated_smoothness, X, masked, alpha=1)
    assert solved(FIDELITY + mrf.edge_gated_smoothness(X, masked.filled(0), alpha=1))


def test_the_previous_value_of_a_field():
    complains(r"mrf\.previous\(mrf\.derived\(jnp\.asarray, it\)\)", mrf.previous, X)
    assert solved(FIDELITY + mrf.example_fidelity(X, mrf.previous(mrf.derived(jnp.asarray, X)), beta=0.1))


def test_exact_data():
    complains("give a small value", mrf.observed, X, PAGE[::2], lambda x: x[::2], noise=0)
    assert solved(mrf.observed(X, PAGE[::2], lambda x: x[::2], noise=1e-3) + mrf.smoothness(X, weight=1))


def test_frames_with_noise_in_grey_levels():
    camera, frames = mrf.Camera(2, 1.0, 5.0, [(0, 0)]), np.uint8(255 * PAGE[None, :4, :5])
    complains(r"frames\.astype\(float\)", mrf.observed, X, frames, camera)
    best = mrf.compile(mrf.observed(X, frames.astype(float), camera) + mrf.smoothness(X, weight=1e-3)).map()
    assert best["x"].mean() == pytest.approx(frames.mean(), rel=0.05)


@pytest.mark.slow
def test_a_factor_on_all_of_many_spins():
    spins, helper = mrf.Spin("s", (70, 70)), mrf.Real("x", (70, 70))
    balance = mrf.factor(lambda grid: grid.mean() ** 2)
    complains("let it act on a Real field", solved, balance(spins))
    assert solved(balance(helper) + sites(lambda x, s: (x - s) ** 2)(helper, spins))
