"""Small Gaussians, by a dense factorisation."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import solve_triangular

from ..energy.fields import Values
from .draws import Draws, Request, independent, stream
from .estimate import Status
from .noise import normal
from .perturb import SAMPLES
from .problems import RealProblem, dot

QUICKEST = 1024
"""Up to this many unknowns, factorising is the default."""
LARGEST = 8192


def dense_hessian(problem: RealProblem, at: Values) -> tuple[jax.Array, Callable[[jax.Array], Values]]:
    """The Hessian as a matrix, and the function that turns a vector back into grids."""
    flat, unravel = ravel_pytree(at)
    if len(flat) > LARGEST:
        raise ValueError(f"A dense factorisation is limited to {LARGEST} unknowns; there are {len(flat)}.")
    apply = problem.curvature(at).apply
    return jax.lax.map(lambda v: ravel_pytree(apply(unravel(v)))[0], jnp.eye(len(flat)), batch_size=256), unravel


def factorise(problem: RealProblem, request: Request, mean: Values) -> Draws:
    """The exact standard deviation, and independent draws about `mean` if they are to be kept."""
    hessian, unravel = dense_hessian(problem, mean)
    with jax.default_matmul_precision("highest"):
        root = solve_triangular(jnp.linalg.cholesky(hessian), jnp.eye(len(hessian)), lower=True)
    variance = jnp.sum(root**2, axis=0)
    # Rounding can leave a flat direction with a tiny positive curvature.
    proper = dot(variance, jnp.diag(hessian)) < 0.1 / jnp.finfo(hessian.dtype).eps

    def draw(key: jax.Array) -> tuple[Values, Any]:
        return unravel(jnp.matmul(normal(key, variance.shape), root, precision="highest")), ()

    count = (request.samples or SAMPLES) * (request.chains or 1)
    kept = stream(draw, request, count, len(hessian))[1] if request.thinning else None
    return independent(request, mean, unravel(variance), kept, count, jnp.where(proper, 0, Status.IMPROPER))


def log_normaliser(problem: RealProblem, flat: int) -> jax.Array:
    """`log` of the integral of `exp(-E)`, over all but `flat` directions. NaN if it diverges."""
    zero = {name: field.default() for name, field in problem.fields.items()}
    hessian, _ = dense_hessian(problem, zero)
    energy, gradient = jax.value_and_grad(problem.energy)(zero)
    slope, size = ravel_pytree(gradient)[0], jax.lax.stop_gradient(jnp.diag(hessian).mean())
    with jax.default_matmul_precision("highest"):
        if flat:  # given a curvature of `size`, which is taken out again below
            values, vectors = jnp.linalg.eigh(jax.lax.stop_gradient(hessian))
            hessian += size * vectors[:, :flat] @ vectors[:, :flat].T
            hessian += jnp.where(jnp.abs(values[:flat]).max() < 1e-4 * size, 0, jnp.nan)
        lower = jnp.linalg.cholesky(hessian)
        fall = jnp.sum(solve_triangular(lower, slope, lower=True) ** 2) / 2
    pivots = jnp.diag(lower)
    sound = jnp.min(pivots**2 / jnp.diag(hessian)) > 4 * len(slope) * jnp.finfo(pivots.dtype).eps
    volume = (len(slope) - flat) * jnp.log(2 * jnp.pi) / 2 - jnp.log(pivots).sum() + flat * jnp.log(size) / 2
    return jnp.where(sound, volume + fall - energy, jnp.nan)
