"""Exact Gaussian draws by perturb-and-solve: if `eta ~ N(0, H)`, then `H^-1 eta ~ N(0, H^-1)`."""

import dataclasses
import operator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from ..energy.fields import Values, float_dtype
from . import linear_cg
from .draws import Draws, Request, independent, stream
from .estimate import Budget, Status, first_status
from .kernel import Kernel
from .lanczos import lanczos_noise
from .noise import signs
from .preconditioner import preconditioner
from .problems import Curvature, Noise, RealProblem, add, dot, norm
from .spectrum import probe

SAMPLES = 100


def perturbation(curvature: Curvature, noise: Noise | None, key: jax.Array) -> tuple[Values, jax.Array]:
    """A draw from `N(0, H)`, and whether it is accurate: from the terms' own noise if that is exact."""
    if noise is None:
        return lanczos_noise(curvature, key)
    return jax.lax.cond(
        noise.exact,
        lambda: (noise.draw(key), jnp.array(True)),
        lambda: lanczos_noise(curvature, key, wanted=~noise.exact),
    )


def softness(curvature: Curvature) -> jax.Array:
    """About the least curvature in any direction, relative to the diagonal; 0 if `H` is not positive definite.

    Noise of covariance `H` has no share of a flat direction, so the draws themselves would never show one.
    """
    scales = curvature.scales()
    right = {name: jnp.sqrt(s) * (signs(s.shape, 30 + n) + 0.3) for n, (name, s) in enumerate(scales.items())}
    sites = sum(s.size for s in scales.values())
    x = linear_cg.solve(curvature, right, Budget(min(1e-3, 0.05 / sites**0.5))).values
    quotient = dot(x, right) / dot(x, jax.tree.map(operator.mul, scales, x))
    proper = (quotient > 8 * jnp.finfo(float_dtype()).eps) & ~probe(curvature).negative
    return jnp.where(proper, quotient, 0)


def perturb_and_solve(problem: RealProblem, request: Request, mean: Values) -> Draws:
    """Independent draws about `mean`, and their standard deviation with a control variate.

    With the preconditioner `M`, the cheap `w = M eta` follows the draw `z` closely, and `E[z w]` is known: it is
    the diagonal of `M`. So the luck of the draws shows in the mean of `z w`, and is divided out.
    """
    curvature, noise = _with_fixed_estimates(problem.curvature(mean)), problem.noise(mean)
    precondition, soft = preconditioner(curvature), jax.lax.stop_gradient(softness(curvature))
    tol = 2e-3 * jnp.sqrt(soft)

    def solve(key: jax.Array) -> tuple[Values, Values, jax.Array]:
        eta, accurate = perturbation(curvature, noise, key)
        z = linear_cg.run(curvature, precondition, eta, tol, jnp.where(soft > 0, linear_cg.ITERATIONS, 0))
        error = norm(jax.tree.map(operator.sub, curvature.apply(z), eta))
        short = ~accurate | ~(error <= 10 * tol * norm(eta))
        return z, precondition.apply(eta), short.astype(float_dtype())

    def moved(z: Values) -> Values:
        # Moving every draw by `-H^-1 dH z / 2` moves their covariance as `H^-1` does.
        return curvature.apply(jax.tree.map(lambda z: z - jax.lax.stop_gradient(z) / 2, z))

    def draw(key: jax.Array) -> tuple[Values, Any]:
        # Inside a scan, `custom_root` sends zero cotangents to whatever its solvers read. An infinite slope, as in the
        # root of a singular clique, would turn them into NaN. So they read nothing differentiable but `H` itself.
        z, w, short = jax.lax.stop_gradient(solve(key))
        z = jax.lax.custom_root(moved, z, lambda _, root: root, lambda _, b: linear_cg.inverse(curvature, b))
        return z, (jax.tree.map(lambda z, w: jnp.stack([z * z, z * w, w * w]), z, w), short)

    count = (request.samples or SAMPLES) * (request.chains or 1)
    (products, short), kept = stream(draw, request, count, sum(value.size for value in mean.values()))
    known = precondition.diagonal()

    def variance(name: str) -> jax.Array:
        zz, zw, ww = products[name]
        # The best weight for the control, by the squared correlation of z and w; none where they share little.
        rho = jnp.clip(zw**2 / (zz * ww), 0, 1)
        correction = jnp.where((zw > 0) & (count > 3), (known[name] / zw) ** (2 * rho / (1 + rho)), 1)
        return zz * jax.lax.stop_gradient(correction)

    status = first_status((soft == 0, Status.IMPROPER), (short > 0, Status.INEXACT), otherwise=Status.CONVERGED)
    return independent(request, mean, {name: variance(name) for name in mean}, kept, count, status)


def _with_fixed_estimates(curvature: Curvature) -> Curvature:
    """The same Hessian, with no derivative in the estimates that only steer a solver."""
    names = ("diagonal", "lumped", "margins", "holds", "level", "weakest")
    return dataclasses.replace(curvature, **{name: jax.lax.stop_gradient(getattr(curvature, name)) for name in names})


def tilted(problem: RealProblem, eta: Values) -> RealProblem:
    """The problem whose minimum lies `H^-1 eta` further on."""
    return dataclasses.replace(problem, energy=lambda x: problem.energy(x) - dot(eta, x))


@dataclass
class GaussianKernel(Kernel):
    """An exact draw a step, for a Gaussian block among others. The state is the values and a status."""

    problem: RealProblem

    def __post_init__(self) -> None:
        self.fields = self.problem.fields

    def start(self, key: jax.Array, init: Values, temperature: jax.Array) -> Any:
        best = linear_cg.minimise(self.problem, None, Budget(1e-3))
        proper = softness(self.problem.curvature(best.values)) > 0
        status = jnp.where(proper | (best.status == Status.NOT_FINITE), best.status, Status.IMPROPER)
        return best.values | init, status.astype(jnp.int32)

    def step(self, key: jax.Array, state: Any, temperature: jax.Array) -> Any:
        x, status = state
        curvature = self.problem.curvature(x)
        eta, accurate = perturbation(curvature, self.problem.noise(x), key)
        right = jax.tree.map(lambda e, g: jnp.sqrt(temperature) * e - g, eta, jax.grad(self.problem.energy)(x))
        move = linear_cg.solve(curvature, right, Budget(3e-4))
        short = jnp.where(accurate & move.converged, Status.CONVERGED, Status.INEXACT)
        return add(x, move.values), jnp.maximum(status, jnp.maximum(short, move.status))

    def values(self, state: Any) -> Values:
        return state[0]

    def status(self, state: Any) -> jax.Array:
        return state[1]
