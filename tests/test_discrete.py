"""Spins and labels against enumeration, Onsager's solution and PyMaxflow."""

import jax
import jax.numpy as jnp
import maxflow
import numpy as np
import numpyro.infer
import pytest
import scipy.special
import scipy.stats
from hypothesis import example, given, settings
from hypothesis import strategies as st
from oracles import boltzmann, cliques, configurations, differences

import mrftext as mrf
from mrftext.inference import noise, spin_gibbs

KEY = jax.random.key(0)
OFFSETS = st.lists(st.tuples(st.integers(-1, 1), st.integers(-1, 2)), min_size=1, max_size=3, unique=True)


def agrees(draws, name, expected):
    """Whether every probability is within 4.5 standard errors, by the effective sample size."""
    found, ess = np.asarray(draws.probability[name]), np.asarray(draws.ess[name])
    expected = expected.reshape(found.shape)
    error = np.sqrt(expected * (1 - expected) / ess.reshape(ess.shape + (1,) * (found.ndim - 2)))
    return ess.min() > 300 and (np.abs(found - expected) <= 4.5 * error + 1e-4).all()


def lookup(x, w, *, table):
    return w[0] * table[tuple(jnp.maximum(x, 0).astype(int))].sum()


@settings(max_examples=4)
@given(st.lists(OFFSETS, min_size=1, max_size=2), st.integers(1, 3), st.integers(2, 3), st.sampled_from([0, 2, 3]))
@example([[(0, 0), (0, 1)], [(1, 0), (0, 1)]], 3, 5, 0)
@example([[(0, 0), (0, 1), (1, 0)]], 3, 3, 0)
@example([[(0, 0), (0, 1)], [(0, 0), (1, 0)]], 2, 3, 4)
@pytest.mark.slow
def test_random_cliques_equal_enumeration(shapes, rows, columns, count):
    rng, shape = np.random.default_rng(rows + 7 * len(shapes[0])), (rows, columns)
    field = mrf.Labels("s", shape, count) if count else mrf.Spin("s", shape)
    table, w = rng.normal(0, 0.6, (count or 2,) * 3), rng.uniform(0.5, 1.5, shape)
    grids = configurations(shape, range(count or 2))
    energies = np.zeros(len(grids))
    for sites in (sites for offsets in shapes for sites in cliques(shape, offsets)):
        energies += w.flat[sites[0]] * table[tuple(grids[:, sites].T)].reshape(len(grids), -1).sum(1)
    posterior = mrf.compile(mrf.clique(mrf.Stencil(*shapes))(lookup)(field, w, table=table), temperature=1.5)

    assert posterior.map().energy == pytest.approx(energies.min(), abs=1e-4)
    marginals = np.einsum("g,gsl->sl", boltzmann(energies / 1.5), np.eye(count or 2)[grids])
    draws = posterior.sample(KEY, num_samples=4000, method="metropolis" if (rows + count) % 2 else "gibbs")
    assert agrees(draws, "s", marginals if count else marginals[:, 1])
    np.testing.assert_allclose(draws.mean["s"].ravel(), marginals @ field.states, atol=0.12)


SHAPE = (3, 4)
S = mrf.Spin("s", SHAPE)
H, RIGHT, DOWN = np.random.default_rng(0).normal(0, 0.4, (3, *SHAPE))
GRIDS = configurations(SHAPE, [-1, 1])


def ising_energies(right, down):
    s = GRIDS.reshape(-1, *SHAPE)
    pairs = (right[:, :-1] * s[:, :, :-1] * s[:, :, 1:]).sum((1, 2)) + (down[:-1] * s[:, :-1] * s[:, 1:]).sum((1, 2))
    return -GRIDS @ H.ravel() - pairs


def glass(right=RIGHT, down=DOWN):
    return mrf.compile(mrf.ising_field(S, H) + mrf.edge_coupling(S, mrf.per_clique(right, down)))


GLASS = boltzmann(ising_energies(RIGHT, DOWN)) @ (GRIDS > 0)


@pytest.mark.parametrize("method", ["gibbs", "metropolis"])
def test_couplings_per_edge(method):
    assert agrees(glass().sample(KEY, num_samples=10_000, method=method), "s", GLASS)


def test_a_wrong_kernel_fails(monkeypatch):
    monkeypatch.setitem(spin_gibbs.RULES, "gibbs", lambda gain, *rest: spin_gibbs.heat_bath(0.85 * gain, *rest))
    assert not agrees(glass().sample(KEY, num_samples=10_001), "s", GLASS)


