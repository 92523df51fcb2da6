"""General and bounded real fields: NumPyro's No-U-Turn sampler, in variables scaled by the curvature."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..energy.fields import Real, Values
from .descent import approach
from .dispersal import NEAR, dispersed_start
from .estimate import Status, first_status
from .kernel import Dispersal, Kernel
from .lbfgs import lbfgs
from .noise import normal
from .problems import RealProblem, positive


class _State(NamedTuple):
    """A field is `constrain(origin + scale * z)`, where `z` is what NUTS moves."""

    inner: Any
    origin: Values
    scale: Values
    divergences: jax.Array
    status: jax.Array


@dataclass
class NutsKernel(Kernel):
    """The step size and a diagonal mass adapt during the first `warmup` steps."""

    problem: RealProblem
    warmup: int

    def __post_init__(self) -> None:
        self.fields = self.problem.fields

    def start(self, key: jax.Array, init: Values, temperature: jax.Array) -> _State:
        """Start about a standard deviation from `init`, or else from the MAP."""
        x, status = init, jnp.int32(Status.CONVERGED)
        if init.keys() != self.fields.keys():
            best = approach(lbfgs, self.problem, None, NEAR)
            x, status = best.values | init, jnp.where(best.status >= Status.UNBOUNDED, best.status, status)
        stiffness, slope = self.problem.stiffness(x).diagonal, jax.grad(self.problem.energy)(x)
        origin, scale, z = {}, {}, {}
        for (name, field), own in zip(self.fields.items(), jax.random.split(key, len(self.fields)), strict=True):
            # Against a bound, it is the slope that confines a site.
            pressed = jnp.nan_to_num(slope[name] ** 2 / temperature) if field.bounds else 0
            width = jnp.sqrt(temperature / positive(stiffness[name] + pressed))
            inside, transform = x[name], _transform(field)
            if field.bounds:
                width = jnp.minimum(width, (field.bounds[1] - field.bounds[0]) / 4)
                inside = jnp.clip(inside, field.bounds[0] + width, field.bounds[1] - width)
            origin[name] = transform.inv(inside)
            scale[name] = width / jnp.exp(transform.log_abs_det_jacobian(origin[name], inside))
            z[name] = normal(own, field.shape)
        # That step may have left the energy's domain, as past a barrier.
        sound = jnp.isfinite(self._potential(z, origin, scale, temperature))
        inner, _ = self._sampler(key, jax.tree.map(lambda z: z * sound, z), origin, scale, temperature)
        return _State(inner, origin, scale, jnp.int32(0), status)

    def dispersed(self, key: jax.Array, init: Values, temperature: jax.Array, dispersal: Dispersal) -> _State:
        if init.keys() == self.fields.keys():
            return self.start(key, init, temperature)
        values, status = dispersed_start(self.problem, temperature, dispersal)
        return self.start(key, values | init, temperature)._replace(status=status)

    def step(self, key: jax.Array, state: _State, temperature: jax.Array) -> _State:
        # The temperature and the other blocks may have changed, so the energy and its gradient are made afresh.
        fresh, sample = self._sampler(key, state.inner.z, state.origin, state.scale, temperature)
        with jax.default_matmul_precision("highest"):  # the kinetic energy is a product, and decides acceptance
            inner = sample(fresh._replace(i=state.inner.i, adapt_state=state.inner.adapt_state))
        return state._replace(inner=inner, divergences=state.divergences + (inner.diverging & (inner.i > self.warmup)))

    def _sampler(self, key: jax.Array, z: Values, origin: Values, scale: Values, temperature: jax.Array) -> Any:
        from numpyro.infer.hmc import hmc  # NumPyro is slow to import

        initialise, sample = hmc(lambda z: self._potential(z, origin, scale, temperature), algo="NUTS")
        options = {"step_size": 0.3, "trajectory_length": None, "target_accept_prob": 0.85}
        with jax.default_matmul_precision("highest"):
            return initialise(z, self.warmup, rng_key=key, **options), sample

    def _potential(self, z: Values, origin: Values, scale: Values, temperature: jax.Array) -> jax.Array:
        free = {name: origin[name] + scale[name] * z[name] for name in z}
        x = {name: _transform(field)(free[name]) for name, field in self.fields.items()}
        volume = sum(_transform(f).log_abs_det_jacobian(free[name], x[name]).sum() for name, f in self.fields.items())
        return self.problem.energy(x) / temperature - volume

    def values(self, state: _State) -> Values:
        return {n: _transform(f)(state.origin[n] + state.scale[n] * state.inner.z[n]) for n, f in self.fields.items()}

    def divergences(self, state: _State) -> jax.Array:
        return state.divergences

    def status(self, state: _State) -> jax.Array:
        own = first_status(
            (~jnp.isfinite(state.inner.potential_energy), Status.NOT_FINITE),
            (state.divergences > 0, Status.DIVERGED),
            otherwise=Status.CONVERGED,
        )
        return jnp.maximum(state.status, own)


def support(field: Real) -> Any:
    """The field's bounds as a NumPyro constraint."""
    from numpyro.distributions import constraints

    if field.bounds is None:
        return constraints.real
    lower, upper = field.bounds
    if upper - lower < jnp.inf:
        return constraints.interval(lower, upper)
    return constraints.greater_than(lower) if upper == jnp.inf else constraints.less_than(upper)


def _transform(field: Real) -> Any:
    from numpyro.distributions import biject_to

    return biject_to(support(field))
