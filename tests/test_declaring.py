import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import cliques

import mrftext as mrf

SHAPE = (4, 5)
X = mrf.Real("x", SHAPE)
IMAGE, OTHER = np.random.default_rng(0).random((2, *SHAPE), np.float32)


def value(energy, **values):
    return float(mrf.compile(energy).energy(values or {"x": IMAGE}))


@mrf.clique(mrf.NEIGHBOURS_4)
def lopsided(x, g):
    return x[0] * g[-1] + jnp.sum(x**3 * jnp.arange(len(x)))


@pytest.mark.parametrize(
    "stencil",
    [mrf.RIGHT, mrf.DOWN, mrf.NEIGHBOURS_8, mrf.Stencil([(0, 0), (-2, 1), (1, -1)], [(3, 3)], [(0, 0), (0, 7)])],
)
def test_cliques_are_read_in_offset_order_and_dropped_at_the_border(stencil):
    x, g = IMAGE.ravel(), OTHER.ravel()
    found = [sites for offsets in stencil.shapes for sites in cliques(SHAPE, offsets)]
    expected = sum(x[s[0]] * g[s[-1]] + x[s] ** 3 @ np.arange(len(s)) for s in found)
    assert value(lopsided.on(stencil)(X, OTHER)) == pytest.approx(expected, rel=1e-5)


def test_patches_are_square_and_known_grids_may_have_channels():
    colours = np.random.default_rng(1).random((*SHAPE, 2))
    term = mrf.clique(mrf.patch(3))(lambda x, c: x[0, 2] * c[2, 1, 1] + x[1].sum() * c[0, 1].sum())
    expected = sum(
        IMAGE[r, c + 2] * colours[r + 2, c + 1, 1] + IMAGE[r + 1, c : c + 3].sum() * colours[r, c + 1].sum()
        for r in range(2)
        for c in range(3)
    )
    assert value(term(X, colours)) == pytest.approx(expected, rel=1e-5)


SMALL_ARRAYS = {
    "reductions": lambda np, x: np.log1p(np.var(x)) + x.max(axis=0).prod() - x.min() + (x > 0.5).any(axis=1).sum(),
    "products": lambda np, x: np.tanh(x.T @ OTHER[:3, :2]).sum() + x.ravel() @ OTHER.ravel()[:9] + x[0] @ x[:, 1],
    "moves": lambda np, x: np.sum(np.where(x[::-1] > x.T, x[:, :1], np.roll(x, 1, 1)) ** 3) + x[::2, 1:].sum(),
    "whole arrays": lambda np, x: np.sort(x.ravel())[3] * np.sin(x.ravel() @ np.ones((9, 30))).mean(),
}


@pytest.mark.parametrize("name", SMALL_ARRAYS)
def test_a_clique_may_treat_its_values_as_an_array(name):
    function = SMALL_ARRAYS[name]

    def direct(image):
        return sum(function(np, image[r : r + 3, c : c + 3]) for r in range(2) for c in range(3))

    posterior = mrf.compile(mrf.clique(mrf.patch(3))(lambda x: function(jnp, x))(X))
    energy, slope = jax.value_and_grad(posterior.energy)({"x": IMAGE})
    assert energy == pytest.approx(direct(IMAGE), rel=1e-5)
    step = 1e-6 * OTHER.astype(float)
    assert np.vdot(slope["x"], OTHER) == pytest.approx((direct(IMAGE + step) - direct(IMAGE - step)) / 2e-6, rel=1e-3)


def test_a_clique_may_print(capsys):
    def noisy(x):
        jax.debug.print("{}", x)
        return x[0] - x[1]

    assert value(mrf.clique(mrf.RIGHT)(noisy)(mrf.Real("x", (1, 2))), x=np.array([[5.0, 3]])) == 2
    assert capsys.readouterr().out == "[5. 3.]\n"


def test_edges_cut_the_coupling_of_spins():
    s, edges = np.array([[1, 1, -1], [1, -1, -1]]), np.array([[0, 0, 1], [0, 1, 1]])
    assert value(mrf.edge_gated_coupling(mrf.Spin("s", s.shape), edges, J=2), s=s) == -8


