"""Sharded equals unsharded. The number of devices is fixed when JAX starts, so this file runs itself with four."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from oracles import differences

import mrftext as mrf
from mrftext.inference.devices import AXIS

KEY = jax.random.key(0)
PAGES = np.random.default_rng(0).standard_normal((6, 8, 8)).astype(np.float32)


def smoothed(page, *, weight):
    x = mrf.Real("x", page.shape)
    return mrf.compile(mrf.example_fidelity(x, page, beta=1) + mrf.smoothness(x, weight=weight))


def spins(page):
    s = mrf.Spin("s", page.shape)
    return mrf.compile(mrf.ising_field(s, page) + mrf.ising_coupling(s, J=0.2))


def shares(array):
    """How many items each device holds, and none that another does."""
    assert len({str(shard.index) for shard in array.addressable_shards}) == len(array.addressable_shards)
    return [len(shard.data) for shard in array.addressable_shards]


def compare(sample):
    many = sample()
    with jax.default_device(jax.devices()[0]):
        one = sample()
    assert [len(draws.status.devices()) for draws in (one, many)] == [1, 4]
    for name in ("mean", "std", "samples"):
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), getattr(one, name), getattr(many, name))
    return many


def on_four_devices():
    starts = {"s": np.sign(PAGES[[0, 1, 2, 3, 4, 5, 0, 1]])}
    chains = compare(lambda: spins(PAGES[0]).sample(KEY, num_samples=200, init=starts, keep_samples=True))
    assert shares(chains.samples["s"]) == [2] * 4
    compare(lambda: smoothed(PAGES[0], weight=1).sample(KEY, num_samples=10, method="perturb", keep_samples=True))

    solve = mrf.batch(lambda page, weight: smoothed(page, weight=weight).map()["x"])
    d = differences((8, 8))
    each = np.linalg.solve(np.eye(64) + 2 * d.T @ d, PAGES.reshape(6, 64).T).T.reshape(PAGES.shape)
    np.testing.assert_allclose(solve(PAGES, weight=2.0), each, atol=1e-4)

    # Six items fill three devices, and the fourth repeats the last.
    where = mrf.batch(lambda _: jax.lax.axis_index(AXIS))
    np.testing.assert_array_equal(where(PAGES), [0, 0, 1, 1, 2, 2])
    double = mrf.batch(lambda page: 2 * page)
    assert shares(double(double(PAGES[:4]))) == [1] * 4
    assert double(jax.device_put(PAGES, jax.devices()[2])).devices() == {jax.devices()[2]}
    np.testing.assert_array_equal(mrf.batch(double)(PAGES), 2 * PAGES)


@pytest.mark.slow
def test_sharded_equals_unsharded():
    environment = os.environ | {
        "JAX_NUM_CPU_DEVICES": "4",
        "JAX_PLATFORMS": "cpu",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
    }
    done = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("arguments", [(PAGES, PAGES[:2]), (PAGES, 2.0), (PAGES[:0],), ()])
def test_a_ragged_batch_is_named(arguments):
    with pytest.raises(ValueError, match="one first axis"):
        mrf.batch(lambda *pages: pages)(*arguments)


if __name__ == "__main__":
    on_four_devices()
