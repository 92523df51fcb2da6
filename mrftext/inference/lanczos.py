"""Gaussian noise with a Hessian as its covariance, from products with the Hessian alone."""

import operator
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from ..energy.fields import Values
from .noise import normal
from .problems import Curvature, dot, norm

STEPS = 120
ACCURACY = 0.02


def lanczos_noise(curvature: Curvature, key: jax.Array, wanted: Any = True) -> tuple[Values, jax.Array]:
    """`H^(1/2) z`, and whether it converged. The basis is not stored: a second pass makes it again."""
    scales = jax.tree.map(jnp.sqrt, curvature.scales())
    flat, unravel = ravel_pytree(scales)
    size, z = min(STEPS, 2 * len(flat)), normal(key, flat.shape)

    def run(weights: jax.Array) -> Any:
        def step(n: jax.Array, state: Any) -> Any:
            before, v, beta, alphas, betas, total = state
            w = ravel_pytree(curvature.apply(unravel(v / flat)))[0] / flat - beta * before
            alpha = dot(v, w)
            w -= alpha * v
            beta = jnp.where(norm(w) > 1e-5 * jnp.abs(alpha), norm(w), 0)
            after = jnp.where(beta > 0, w / beta, 0)
            alpha = jnp.where(norm(v) > 0, alpha, 1)  # once the space is used up, the rest is the identity
            return v, after, beta, alphas.at[n].set(alpha), betas.at[n].set(beta), total + weights[n] * v

        first = (0 * z, z / norm(z), 0 * z[0], jnp.ones(size), jnp.zeros(size), 0 * z)
        return jax.lax.fori_loop(0, jnp.where(wanted, size, 0), step, first)[3:]

    alphas, betas, _ = run(jnp.zeros(size))

    # What counts is the draw `H^(-1/2) z` that this noise leads to. It is compared with that of fewer steps.
    draw, earlier = _inverse_root(alphas, betas), _inverse_root(alphas, betas.at[size - size // 4 - 1].set(0))
    root = alphas * draw + betas * jnp.append(draw[1:], 0) + jnp.append(0, (betas * draw)[:-1])
    total = run(norm(z) * root)[2]
    return jax.tree.map(operator.mul, scales, unravel(total)), norm(draw - earlier) <= ACCURACY * norm(draw)


def _inverse_root(diagonal: jax.Array, beside: jax.Array) -> jax.Array:
    """The first column of `T^(-1/2) = 2 / pi * integral of (T + t^2)^-1 dt`, for a tridiagonal `T`."""
    t = jnp.exp(jnp.arange(-14, 12, 0.5))

    def eliminate(below: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        inverse = 1 / (row[0] + t**2 - row[1] ** 2 * below)
        return inverse, inverse

    inverses = jax.lax.scan(eliminate, 0 * t, (diagonal, beside), reverse=True)[1]
    columns = jnp.cumprod(inverses * jnp.append(1, -beside[:-1])[:, None], axis=0)
    return jnp.sum(columns * t, axis=1) / jnp.pi