def test_per_clique_values_are_read_at_the_first_offset():
    stencil = mrf.Stencil([(0, 1), (0, 0)], [(0, 0), (1, 0)])
    term = mrf.clique(stencil)(lambda x, w: w * (x[0] - x[1]))
    expected = (OTHER[:, 1:] * np.diff(IMAGE, axis=1)).sum() - 3 * np.diff(IMAGE, axis=0).sum()
    assert value(term(X, mrf.per_clique(OTHER, 3))) == pytest.approx(expected, rel=1e-5)


def test_c1_and_c2():
    edges = OTHER > 0.5
    assert value(mrf.example_fidelity(X, OTHER, beta=3)) == pytest.approx(3 * ((IMAGE - OTHER) ** 2).sum())
    expected = sum((np.diff(IMAGE, axis=a) ** 2)[~np.diff(edges, axis=a)].sum() for a in (0, 1))
    assert value(mrf.edge_gated_smoothness(X, edges, alpha=2)) == pytest.approx(2 * expected)


def test_algebra():
    a, b = mrf.example_fidelity(X, 0.5, beta=1), mrf.smoothness(X, weight=1)
    combined = sum([np.float32(2) * a, b / 4, jnp.array(3.0) * b]) - a * 0.5
    assert value(combined) == pytest.approx(1.5 * value(a) + 3.25 * value(b))


def test_an_energy_does_not_change_with_the_array_it_was_given():
    g = np.zeros((80, 80), np.float32)
    energy = mrf.example_fidelity(mrf.Real("x", g.shape), g, beta=1)
    g += 1
    assert value(energy, x=np.zeros(g.shape)) == 0


def test_bytes_do_not_wrap_around():
    term = mrf.clique(mrf.RIGHT)(lambda x, g: x[0] * (g[0] - g[1]))
    assert value(term(mrf.Real("x", (1, 2)), np.uint8([[1, 2]])), x=np.ones((1, 2))) == -1


def test_static_parameters_stay_python_values():
    @mrf.clique(mrf.SITE, static=("power",))
    def raised(x, *, power, mode, double, extra):
        assert (type(power), mode, extra) == (int, "plain", None)
        return x**power * (2 if double else 1)

    assert value(raised(X, power=3, mode="plain", double=True, extra=None)) == pytest.approx(2 * (IMAGE**3).sum())


@pytest.fixture
def compilations():
    """Grows by one for each program that is lowered, whether or not a cache on disk then holds it."""
    seen = []

    def listen(event, *_, **__):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


def test_rebuilt_models_compile_once(compilations):
    def soften(x, *, amount):
        return amount * x

    @mrf.clique(mrf.NEIGHBOURS_4)
    def pair(x, g, *, weight):
        return weight * (x[0] - x[1] - g[0]) ** 2

    counts = []
    for n in range(50):
        weight = [n + 1, n + 0.5, np.float64(n), jnp.asarray(n + 1.0), np.int64(n)][n % 5]
        x, camera = mrf.Real("x", (6, 6)), mrf.Camera(2, 0.9 + n / 1000, 0.1, [(0, n / 50)])
        prior = pair(x, mrf.derived(soften, x, amount=n / 500), weight=weight)
        posterior = mrf.compile(mrf.observed(x, np.full((1, 3, 3), n), camera) + (n + 1) / 50 * prior)
        before = len(compilations)
        posterior.map(refreshes=1 + n % 2)
        counts.append(len(compilations) - before)
    assert counts[0] > 0
    assert not any(counts[1:])


SWEPT = {
    "a closed-over array": lambda x, *, weight: weight * jnp.sum(x * OTHER[0, :2]),
    "a custom derivative": lambda x, *, weight: weight * jax.nn.relu(x[0] - x[1]),
    "a loop": lambda x, *, weight: jax.lax.fori_loop(0, 3, lambda _, total: total + weight * x[0], 0.0),
    "a branch": lambda x, *, weight: weight * jax.lax.cond(x[0] > x[1], lambda: x[0], lambda: x[1]),
}


