"""`compile` and the `Posterior` that it returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from ..energy.algebra import Energy, total
from ..energy.calls import as_array, as_float
from ..energy.errors import DeclarationError
from ..energy.fields import Real, Values
from ..energy.infinities import restore, saturated
from ..factors.observation import likelihood_constant
from ..inference.draws import Draws, Request, report_draws
from ..inference.estimate import Budget, Estimate, report
from .explain import explain
from .minimise import minimise
from .plan import plan
from .sample import sample


def compile(energy: Energy, temperature: Any = 1.0) -> Posterior:
    """The posterior with density `exp(-energy / temperature)`.

    For a discrete energy `temperature` may be a schedule: one value for each sweep, of which the last holds
    from then on.

    This is quick: the work is done, and cached, when a method is first called with new shapes.

    Example:
        >>> import mrftext as mrf, numpy as np
        >>> x = mrf.Real("x", (4, 4))
        >>> both = mrf.example_fidelity(x, np.ones((4, 4)), beta=3) + mrf.example_fidelity(x, 0, beta=1)
        >>> round(float(mrf.compile(both).map()["x"][0, 0]), 4)
        0.75
    """
    if not isinstance(energy, Energy):
        raise DeclarationError(f"compile takes an energy; got {energy!r:.60}. Call the cliques on their fields.")
    if not energy.fields:
        raise DeclarationError(f"{energy} has no unknowns. Declare one, such as mrf.Real, and pass it to a factor.")
    for name in set(energy.fields).difference(*(term.fields for term in energy.terms)):
        raise DeclarationError(f"Field {name!r} feeds a derived node but no factor, so nothing determines it.")
    temperature = as_float(temperature, "temperature")
    known = not isinstance(temperature, jax.core.Tracer)
    if temperature.ndim > 1 or not temperature.size or (known and np.asarray(temperature).min() <= 0):
        raise ValueError(f"temperature must be one positive number, or one for each sweep; got {temperature}.")
    return Posterior(energy, temperature)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Posterior:
    """A compiled energy. It is a pytree, and `jit` and `vmap` pass through its methods."""

    declared: Energy
    temperature: Any

    def energy(self, values: Mapping[str, Any] | Estimate) -> jax.Array:
        """The energy at `values`, one array for each field. Derived nodes are computed from them."""
        given = self._values(values, "values")
        for name in set(self.declared.fields) - set(given):
            raise ValueError(f"values has no entry for field {name!r}.")
        return _energy(self.declared, given)

    def map(
        self,
        init: Mapping[str, Any] | Estimate | None = None,
        *,
        method: str = "auto",
        tol: float | None = None,
        max_iterations: int | None = None,
        refreshes: int | None = None,
    ) -> Estimate:
        """Minimise the energy.

        `grad` passes through a converged result, by implicit differentiation; with derived nodes, through
        the last refresh and solve.

        Args:
            init: where to start, for some or all of the fields.
            method: overrides the plan; `explain()` lists the choices.
            tol: for a quadratic energy, the bound on `|grad E(x)| / |grad E(0)|`; for attractive spins,
                on the duality gap as a share of the energy.
            max_iterations: for each solve. Reaching it gives `converged=False` and no warning.
            refreshes: how often derived nodes are recomputed. By default, until the estimate settles.

        Raises:
            SolveError: if the energy has no minimum or is not finite. A solve that stops short warns
                instead. Under `jit` and `vmap` neither can happen: read the result's `converged`.
        """
        start = None if init is None else self._values(init, "init")
        budget = Budget(_number(tol, "tol", least=0), _count(max_iterations, "max_iterations", least=0))
        estimate = minimise(self.declared, start, budget, _count(refreshes, "refreshes", least=1), method)
        report(estimate, budget)
        return estimate

    def sample(
        self,
        key: jax.Array,
        *,
        num_samples: int | None = None,
        num_warmup: int | None = None,
        num_chains: int | None = None,
        method: str = "auto",
        keep_samples: bool = False,
        thinning: int = 1,
        init: Mapping[str, Any] | Estimate | None = None,
        refreshes: int | None = None,
    ) -> Draws:
        """Draw from the posterior, and return the moments of the draws.

        Args:
            key: a JAX random key. The same key gives the same result.
            num_samples: draws from each chain. For a discrete field, a draw is a sweep over every site.
            num_warmup: steps that each chain takes first.
            num_chains: independent chains, run under `vmap`.
            method: overrides the plan; `explain()` lists the choices.
            keep_samples: also return the draws. Otherwise memory does not grow with their number.
            thinning: keep only the last of every so many draws. The moments use them all.
            init: where the chains start, for some or all of the fields; or one start for each chain.
            refreshes: for a quadratic energy with derived nodes, how many each draw runs, as in `map`.

        Raises:
            SolveError: if the posterior is improper or not finite. Chains that have not mixed, divergences and
                solves that stopped short warn instead. Under `jit` and `vmap`, read the result's `converged`.
        """
        if not hasattr(key, "dtype"):
            raise ValueError(f"key must be a JAX random key, such as jax.random.key(0); got {key!r}.")
        start = {} if init is None else self._values(init, "init", batch=True)
        lengths = {len(value) for value in start.values() if value.ndim == 3}
        chains = _size(num_chains, "num_chains", least=1) or max(lengths, default=None)
        if lengths - {chains}:
            raise ValueError(f"init has starts for {sorted(lengths)} chains, but there are {chains}.")
        request = Request(
            key,
            self.temperature.reshape(-1),
            start,
            _size(num_samples, "num_samples", least=1),
            _size(num_warmup, "num_warmup", least=0),
            chains,
            (_size(thinning, "thinning", least=1) or 1) if keep_samples else 0,
        )
        result = sample(self.declared, request, _count(refreshes, "refreshes", least=1), method)
        report_draws(result)
        return result

    def kernel(self, method: str = "auto") -> Any:
        """This posterior's Markov chain as a NumPyro `MCMCKernel`, for `numpyro.infer.MCMC`."""
        from ..inference.in_numpyro import SweepKernel  # NumPyro is slow to import

        chosen = plan(self.declared)
        if self.declared.rules or any(isinstance(field, Real) for field in self.declared.fields.values()):
            raise ValueError("kernel() is for spins and labels, without derived nodes. Use sample().")
        problem = chosen.lower(self.declared.terms)
        return SweepKernel(chosen.sampler(method).kernel(problem, 0), problem.energy, self.temperature)

    def log_density(self, values: Mapping[str, Any] | Estimate) -> jax.Array:
        """`-energy / temperature`, with no normalising constant; see `mrf.log_normaliser`."""
        return -self.energy(values) / self.temperature.reshape(-1)[-1]

    def to_numpyro(self) -> Values:
        """Inside a NumPyro model: declare each field as a site, add this log density, and return the fields.

        The terms made by `observed` are normalised over their data, so their noise can be sampled too.
        """
        from ..inference.in_numpyro import declare

        def log_density(values: Values) -> jax.Array:
            temperature = self.temperature.reshape(-1)[-1]
            constants = (likelihood_constant(term, temperature) for term in self.declared.terms)
            return self.log_density(values) + sum(constants)

        return declare(self.declared.fields, log_density)

    def explain(self) -> str:
        """The structure that the compiler found, the methods that it chose, and why."""
        return explain(self.declared)

    def _values(self, values: Mapping[str, Any] | Estimate, label: str, batch: bool = False) -> Values:
        fields = self.declared.fields
        values = values.values if isinstance(values, Estimate) else values
        if not isinstance(values, Mapping) or not set(values) <= set(fields):
            got = list(values) if isinstance(values, Mapping) else type(values).__name__
            raise ValueError(f"{label} must be a dict whose keys are among the fields {list(fields)}; got {got}.")
        arrays = {name: as_array(value, f"{label}[{name!r}]") for name, value in values.items()}
        for name, array in arrays.items():
            if array.shape[batch and array.ndim == 3 :] != fields[name].shape:
                raise ValueError(f"{label}[{name!r}] has shape {array.shape}; the field's is {fields[name].shape}.")
        return arrays


@jax.jit
def _energy(energy: Energy, values: Values) -> jax.Array:
    values = {name: values[name].astype(field.dtype) for name, field in energy.fields.items()}
    terms = energy.hold(energy.refresh(values))
    if all(isinstance(field, Real) for field in energy.fields.values()):
        return total(terms, values)
    return restore(total(map(saturated, terms), values))


def _number(value: Any, name: str, *, least: Any) -> Any:
    if value is None:
        return None
    number = as_float(value, name)
    if number.shape or not (isinstance(number, jax.core.Tracer) or float(number) >= least):
        raise ValueError(f"{name} must be one positive number; got {value}.")
    return number


def _count(value: Any, name: str, *, least: int) -> Any:
    if value is None or isinstance(value, jax.core.Tracer):
        return value
    if value != int(value) or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value}.")
    return np.int32(min(value, 2**31 - 1))


def _size(value: Any, name: str, *, least: int) -> int | None:
    if isinstance(value, jax.core.Tracer):
        raise ValueError(f"{name} must be a plain number, not a traced one: list it in jit's static_argnames.")
    return None if value is None else int(_count(value, name, least=least))
