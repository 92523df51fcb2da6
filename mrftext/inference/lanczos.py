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

    # The second matrix is the first as it stood after three quarters of the steps.
    couplings = jnp.stack([betas, betas.at[size - size // 4 - 1].set(0)])[:, :-1]
    values, vectors = jax.vmap(_eigen, (None, 0))(alphas, couplings)
    noise, draw = (jnp.sum(vectors * (jnp.abs(values) ** p * vectors[:, 0])[:, None], axis=2) for p in (0.5, -0.5))
    total = run(norm(z) * noise[0])[2]
    # What counts is the draw `H^(-1/2) z` that this noise leads to, and that is the slower to converge.
    return jax.tree.map(operator.mul, scales, unravel(total)), norm(draw[0] - draw[1]) <= ACCURACY * norm(draw[0])


@jax.custom_batching.sequential_vmap  # batched LAPACK calls that run side by side can deadlock XLA's CPU threads
def _eigen(diagonal: jax.Array, beside: jax.Array) -> tuple[jax.Array, jax.Array]:
    values, vectors = jnp.linalg.eigh(jnp.diag(diagonal) + jnp.diag(beside, 1) + jnp.diag(beside, -1))
    return values, vectors