@pytest.mark.slow
def test_the_kernel_runs_inside_numpyro():
    options = {"num_chains": 2, "chain_method": "vectorized", "progress_bar": False}
    mcmc = numpyro.infer.MCMC(glass().kernel(), num_warmup=50, num_samples=4000, **options)
    mcmc.run(KEY)
    up = np.asarray(mcmc.get_samples(group_by_chain=True)["s"] > 0, float).reshape(2, 4000, -1)
    ess = numpyro.diagnostics.effective_sample_size(up)
    assert (np.abs(up.mean((0, 1)) - GLASS) < 4.5 * np.sqrt(GLASS * (1 - GLASS) / ess)).all()
    np.testing.assert_allclose(
        glass().sample(KEY, num_samples=10_000).ess["s"].mean() / 20_000, ess.mean() / 8000, rtol=0.3
    )


def test_only_attractive_couplings_are_certified_under_vmap_too():
    rights, downs = np.stack([RIGHT, np.abs(RIGHT)]), np.stack([DOWN, np.abs(DOWN)])
    best = jax.jit(jax.vmap(lambda right, down: glass(right, down).map()))(rights, downs)
    assert best.certified.tolist() == [False, True]
    expected = [GRIDS[ising_energies(*pair).argmin()] for pair in zip(rights, downs, strict=True)]
    np.testing.assert_array_equal(best["s"].reshape(2, -1), expected)


def test_a_quadratic_clique_of_three_spins_takes_the_tuned_path():
    corner = mrf.clique(mrf.Stencil([(0, 0), (0, 1), (1, 0)]))(lambda s: 0.1 * (2 * s[0] - s[1] - s[2] + 0.5) ** 2)
    posterior = mrf.compile(corner(S) + mrf.factor(lambda s: -jnp.sum(s * H))(S))
    sites = np.array(list(cliques(SHAPE, [(0, 0), (0, 1), (1, 0)])))
    energies = 0.1 * ((GRIDS[:, sites] @ [2, -1, -1] + 0.5) ** 2).sum(1) - GRIDS @ H.ravel()
    assert "Spin, pairwise" in posterior.explain()
    assert agrees(posterior.sample(KEY, num_samples=4000), "s", boltzmann(energies) @ (GRIDS > 0))


@pytest.mark.slow
def test_two_fields_and_a_factor_on_whole_grids():
    s, labels = mrf.Spin("s", (2, 2)), mrf.Labels("l", (2, 2), 3)
    costs = np.random.default_rng(1).random((2, 2, 3))
    costs[0, 0, 1] = 50
    tie, few = mrf.clique(mrf.SITE)(lambda s, label: 0.4 * s * label), mrf.factor(lambda s: 0.2 * (s.sum() - 1) ** 2)
    posterior = mrf.compile(tie(s, labels) + few(s) + mrf.potts(labels, J=0.5) + mrf.label_cost(labels, costs))
    a, b = configurations((2, 2), [-1, 1]), configurations((2, 2), range(3))
    own = costs.reshape(4, 3)[range(4), b].sum(1) - 0.5 * (b @ differences((2, 2)).T == 0).sum(1)
    energies = 0.4 * a @ b.T + 0.2 * (a.sum(1, keepdims=True) - 1) ** 2 + own
    draws = posterior.sample(KEY, num_samples=4000)
    assert agrees(draws, "s", boltzmann(energies).sum(1) @ (a > 0))
    assert agrees(draws, "l", np.einsum("g,gsl->sl", boltzmann(energies).sum(0), np.eye(3)[b]))
    assert posterior.map().energy == pytest.approx(energies.min(), abs=1e-5)


def test_metropolis_is_irreducible_on_two_by_two():
    posterior = mrf.compile(mrf.ising_coupling(mrf.Spin("s", (2, 2)), J=0.2))
    options = {"num_chains": 1, "num_samples": 3000, "keep_samples": True, "init": {"s": np.array([[1, 1], [-1, -1]])}}
    assert len(np.unique(posterior.sample(KEY, method="metropolis", **options).samples["s"][0], axis=0)) == 16


