import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mrftext as mrf
from mrftext.compiler.analyse import GENERAL, degree
from mrftext.compiler.minimise import minimise
from mrftext.inference.estimate import Budget


@jax.custom_jvp
def disguised(x):
    return x


disguised.defjvp(lambda primals, tangents: (primals[0], jnp.cos(primals[0]) * tangents[0]))


@jax.custom_vjp
def disguised_backwards(x):
    return x


disguised_backwards.defvjp(lambda x: (x, x), lambda x, g: (jnp.cos(x) * g,))

DEGREES = [
    (0, lambda x, k: jnp.sin(k).sum()),
    (1, lambda x, k: jnp.cumsum(x / jnp.exp(k))[-1]),
    (2, lambda x, k: (x[0] - x[1]) ** 2),
    (2, lambda x, k: x.var() + x @ jnp.outer(k, k) @ x),
    (2, lambda x, k: jnp.sum(x**2.0)),
    (2, lambda x, k: jnp.where(k > 0, x**2, x).sum()),
    (2, lambda x, k: x[jnp.argmax(k)] * x.at[0].add(x[1]).sum()),
    (2, lambda x, k: jnp.square(jnp.fft.irfft(jnp.fft.rfft(x) * k[:2])).sum()),
    (2, lambda x, k: jax.checkpoint(jax.jit(lambda x: jnp.convolve(x, k)))(x)[1] ** 2),
    (2, lambda x, k: jax.lax.cond(k[0] > 0, lambda: x[0] ** 2, lambda: x[1])),
    (2, lambda x, k: jax.lax.scan(lambda total, row: (total + x[0] * row, None), k[0], x)[0]),
    (3, lambda x, k: x[0] * x[1] * x[2]),
    (4, lambda x, k: (x[0] ** 2 - 1) ** 2),
    (GENERAL, lambda x, k: jnp.where(x[0] > 100, 0, x[0] ** 2)),
    (GENERAL, lambda x, k: jnp.abs(x[0]) * x[0]),
    (GENERAL, lambda x, k: jnp.clip(x[0], -1e9, 1e9) ** 2),
    (GENERAL, lambda x, k: jax.lax.stop_gradient(x[0]) * x[0]),
    (GENERAL, lambda x, k: disguised(x[0]) ** 2),
    (GENERAL, lambda x, k: disguised_backwards(x[0]) ** 2),
    (GENERAL, lambda x, k: jax.nn.relu(x[0]) ** 2),
    (GENERAL, lambda x, k: x[0] ** k[0]),
    (GENERAL, lambda x, k: x[0] ** 2.5),
    (GENERAL, lambda x, k: x[0] ** -2),
    (GENERAL, lambda x, k: 2.0 ** x[0]),
    (GENERAL, lambda x, k: k[0] / x[0]),
    (GENERAL, lambda x, k: x[0].astype(int) * x[0]),
    (GENERAL, lambda x, k: k[jnp.argmax(x)] * x[0]),
    (GENERAL, lambda x, k: x.prod()),
    (GENERAL, lambda x, k: jnp.sort(x)[0] ** 2),
    (GENERAL, lambda x, k: jax.lax.cond(x[0] > 0, lambda: x[0] ** 2, lambda: x[1])),
    (GENERAL, lambda x, k: jax.lax.fori_loop(0, 3, lambda _, v: v * x[0], x[0])),
]


@pytest.mark.parametrize(("expected", "function"), DEGREES)
def test_degrees(expected, function):
    assert degree(function, jnp.zeros(3), jnp.zeros(3)) == expected


UNARY = [jnp.square, jnp.abs, jnp.tanh, jnp.flip, jnp.cumsum, jax.lax.stop_gradient, disguised, lambda v: v / 3 + 1]
BINARY = [jnp.add, jnp.multiply, jnp.subtract, jnp.maximum, lambda a, b: jnp.where(a > 0, a, b)]
EXPRESSIONS = st.recursive(
    st.sampled_from([lambda x: x, lambda x: jnp.array([0.5, -1.0, 2.0])]),
    lambda inner: (
        st.builds(lambda f, a: lambda x: f(a(x)), st.sampled_from(UNARY), inner)
        | st.builds(lambda f, a, b: lambda x: f(a(x), b(x)), st.sampled_from(BINARY), inner, inner)
    ),
    max_leaves=5,
)


@settings(max_examples=150)
@given(EXPRESSIONS)
def test_what_is_called_quadratic_equals_its_taylor_polynomial(expression):
    def function(x):
        return expression(x) @ jnp.array([1.0, 2.0, -0.5])

    zero = jnp.zeros(3)
    if degree(function, zero) <= 2:
        slope, bend = jax.grad(function)(zero), jax.hessian(function)(zero)
        for x in np.random.default_rng(0).normal(0, 3, (3, 3)).astype(np.float32):
            assert function(x) == pytest.approx(
                float(function(zero) + slope @ x + x @ bend @ x / 2), rel=1e-4, abs=1e-3
            )


def test_explain_gives_the_row_and_the_reason():
    x = mrf.Real("x", (4, 4))
    mine = mrf.clique(mrf.patch(2))(lambda x: x.var())
    assert "Plan: Real, quadratic" in mrf.compile(mine(x)).explain()
    text = mrf.compile(mine(x) + mrf.factor(lambda x: jnp.abs(x).sum())(x)).explain()
    assert "on whole grids; general" in text
    assert "Plan: Real, general" in text
    assert "Plan: Real, bounded" in mrf.compile(mine(mrf.Real("x", (4, 4), bounds=(0, 1)))).explain()


def test_the_program_does_not_grow_with_the_image():
    def lines(size):
        x, camera = mrf.Real("x", (size, size)), mrf.Camera(2, 1, 0.1, [(0, 0), (1, 1)])
        energy = mrf.observed(x, np.zeros((2, size // 2, size // 2)), camera) + mrf.smoothness(x, weight=1)
        return minimise.lower(energy, None, Budget(), None, "auto").as_text().count("\n")

    assert lines(400) >= lines(1200) == lines(4400)
