"""A posterior inside NumPyro: its Markov chain as a kernel, or its density within a model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
from numpyro.distributions import ImproperUniform
from numpyro.infer.mcmc import MCMCKernel

from ..energy.fields import Field, Real, Values
from .kernel import Kernel
from .nuts import support


class SweepState(NamedTuple):
    """`z` holds the fields after `i` sweeps, and `energy` their energy."""

    i: jax.Array
    z: Values
    energy: jax.Array
    rng_key: jax.Array


class SweepKernel(MCMCKernel):
    """One sweep a sample; made by `Posterior.kernel`. `init_params` may give the start, by field."""

    sample_field = "z"
    model = None
    """As for NumPyro's own kernels when they run on a potential. ArviZ reads it."""

    def __init__(self, kernel: Kernel, energy: Callable[[Values], jax.Array], temperature: jax.Array) -> None:
        self._kernel, self._energy, self._temperature = kernel, energy, jnp.atleast_1d(temperature)

    def init(
        self, rng_key: jax.Array, num_warmup: int, init_params: Values | None, model_args: Any, model_kwargs: Any
    ) -> SweepState:
        def first(key: jax.Array, init: Values) -> SweepState:
            key, start_key = jax.random.split(key)
            init = {name: self._kernel.fields[name].project(jnp.asarray(value)) for name, value in init.items()}
            values = self._kernel.values(self._kernel.start(start_key, init, self._temperature[0]))
            return SweepState(jnp.int32(0), values, self._energy(values), key)

        # With chain_method="vectorized" NumPyro hands over all chains at once.
        several = jax.random.key_data(rng_key).ndim > 1
        return (jax.vmap(first) if several else first)(rng_key, init_params or {})

    def sample(self, state: SweepState, model_args: Any, model_kwargs: Any) -> SweepState:
        def sweep(state: SweepState) -> SweepState:
            key, step_key = jax.random.split(state.rng_key)
            temperature = self._temperature.at[state.i].get(mode="clip")
            inner = self._kernel.step(step_key, self._kernel.start(step_key, state.z, temperature), temperature)
            values = self._kernel.values(inner)
            return SweepState(state.i + 1, values, self._energy(values), key)

        return (jax.vmap(sweep) if state.i.ndim else sweep)(state)


def declare(fields: dict[str, Field], log_density: Callable[[Values], jax.Array]) -> Values:
    """A site for each real field, and one factor."""
    values = {}
    for name, field in fields.items():
        if not isinstance(field, Real):
            raise ValueError(f"NumPyro's samplers cannot move the discrete field {name!r}: use kernel() or sample().")
        values[name] = numpyro.sample(name, ImproperUniform(support(field), (), field.shape))
    numpyro.factor(f"energy of {', '.join(fields)}", log_density(values))
    return values