@pytest.mark.parametrize(("temperature", "method"), [(2.0, "gibbs"), (2.6, "metropolis")])
@pytest.mark.optimised
@pytest.mark.slow
def test_onsager(temperature, method):
    posterior = mrf.compile(mrf.ising_coupling(mrf.Spin("s", (220, 231)), J=1), temperature)
    options = {"num_samples": 3000, "num_warmup": 600, "num_chains": 1, "keep_samples": True, "thinning": 10}
    draws = posterior.sample(KEY, method=method, init={"s": np.ones((220, 231))}, **options)
    s = np.asarray(draws.samples["s"])[0, :, 30:-30, 30:-30]
    b = 2 / temperature
    elliptic = scipy.special.ellipk((2 * np.sinh(b) / np.cosh(b) ** 2) ** 2)
    energy = -(1 + 2 / np.pi * (2 * np.tanh(b) ** 2 - 1) * elliptic) / np.tanh(b)
    magnetisation = max(1 - np.sinh(b) ** -4, 0) ** 0.125
    bonds = (s[:, 1:] * s[:, :-1]).mean((1, 2)) + (s[:, :, 1:] * s[:, :, :-1]).mean((1, 2))
    for series, expected in ((-bonds, energy), (s.mean((1, 2)), magnetisation)):
        error = series.std() / np.sqrt(numpyro.diagnostics.effective_sample_size(series[None]))
        assert abs(series.mean() - expected) < 4 * error < 0.05


def test_chains_in_opposite_phases_are_flagged():
    posterior = mrf.compile(mrf.ising_coupling(mrf.Spin("s", (16, 16)), J=1))
    with pytest.warns(mrf.ConvergenceWarning, match="not mixed"):
        assert not posterior.sample(KEY, init={"s": np.ones((2, 16, 16)) * [[[1]], [[-1]]]}).converged


def test_a_schedule_is_followed_and_recorded():
    posterior = mrf.compile(mrf.ising_field(mrf.Spin("s", (100, 100)), 1), temperature=[8, 2, 1])
    kept = posterior.sample(KEY, num_samples=4, num_warmup=0, num_chains=1, keep_samples=True).samples["s"]
    np.testing.assert_allclose(kept[0].mean((1, 2)), np.tanh([1 / 8, 1 / 2, 1, 1]), atol=0.04)


EIGHT = [(0, 1), (1, 0), (1, 1), (1, -1)]


def attractive(h, couplings, steps):
    stencil = mrf.Stencil(*([(0, 0), step] for step in steps))
    s = mrf.Spin("s", h.shape)
    return mrf.ising_field(s, h) + mrf.edge_coupling.on(stencil)(s, mrf.per_clique(*couplings))


def least_cut(h, couplings, steps):
    graph = maxflow.Graph[float]()
    nodes = graph.add_grid_nodes(h.shape)
    for (down, right), J in zip(steps, couplings, strict=True):
        graph.add_grid_edges(nodes, J, np.eye(49)[24 + 7 * down + right].reshape(7, 7), symmetric=True)
    graph.add_grid_tedges(nodes, np.maximum(-h, 0), np.maximum(h, 0))
    graph.maxflow()
    return {"s": 2 * graph.get_grid_segments(nodes) - 1}


@pytest.mark.parametrize(
    ("shape", "coupling", "steps"),
    [((1, 9), 1, EIGHT), ((23, 31), 0.3, EIGHT), ((23, 31), 4, EIGHT), ((301, 401), 1, [*EIGHT[:3], (2, -3)])],
)
@pytest.mark.optimised
def test_map_equals_pymaxflow(shape, coupling, steps):
    rng = np.random.default_rng(2)
    h, couplings = rng.normal(0, 1, shape), coupling * rng.random((4, *shape)) * (rng.random((4, *shape)) > 0.3)
    posterior = mrf.compile(attractive(h, couplings, steps))
    method = "auto" if h.size < 10 else "relaxation"
    least, best = float(posterior.energy(least_cut(h, couplings, steps))), posterior.map(method=method)
    assert best.certified
    assert best.gap <= (1e-4 if h.size > 1000 else 1e-6) * -least
    assert best.energy - least <= best.gap - 1e-6 * least
    rough = posterior.map(method=method, max_iterations=2)
    assert rough.energy - least <= rough.gap - 1e-6 * least


