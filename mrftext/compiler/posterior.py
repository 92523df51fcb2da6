"""`compile` and the `Posterior` that it returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from ..energy.algebra import Energy, total
from ..energy.calls import as_array, as_float
from ..energy.errors import DeclarationError
from ..energy.fields import Values
from ..inference.estimate import Budget, Estimate, report
from .explain import explain
from .minimise import minimise


def compile(energy: Energy, temperature: Any = 1.0) -> "Posterior":
    """The posterior with density `exp(-energy / temperature)`.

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
        raise DeclarationError(f"{energy} has no unknowns. Declare one with mrf.Real and pass it to a factor.")
    for name in set(energy.fields).difference(*(term.fields for term in energy.terms)):
        raise DeclarationError(f"Field {name!r} feeds a derived node but no factor, so nothing determines it.")
    return Posterior(energy, _number(temperature, "temperature", least=np.finfo(np.float32).tiny))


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
            tol: for a quadratic energy, the bound on `|grad E(x)| / |grad E(0)|`.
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

    def explain(self) -> str:
        """The structure that the compiler found, the methods that it chose, and why."""
        return explain(self.declared)

    def _values(self, values: Mapping[str, Any] | Estimate, label: str) -> Values:
        fields = self.declared.fields
        values = values.values if isinstance(values, Estimate) else values
        if not isinstance(values, Mapping) or not set(values) <= set(fields):
            got = list(values) if isinstance(values, Mapping) else type(values).__name__
            raise ValueError(f"{label} must be a dict whose keys are among the fields {list(fields)}; got {got}.")
        arrays = {name: as_array(value, f"{label}[{name!r}]") for name, value in values.items()}
        for name, array in arrays.items():
            if array.shape != fields[name].shape:
                raise ValueError(f"{label}[{name!r}] has shape {array.shape}; the field's is {fields[name].shape}.")
        return arrays


@jax.jit
def _energy(energy: Energy, values: Values) -> jax.Array:
    values = {name: values[name].astype(field.dtype) for name, field in energy.fields.items()}
    return total(energy.hold(energy.refresh(values)), values)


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
