"""Huge and infinite costs between spins and labels, and energies of any size, against enumeration and PyMaxflow."""

import jax
import jax.numpy as jnp
import maxflow
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import boltzmann, configurations

import mrftext as mrf

KEY = jax.random.key(0)
SHAPE = (3, 4)
S = mrf.Spin("s", SHAPE)
SPINS = configurations(SHAPE, [-1, 1]).reshape(-1, *SHAPE)
H = np.random.default_rng(0).normal(0, 0.5, SHAPE)
PENALTIES = [1e3, 1e9, 1e30, np.inf]
SEEDS = st.integers(0, 2**16)


def ising_energies(h, right, down):
    along = (right[:, :-1] * SPINS[:, :, 1:] * SPINS[:, :, :-1]).sum((1, 2))
    return -(h * SPINS).sum((1, 2)) - along - (down[:-1] * SPINS[:, 1:] * SPINS[:, :-1]).sum((1, 2))


def ising(field, h, right, down):
    return mrf.ising_field(field, h) + mrf.edge_coupling(field, mrf.per_clique(right, down))


def best_allowed(states, energies, allowed):
    return states[allowed][energies[allowed].argmin()]


def marginals(events, energies, allowed):
    return np.tensordot(boltzmann(energies[allowed]), events[allowed], 1)


@mrf.clique(mrf.SITE)
def constant(s, *, value):
    return value + 0 * s


@given(SEEDS, st.integers(-6, 6), st.sampled_from([0, 1e4, -1e4]), st.sampled_from([0, 1e4, 1e8, np.inf]))
def test_a_scale_a_constant_and_a_link_that_is_met_change_nothing(seed, exponent, offset, link):
    rng = np.random.default_rng(seed)
    h, (right, down) = rng.normal(0, 1, SHAPE), rng.uniform(0, 0.6, (2, *SHAPE))
    expected = SPINS[ising_energies(h, right, down).argmin()]
    agreeing = np.pad(expected[:, 1:] == expected[:, :-1], ((0, 0), (0, 1)))
    right = right + np.where(agreeing & (rng.random(SHAPE) < 0.5), link, 0)
    best = mrf.compile(10.0**exponent * (ising(S, h, right, down) + constant(S, value=offset))).map()
    assert best.certified
    np.testing.assert_array_equal(best["s"], expected)


@pytest.mark.optimised
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.slow
def test_pins_and_links_on_a_page_give_the_minimum_cut(penalty):
    rng, shape = np.random.default_rng(1), (70, 90)
    h, (right, down) = rng.normal(0, 1, shape), rng.uniform(0, 0.8, (2, *shape))
    pins = np.where(rng.random(shape) < 0.02, rng.choice([-1, 1], shape), 0)
    links = (rng.random(shape) < 0.1) & (pins == 0) & (np.roll(pins, -1, axis=1) == 0)
    links[:, -1] = False

    def costs(penalty):
        return np.where(pins != 0, np.copysign(penalty, pins), h), np.where(links, penalty, right), down

    graph = maxflow.Graph[float]()
    nodes = graph.add_grid_nodes(shape)
    field, *couplings = costs(1e4)
    for J, neighbour in zip(couplings, [(1, 2), (2, 1)], strict=True):
        structure = np.zeros((3, 3))
        structure[neighbour] = 1
        graph.add_grid_edges(nodes, J, structure, symmetric=True)
    graph.add_grid_tedges(nodes, np.maximum(-field, 0), np.maximum(field, 0))
    graph.maxflow()
    best = mrf.compile(ising(mrf.Spin("s", shape), *costs(penalty))).map()
    assert best.certified

    def energy(s):
        along, across = couplings[0][:, :-1] * s[:, 1:] * s[:, :-1], couplings[1][:-1] * s[1:] * s[:-1]
        return -(field * s).sum() - along.sum() - across.sum()

    excess = energy(np.asarray(best["s"], float)) - energy(2.0 * graph.get_grid_segments(nodes) - 1)
    assert -1e-6 <= excess <= best.gap + 1e-3 <= 0.05


@mrf.clique(mrf.RIGHT)
def ordered(s, *, penalty):
    return jnp.where(s[0] > s[1], penalty, 0)


@mrf.clique(mrf.NEIGHBOURS_4)
def never_both(s, *, penalty):
    return jnp.where((s[0] > 0) & (s[1] > 0), penalty, 0)


@mrf.clique(mrf.DOWN)
def must_agree(s, *, penalty):
    return jnp.where(s[0] != s[1], penalty, 0)


@mrf.clique(mrf.Stencil([(0, 0), (0, 1), (0, 2)]))
def no_lone_dot(s, *, penalty):
    return jnp.where((s[0] < 0) & (s[1] > 0) & (s[2] < 0), penalty, 0)


UP = SPINS > 0
RULES = {
    "ordered": (ordered, (np.diff(SPINS) >= 0).all((1, 2))),
    "never_both": (never_both, ~(UP[:, 1:] & UP[:, :-1]).any((1, 2)) & ~(UP[..., 1:] & UP[..., :-1]).any((1, 2))),
    "must_agree": (must_agree, (SPINS[:, 1:] == SPINS[:, :-1]).all((1, 2))),
    "no_lone_dot": (no_lone_dot, ~(~UP[..., :-2] & UP[..., 1:-1] & ~UP[..., 2:]).any((1, 2))),
}


