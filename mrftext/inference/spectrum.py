"""What conjugate gradients show of a Hessian on their way: negative and flat directions.

The steps are written out here, because JAX's own CG does not say what it met.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..energy.fields import Values, float_dtype
from .noise import signs
from .problems import Curvature, add, dot, select, times

PROBE_ITERATIONS = 5000
UNSEEN_SHARE = 1e-2
"""The probe has a share of about 1 in each eigenvector. The chance of one below this is about as small."""
FLAT = 8
"""Curvature within this many machine epsilons of the diagonal's is taken for none."""


class Krylov(NamedTuple):
    """CG's state, for a Hessian with a diagonal near 1.

    Attributes:
        square: the residual's squared length.
        least: the least curvature along a direction so far.
        flattest: that direction.
    """

    count: Any
    x: Values
    residual: Values
    square: jax.Array
    direction: Values
    least: jax.Array
    flattest: Values


def conjugate_gradients(
    product: Callable[[Values], Values], right: Values, unfinished: Callable[[Krylov], jax.Array]
) -> Krylov:
    """Solve `product(x) = right` while `unfinished`. A direction without positive curvature is not followed."""

    def step(state: Krylov) -> Krylov:
        image = product(state.direction)
        curvature = dot(state.direction, image)
        length = jnp.where(curvature > 0, state.square / curvature, 0)
        residual = add(state.residual, times(-length, image))
        square = dot(residual, residual)
        quotient = curvature / dot(state.direction, state.direction)
        return Krylov(
            count=state.count + 1,
            x=add(state.x, times(length, state.direction)),
            residual=residual,
            square=square,
            direction=add(residual, times(square / state.square, state.direction)),
            least=jnp.minimum(quotient, state.least),
            flattest=select(quotient < state.least, state.direction, state.flattest),
        )

    zero = jax.tree.map(jnp.zeros_like, right)
    first = Krylov(0, zero, right, dot(right, right), right, jnp.array(jnp.inf, float_dtype()), zero)
    return jax.lax.while_loop(lambda state: (state.least > 0) & (state.square > 0) & unfinished(state), step, first)


class Spectrum(NamedTuple):
    """A Hessian may be neither shown `convex` nor shown `negative`. `softest` is the flattest direction found."""

    convex: jax.Array
    negative: jax.Array
    softest: Values


def probe(curvature: Curvature, wanted: Any = False) -> Spectrum:
    """Search for negative curvature, if the Hessian is not known to be convex or the softest direction is `wanted`.

    CG solves for a vector with a share of every eigenvector. It cannot lower the share of a negative one without first
    meeting a direction of negative curvature. So if it leaves no residual, there is none.
    """
    eps = jnp.finfo(float_dtype()).eps
    needed = ~curvature.convex | wanted

    def search() -> Spectrum:
        scales = jax.tree.map(jax.lax.rsqrt, curvature.scales())

        def scaled(v: Values) -> Values:
            return jax.tree.map(operator.mul, scales, v)

        right = {
            name: signs(scale.shape, 7 + 2 * n) + 0.618 * signs(scale.shape, 8 + 2 * n) + 0.3
            for n, (name, scale) in enumerate(scales.items())
        }
        # Under vmap both branches run, so the known cases are also given no iterations.
        iterations = jnp.where(needed, PROBE_ITERATIONS, 0)
        end = conjugate_gradients(
            lambda v: scaled(curvature.apply(scaled(v))),
            right,
            lambda state: (state.count < iterations) & (state.square > UNSEEN_SHARE**2),
        )
        definite = (end.square <= UNSEEN_SHARE**2) & (end.least > FLAT * eps)
        negative = ~curvature.convex & (end.least < -FLAT * eps)
        return Spectrum(curvature.convex | definite, negative, scaled(end.flattest))

    def known() -> Spectrum:
        return Spectrum(jnp.array(True), jnp.array(False), jax.tree.map(jnp.zeros_like, curvature.diagonal))

    found = jax.lax.cond(needed, search, known)
    sinking = ~curvature.convex & _level_falls(curvature)
    return Spectrum(found.convex & ~sinking, found.negative | sinking, found.softest)


def _level_falls(curvature: Curvature) -> jax.Array:
    """Whether the energy curves downwards along a constant image. For cliques that is known far below the rounding."""
    eps = jnp.finfo(float_dtype()).eps
    rounding = FLAT * eps * (eps if curvature.local else 1)
    falls = [level < -rounding * jnp.abs(curvature.diagonal[name]).mean() for name, level in curvature.level.items()]
    return jnp.array(falls).any()
