"""Every solver and sampler lowers for CUDA and TPU, stays on the device, and keeps float32's precision.

Nothing is compiled or run, so this needs no accelerator, and a large shape costs no more than a small one.
"""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mrftext as mrf
from mrftext.compiler.plan import TABLE, plan
from mrftext.models import learned_binarize, learned_denoise, learned_superres

pytestmark = pytest.mark.slow

KEY = jax.random.key(0)
SMALL, LARGE = (8, 12), (1024, 768)
SHIFTS = [(0, 0), (0.6, -0.3)]
TEXT = np.random.default_rng(0).random((16, 16), np.float32)


def grid(*shape):
    return jax.ShapeDtypeStruct(shape, np.float32)


def check(function, *arguments):
    module = jax.export.export(jax.jit(function), platforms=("cuda", "tpu"))(*arguments).mlir_module()
    assert not re.findall(r"custom_call @\w*callback\w*|stablehlo\.(?:send|recv|infeed|outfeed)", module)
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*: \(tensor<(?:\w*x)?f32>.*", module)
    assert not [product for product in products if product.count("HIGHEST") != 2], "Ask for full precision."


@mrf.clique(mrf.NEIGHBOURS_8)
def cauchy(x):
    return jnp.log1p((x[0] - x[1]) ** 2)


@mrf.clique(mrf.SITE)
def pull(x, s):
    return (x - s) ** 2


@mrf.factor
def columns(x):
    return jnp.sum((x.T @ jnp.ones(len(x))) ** 2)


def quadratic(page, angles=None):
    x, camera = mrf.Real("x", page.shape), mrf.Camera(2, 1.0, 0.02, SHIFTS, angles)
    return mrf.observed(x, camera(page), camera) + mrf.smoothness(x, weight=1)


def bounded(page):
    return mrf.example_fidelity(mrf.Real("x", page.shape, (0, 1)), page, beta=1)


def general(page):
    return mrf.example_fidelity(x := mrf.Real("x", page.shape), page, beta=1) + cauchy(x)


def spins(page):
    return mrf.ising_field(s := mrf.Spin("s", page.shape), page) + mrf.ising_coupling(s, J=page.mean())


def mixed(page):
    return spins(page) + pull(mrf.Real("x", page.shape), mrf.Spin("s", page.shape))


def labels(page):
    field = mrf.Labels("labels", page.shape, 3)
    return mrf.label_cost(field, page[..., None] * jnp.arange(3)) + mrf.potts(field, J=1)


def rotated(page):
    return quadratic(page, angles=[0, 0.1])


def whole(page):
    return mrf.example_fidelity(x := mrf.Real("x", page.shape), page, beta=1) + columns(x)


def derived(page):
    x = mrf.Real("x", page.shape)
    return mrf.example_fidelity(x, page, beta=1) + mrf.edge_gated_smoothness(x, mrf.derived(mrf.canny, x), alpha=1)


def infer(verb, method, energy, page):
    posterior = mrf.compile(energy(page))
    return posterior.map(method=method) if verb == "map" else posterior.sample(KEY, method=method)


@functools.cache
def member(name):
    """An energy in the named row of the table, and its page."""
    for shape in (LARGE, SMALL):
        for energy in (quadratic, bounded, general, spins, mixed, labels):
            if plan(jax.eval_shape(energy, grid(*shape))).row.name == name:
                return energy, grid(*shape)
    pytest.fail(f"Add an energy that falls in the row {name!r}.")


def methods():
    """Each solver and sampler once: in the first row where it is the default, or else the first that offers it."""
    offers = [
        (function, rank, (row.name, verb, method))
        for row in TABLE
        for verb, offered in (("map", row.minimisers), ("sample", row.samplers))
        for rank, (method, function) in enumerate(offered.items())
    ]
    chosen = {}
    for function, _, case in sorted(offers, key=lambda offer: offer[1]):
        chosen.setdefault(function, case)
    return list(chosen.values())


@pytest.mark.parametrize(("row", "verb", "method"), methods())
def test_the_table(row, verb, method):
    energy, page = member(row)
    check(functools.partial(infer, verb, method, energy), page)


@pytest.mark.parametrize(
    ("verb", "energy", "shape"),
    [("map", rotated, LARGE), ("map", general, LARGE), ("sample", whole, LARGE), ("sample", derived, LARGE)],
)
def test_paths_that_the_table_does_not_show(verb, energy, shape):
    check(functools.partial(infer, verb, "auto", energy), grid(*shape))


@pytest.mark.parametrize("probes", [None, 2])
def test_patch_search(probes):
    check(functools.partial(mrf.nearest_patch, probes=probes), grid(*LARGE), mrf.patch_index([TEXT], [TEXT]))


def test_the_default_superres():
    def solve(frames, camera, keywords):
        return mrf.compile(learned_superres.energy(frames, camera, **keywords)).map(**learned_superres.options())

    check(solve, grid(2, 128, 128), mrf.Camera(2, 1.0, 0.02, SHIFTS), learned_superres.prepare(TEXT[None]))


@pytest.mark.parametrize("model", [learned_binarize, learned_denoise], ids=["binarize", "denoise"])
def test_the_default_binary_models(model):
    def solve(page, keywords):
        return mrf.compile(model.energy(page, **keywords)).map(**model.options())

    check(solve, TEXT, model.prepare(TEXT))


@pytest.mark.parametrize(
    ("function", "error"),
    [(lambda a: a @ a, "full precision"), (lambda a: jax.pure_callback(np.sin, grid(4, 4), a), "(?i)callback")],
)
def test_the_check_can_fail(function, error):
    with pytest.raises((AssertionError, NotImplementedError, ValueError), match=error):
        check(function, grid(4, 4))