@pytest.mark.parametrize("name", SWEPT)
def test_a_sweep_over_a_keyword_compiles_once(name, compilations):
    term = mrf.clique(mrf.RIGHT)(SWEPT[name])
    unit = value(term(X, weight=1))
    assert compilations
    compilations.clear()
    assert [value(term(X, weight=weight)) / unit for weight in (2, 0.5)] == pytest.approx([2, 0.5])
    assert not compilations


def test_a_shared_node_is_one_node_after_jit():
    node = mrf.derived(lambda x, *, table: x * table.sum(), X, table=np.ones(7))
    energy = mrf.example_fidelity(X, node, beta=1) + mrf.example_fidelity(X, mrf.previous(node), beta=1)
    copy = jax.jit(lambda e: e)(energy)
    assert len(copy.rules) == 1
    assert sum(np.shape(leaf) == (7,) for leaf in jax.tree.leaves(copy)) == 1
    assert value(copy) == pytest.approx(2 * 36 * (IMAGE**2).sum())


def pair(function, **options):
    function.__name__ = "mine"
    return mrf.clique(mrf.NEIGHBOURS_4, **options)(function)


CAMERA = mrf.Camera(1, 1, 0.1, [(0, 0)])
MISTAKES = {
    "example_fidelity.*shapes.*Crop or pad": lambda: mrf.example_fidelity(X, np.ones((5, 4)), beta=1),
    "mine must return one number.*jnp.sum": lambda: pair(lambda x: x**2)(X),
    "mine must return one number.*NoneType": lambda: pair(lambda x: None)(X),
    "example_fidelity: grid 2 holds NaN": lambda: mrf.example_fidelity(X, IMAGE * np.nan, beta=1),
    "parameter 'beta' holds NaN": lambda: mrf.example_fidelity(X, IMAGE, beta=np.nan),
    "observed: the data holds NaN": lambda: mrf.observed(X, np.full((1, *SHAPE), np.inf), CAMERA),
    "named 'x'.*rename": lambda: mrf.smoothness(X, weight=1) + mrf.smoothness(mrf.Real("x", (2, 2)), weight=1),
    "mine uses a Python `if`.*jnp.where": lambda: pair(lambda x: x[0] if x[0] > 0 else x[1])(X),
    "mine turns a traced value.*jax.numpy": lambda: pair(lambda x: np.sin(x[0]))(X),
    "mine reads index 2": lambda: pair(lambda x: x[0] - x[2])(X),
    "smoothness failed.*weight": lambda: mrf.smoothness(X),
    "mine has no parameter 'p'": lambda: pair(lambda x: x[0], static=("p",)),
    "parameter 'beta' is a field.*by position": lambda: mrf.example_fidelity(X, 0, beta=X),
    "mine: per_clique got 1": lambda: pair(lambda x, w: w * x[0])(X, mrf.per_clique(IMAGE)),
    "must return one number: sum it": lambda: mrf.factor(lambda x: x)(X),
    "observed.*need a field of shape .3, 3.": lambda: mrf.observed(X, np.ones((1, 3, 3)), CAMERA),
    "observed: the camera has 1 shifts": lambda: mrf.observed(X, np.ones((2, *SHAPE)), CAMERA),
    "observed.*data have shape .4, 1.": lambda: mrf.observed(X, np.ones((4, 1)), jnp.flip, noise=1),
    "must be one number": lambda: IMAGE * mrf.smoothness(X, weight=1),
    "needs a stencil": lambda: mrf.clique(lambda x: x),
    "one clique shape": lambda: mrf.Stencil((0, 0), (0, 1)),
    "needs a shape": lambda: mrf.Real("x", (0, 3)),
    "lower < upper": lambda: mrf.Real("x", SHAPE, bounds=(1, 0)),
    "has no unknowns": lambda: mrf.compile(mrf.smoothness(IMAGE, weight=1)),
    "takes a node": lambda: mrf.previous(X),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_name_the_factor_and_the_cure(message):
    with pytest.raises(mrf.DeclarationError, match=f"(?s){message}"):
        MISTAKES[message]()
