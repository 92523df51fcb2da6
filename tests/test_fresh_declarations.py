"""A declaration computes with the values that its function reads when it is made."""

import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mrftext as mrf

SHAPE = (3, 4)
X = mrf.Real("x", SHAPE)
IMAGE = np.random.default_rng(0).random(SHAPE, np.float32)
GAIN = 1.0


def helper(x):
    return x


def from_a_global(monkeypatch):
    return lambda x: GAIN * x, lambda gain: monkeypatch.setitem(globals(), "GAIN", gain)


def from_a_closure_cell(_):
    gain = 1.0

    def change(new):
        nonlocal gain
        gain = new

    return lambda x: gain * x, change


def from_an_attribute(_):
    options = types.SimpleNamespace(gain=1.0)
    return lambda x: options.gain * x, lambda gain: setattr(options, "gain", gain)


def from_a_mutated_array(_):
    table = np.ones(2, np.float32)
    return lambda x: jnp.mean(table) * x, table.fill


def from_a_swapped_helper(monkeypatch):
    return lambda x: helper(x), lambda gain: monkeypatch.setitem(globals(), "helper", lambda x: gain * x)


SOURCES = [from_a_global, from_a_closure_cell, from_an_attribute, from_a_mutated_array, from_a_swapped_helper]
"""Each gives a function `gain * x`, and a way to change the gain from outside it."""


def as_a_clique(amplify):
    term = mrf.clique(mrf.SITE)(lambda x, g: (amplify(x) - g) ** 2)
    return lambda: term(X, IMAGE)


def as_a_clique_with_masked_data(amplify):
    term = mrf.clique(mrf.SITE)(lambda x, g: (amplify(x) - g) ** 2)
    return lambda: term(X, np.ma.masked_less(IMAGE, 0.5)) + term(X, np.ma.masked_greater_equal(IMAGE, 0.5))


def as_a_factor(amplify):
    term = mrf.factor(lambda x: jnp.sum((amplify(x) - IMAGE) ** 2))
    return lambda: term(X)


def as_a_residual(amplify):
    term = mrf.least_squares(lambda x: amplify(x) - IMAGE)
    return lambda: 2 * term(X)


def as_a_forward_operator(amplify):
    return lambda: mrf.observed(X, IMAGE, amplify, noise=0.5**0.5)


def as_a_derived_node(amplify):
    term = mrf.clique(mrf.SITE)(lambda _, node, g: (node - g) ** 2)
    return lambda: term(X, mrf.derived(amplify, X), IMAGE)


USES = [as_a_clique, as_a_clique_with_masked_data, as_a_factor, as_a_residual, as_a_forward_operator, as_a_derived_node]
"""Each gives a way to declare the energy `sum (gain * x - IMAGE)^2`, always with the same function."""


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("source", SOURCES)
def test_a_new_declaration_sees_a_change_and_earlier_ones_do_not(source, use, monkeypatch):
    amplify, change = source(monkeypatch)
    declare = use(amplify)

    def energy(declared):
        return float(mrf.compile(declared).energy({"x": IMAGE})) / (IMAGE**2).sum()

    change(2.0)
    used = declare()
    assert energy(used) == pytest.approx(1, rel=1e-5)
    change(3.0)
    unused = declare()
    change(4.0)
    assert [energy(declare()), energy(unused), energy(used)] == pytest.approx([9, 4, 1], rel=1e-5)


def test_a_solve_does_not_reuse_the_program_of_an_old_value(monkeypatch):
    amplify, change = from_a_global(monkeypatch)
    declare = as_a_clique(amplify)
    for gain in (2.0, 5.0):
        change(gain)
        np.testing.assert_allclose(mrf.compile(declare()).map()["x"], IMAGE / gain, rtol=1e-4)


def test_a_helper_that_is_no_longer_linear_changes_the_plan(monkeypatch):
    declare = as_a_clique(from_a_swapped_helper(monkeypatch)[0])
    linear = declare()
    monkeypatch.setitem(globals(), "helper", jax.nn.softplus)
    assert "Plan: Real, general" in mrf.compile(declare()).explain()
    assert "Plan: Real, quadratic" in mrf.compile(linear).explain()


def test_a_function_may_be_annotated_with_names_that_only_a_type_checker_imports():
    def pull(x: Unimported, *, to: Unimported) -> Unimported:  # noqa: F821
        return (x - to) ** 2

    x = mrf.Real("x", (2, 2))
    energy = mrf.clique(mrf.SITE, static=("to",))(pull)(x, to=3)
    assert mrf.compile(energy).energy({"x": np.ones((2, 2))}) == 16