@pytest.mark.parametrize("name", RULES)
@pytest.mark.slow
def test_forbidden_states_of_spins_leave_the_rest_as_it_was(name):
    rule, allowed = RULES[name]
    energies = ising_energies(H, *np.full((2, *SHAPE), 0.1))
    for penalty in PENALTIES:
        posterior = mrf.compile(mrf.ising_field(S, H) + mrf.ising_coupling(S, J=0.1) + rule(S, penalty=penalty))
        best = posterior.map()
        np.testing.assert_array_equal(best["s"], best_allowed(SPINS, energies, allowed))
        assert best.energy == pytest.approx(energies[allowed].min(), abs=1e-4)
        draws = posterior.sample(KEY, num_samples=6000)
        np.testing.assert_allclose(draws.probability["s"], marginals(UP, energies, allowed), atol=0.05)


GRID = (2, 3)
L = mrf.Labels("l", GRID, 3)
LABELS = configurations(GRID, range(3)).reshape(-1, *GRID)
COSTS = np.random.default_rng(2).normal(0, 0.7, (*GRID, 3))
EVENTS = np.eye(3)[LABELS]
POTTS = (EVENTS * COSTS).sum((1, 2, 3)) - 0.3 * sum((np.diff(LABELS, axis=a) == 0).sum((1, 2)) for a in (1, 2))


@pytest.mark.parametrize("method", ["gibbs", "metropolis"])
@pytest.mark.slow
def test_forbidden_labels_and_columns_that_must_agree(method):
    forbidden = np.zeros((*GRID, 3), bool)
    forbidden[0, 0, COSTS[0, 0].argmin()] = forbidden[1, 2, 0] = True
    allowed = ~(EVENTS * forbidden).any((1, 2, 3)) & (LABELS[:, 0] == LABELS[:, 1]).all(1)
    for penalty in PENALTIES:
        costs = mrf.label_cost(L, np.where(forbidden, penalty, COSTS))
        posterior = mrf.compile(costs + mrf.potts(L, J=0.3) + must_agree(L, penalty=penalty))
        np.testing.assert_array_equal(posterior.map()["l"], best_allowed(LABELS, POTTS, allowed))
        draws = posterior.sample(KEY, num_samples=6000, method=method)
        np.testing.assert_allclose(draws.probability["l"], marginals(EVENTS, POTTS, allowed), atol=0.05)


def test_an_infinite_potts_coupling_leaves_the_choice_to_the_costs():
    posterior = mrf.compile(mrf.label_cost(L, COSTS) + mrf.potts(L, J=np.inf))
    totals = COSTS.sum((0, 1))
    np.testing.assert_array_equal(posterior.map()["l"], totals.argmin())
    np.testing.assert_allclose(
        posterior.sample(KEY, num_samples=4000).probability["l"][1, 1], boltzmann(totals), atol=0.03
    )


def test_a_pinned_spin_beside_a_real_field():
    x, pins = mrf.Real("x", SHAPE), np.where(np.eye(*SHAPE), -np.inf, 0)
    tied = mrf.clique(mrf.SITE)(lambda x, s: (x - s) ** 2)
    best = mrf.compile(mrf.example_fidelity(x, 2.0, beta=1) + tied(x, S) + mrf.ising_field(S, pins)).map()
    np.testing.assert_allclose(best["x"], np.where(np.eye(*SHAPE), 0.5, 1.5), atol=1e-4)


def test_the_energy_of_a_forbidden_state_is_infinite_and_has_no_effect_on_gradients_elsewhere():
    def energy(weight, spins):
        return mrf.compile(weight * mrf.ising_field(S, H) + ordered(S, penalty=np.inf)).energy({"s": spins})

    assert energy(1.0, -np.sort(np.sign(H))) == np.inf
    assert jax.grad(energy)(1.0, np.ones(SHAPE)) == pytest.approx(-H.sum(), abs=1e-5)


def test_it_is_an_error_if_every_state_is_forbidden():
    costs = COSTS.copy()
    costs[1, 1] = np.inf
    with pytest.raises(mrf.SolveError, match="forbidden"):
        mrf.compile(mrf.label_cost(L, costs) + mrf.potts(L, J=0.3)).map()


def test_spins_whose_constraints_clash_are_an_error_at_any_weight():
    s, pins = mrf.Spin("s", (1, 4)), np.array([[np.inf, 0.1, 0.1, -np.inf]])
    either = mrf.clique(mrf.SITE)(lambda s, down, up: jnp.where(s > 0, up, down))
    for energy in mrf.ising_field(s, pins) + mrf.ising_coupling(s, J=np.inf), either(s, abs(pins), abs(pins)):
        posterior = mrf.compile(0.01 * energy)
        for solve in posterior.map, lambda posterior=posterior: posterior.sample(KEY):
            with pytest.raises(mrf.SolveError, match="forbidden"):
                solve()


def test_clusters_do_not_merge_more_readily_than_they_split():
    """The first two spins are up with the chance 0.047, behind a barrier that no chain crosses either way."""
    s = mrf.Spin("s", (1, 4))
    posterior = mrf.compile(mrf.ising_field(s, np.array([[-30.75, -30.75, 200, 200]])) + mrf.ising_coupling(s, J=60))
    draws = posterior.sample(KEY, init={"s": np.array([[-1.0, -1, 1, 1]])})
    assert draws.probability["s"][0, 0] < 0.1