@pytest.mark.optimised
@pytest.mark.slow
def test_a_batch_of_pages_that_windows_find_hard():
    """Far seeds with no field between; pins; and a constant that cancels most of the energy."""
    rng, shape = np.random.default_rng(3), (150, 290)
    fields, couplings = rng.normal(0, 1, (3, *shape)), 1 + rng.random((2, *shape))
    fields[0] = 0
    fields[0, 20:30, 30:100], fields[0, 110:120, 170:270] = 1, -1.2
    pins = np.zeros_like(fields)
    pins[1, ::17, ::13] = rng.choice([-1, 1], pins[1, ::17, ::13].shape)
    constants = np.array([0, 0, 3.0])
    extra = mrf.clique(mrf.SITE)(lambda s, pin, *, constant: jnp.where(s * pin < 0, 1e30, constant))

    def posterior(h, pin, constant):
        return mrf.compile(attractive(h, couplings, EIGHT[:2]) + extra(mrf.Spin("s", shape), pin, constant=constant))

    best = jax.jit(jax.vmap(lambda *member: posterior(*member).map(method="relaxation", tol=1e-4)))(
        fields, pins, constants
    )
    assert best.certified.all()
    for n, member in enumerate(zip(fields, pins, constants, strict=True)):
        least = float(posterior(*member).energy(least_cut(fields[n] + 100 * pins[n], couplings, EIGHT[:2])))
        assert -0.1 < best.energy[n] - least <= best.gap[n] + 0.1
        assert best.gap[n] <= 1e-4 * abs(least)


def test_gradients_raise():
    def posterior(J):
        return mrf.compile(mrf.ising_field(S, H) + mrf.ising_coupling(S, J=J))

    for loss in (lambda J: posterior(J).map()["s"].sum(), lambda J: posterior(J).sample(KEY).mean["s"].sum()):
        with pytest.raises(TypeError, match="No gradient passes through a discrete field"):
            jax.grad(loss)(0.3)


@pytest.mark.parametrize("field", [S, mrf.Labels("s", SHAPE, 3)])
def test_nan_energies_fail(field):
    with pytest.raises(mrf.SolveError, match="not finite"):
        mrf.compile(mrf.clique(mrf.RIGHT)(lambda s: jnp.sqrt(s[0] - s[1]))(field)).sample(KEY)


def hashed(words):
    return noise.uniform(words, (2**15,))


def tabled(words):
    """Sixteen tables of two rows, each following the one before."""

    def one(words, _):
        return noise.following(words, 2), noise.table(words, 2, noise.columns(1024))

    return ((jax.lax.scan(one, words, length=16)[1].ravel() >> 9) + 0.5) / 2**23 + 0.5


@pytest.mark.parametrize("generator", [hashed, tabled])
def test_the_generators_give_uniform_and_independent_numbers(generator):
    numbers = np.asarray(jax.jit(jax.vmap(generator))(jax.random.bits(KEY, (64, 2), jnp.uint32)))
    assert 0 < numbers.min() < numbers.max() < 1
    neighbours = [(numbers[:, :-lag], numbers[:, lag:]) for lag in (1, 2, 3, 255, 256, 257, 1024, 2048, 4096)]
    for a, b in [*neighbours, (numbers[:-1], numbers[1:])]:
        counts = np.bincount(((a * 64).astype(int) * 64 + (b * 64).astype(int)).ravel())
        assert 1e-4 < scipy.stats.chisquare(counts).pvalue < 1 - 1e-4


def test_the_same_few_columns_of_a_table_are_independent():
    bits = np.asarray(noise.table(jax.random.bits(KEY, (2,), jnp.uint32), 2**17, noise.columns(24))).view(np.uint32)
    for count, depth in ((3, 4), (4, 3), (6, 2), (12, 1)):
        for cells in ((bits >> 32 - depth).reshape(len(bits), -1, count) @ 2 ** (depth * np.arange(count))).T:
            assert 1e-4 < scipy.stats.chisquare(np.bincount(cells)).pvalue < 1 - 1e-4


def test_the_odds_of_a_spin_are_right_to_one_part_in_a_million():
    gain = np.linspace(-30, 30, 20_001, dtype=np.float32)
    edge = (scipy.special.expit(gain.astype(float) * np.log(2)) - 0.5) * 2**32
    for side, bits in ((True, edge - 2**32 * 3e-7), (False, edge + 2**32 * 3e-7)):
        assert (spin_gibbs.heat_bath(gain, None, bits.astype(np.float32)) == side).all()
    pins, extremes = np.float32([[np.inf], [-np.inf]]), np.int32([-(2**31), 2**31 - 1])
    assert spin_gibbs.heat_bath(pins, None, extremes).tolist() == [[True, True], [False, False]]
