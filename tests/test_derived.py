import jax
import jax.numpy as jnp
import numpy as np
import pytest
from test_map import DATA, SHAPE, X, scipy_minimum

import mrftext as mrf


def scaled(x, *, gain):
    return gain * x


def chain(gain=0.5, data=DATA):
    """Each solve gives `(data + node + 2 * previous node) / 4`."""
    node = mrf.derived(scaled, X, gain=gain)
    pulls = mrf.example_fidelity(X, node, beta=1) + mrf.example_fidelity(X, mrf.previous(node), beta=2)
    return mrf.compile(mrf.example_fidelity(X, data, beta=1) + pulls)


def by_hand(refreshes, gain=0.5):
    """The estimates and the nodes of every refresh, from a start of ones."""
    xs, nodes = [np.ones(SHAPE)], [gain * np.ones(SHAPE)]
    for _ in range(refreshes):
        nodes.append(gain * xs[-1])
        xs.append((DATA + nodes[-1] + 2 * nodes[-2]) / 4)
    return xs, nodes


@pytest.mark.parametrize("refreshes", [1, 2, 5])
def test_refreshes_follow_the_recurrence(refreshes):
    best = chain().map({"x": np.ones(SHAPE)}, refreshes=refreshes)
    np.testing.assert_allclose(best["x"], by_hand(refreshes)[0][-1], atol=1e-5)


def test_reweighting_settles_on_the_minimum_of_the_robust_energy():
    def weights(x):
        return tuple(0.15 / jnp.sqrt((x - jnp.roll(x, -1, axis)) ** 2 + 0.01) for axis in (1, 0))

    weighted = mrf.clique(mrf.NEIGHBOURS_4)(lambda x, w: w * (x[0] - x[1]) ** 2)
    energy = mrf.example_fidelity(X, DATA, beta=1) + weighted(X, mrf.per_clique(*mrf.derived(weights, X)))
    np.testing.assert_allclose(mrf.compile(energy).map()["x"], scipy_minimum()[0], atol=2e-4)


def test_nodes_that_never_settle_are_reported():
    flipping = mrf.example_fidelity(X, mrf.derived(lambda x: 1 - x, X), beta=1)
    with pytest.warns(mrf.ConvergenceWarning, match="did not settle"):
        assert not mrf.compile(flipping).map().converged


def test_batch_equals_loop():
    gains = np.float32([0.1, 0.9])
    batch = jax.vmap(lambda gain: chain(gain).map()["x"])(gains)
    np.testing.assert_allclose(batch, [DATA / (4 - 3 * gain) for gain in gains], atol=1e-4)


def test_the_gradient_passes_through_the_last_refresh_and_solve():
    gradient = jax.grad(lambda gain: chain(gain).map({"x": np.ones(SHAPE)}, refreshes=3)["x"].sum())(0.5)
    assert gradient == pytest.approx(by_hand(3)[0][-2].sum() / 4, rel=1e-4)


def test_a_node_that_acts_late_still_settles():
    late = mrf.example_fidelity(X, mrf.previous(mrf.derived(scaled, X, gain=0.9)), beta=1)
    np.testing.assert_allclose(
        mrf.compile(mrf.example_fidelity(X, DATA, beta=1) + late).map()["x"], DATA / 1.1, atol=1e-4
    )


def test_a_steady_drift_is_not_settled():
    with pytest.warns(mrf.ConvergenceWarning, match="did not settle"):
        mrf.compile(mrf.example_fidelity(X, mrf.derived(scaled, X, gain=1.005), beta=1)).map({"x": DATA})


def test_the_default_start_does_not_rest_on_a_maximum():
    wells = mrf.clique(mrf.SITE)(lambda x, depth: (1 + depth) * (x**2 - 1) ** 2)
    np.testing.assert_allclose(np.abs(mrf.compile(wells(X, mrf.derived(jnp.abs, X))).map()["x"]), 1, atol=1e-3)
