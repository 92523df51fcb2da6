"""What a minimiser is asked for, what it returns, and how a failure is reported."""

import enum
import warnings
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from ..energy.fields import Values


class SolveError(RuntimeError):
    """Inference failed and there is no usable result."""


class ConvergenceWarning(RuntimeWarning):
    """Inference stopped short. The result is usable, but it is not what was asked for."""


class Status(enum.IntEnum):
    """How a solve ended. A larger value is a worse end."""

    CONVERGED = 0
    OUT_OF_ITERATIONS = 1
    STALLED = 2
    UNSETTLED = 3
    INEXACT = 4
    DIVERGED = 5
    NOT_MIXED = 6
    UNBOUNDED = 7
    IMPROPER = 8
    NOT_FINITE = 9


CAUSES = {
    Status.OUT_OF_ITERATIONS: "The solver ran out of iterations (residual {residual:.1e}). If the energy has kinks, "
    "replace abs(d) with sqrt(d**2 + 1e-4). If it is ill-conditioned, bring its weights closer together, or raise "
    "max_iterations.",
    Status.STALLED: "The solver can make no more progress (residual {residual:.1e}). If the energy has kinks, replace "
    "abs(d) with sqrt(d**2 + 1e-4). Otherwise rounding hides the minimum, as when the weights are far apart, the data "
    "have a large offset or tol is tiny: undo that, or enable float64.",
    Status.UNSETTLED: "The derived nodes did not settle: the estimate still moves between refreshes. Pass "
    "refreshes= to say how many you want.",
    Status.INEXACT: "The solves behind some draws stopped short, so the spread may be understated. The energy is "
    "probably ill-conditioned: strengthen the prior or enable float64; with derived nodes, pass refreshes=.",
    Status.DIVERGED: "NUTS diverged (see divergences), so it may have missed part of the posterior. Smooth any sharp "
    "kinks or walls in the energy, state limits as bounds, or raise num_warmup.",
    Status.IMPROPER: "The posterior is improper or indefinite: in some direction the energy is flat, as far as the "
    "precision can tell, or falls. Add a term that ties every site down, or look for a negative weight.",
    Status.NOT_MIXED: "The chains have not mixed: they disagree (see r_hat) or gave few effective draws (see ess), so "
    "the moments cannot be trusted. If they are only slow, raise num_warmup and num_samples, and state steep walls as "
    "bounds. If they are held in different modes, no length helps: weaken the couplings or raise the temperature.",
    Status.UNBOUNDED: "The energy is not bounded below, so it has no minimum. Look for a negative weight or a "
    "linear term that nothing opposes; or give the field bounds.",
    Status.NOT_FINITE: "The energy or its gradient is not finite. Look for NaN in the data, or for a log, sqrt or "
    "division at zero: add a small constant, or give the field bounds that keep it from there. For spins and labels, "
    "every state that was tried may be forbidden: make the infinite costs finite to see which clash. A penalty that is "
    "a polynomial in three or more spins can round the other terms away: write it with jnp.where.",
}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Budget:
    """The caller's limits on one solve. `None` leaves the choice to the solver."""

    tol: Any = None
    max_iterations: Any = None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Estimate:
    """The result of `Posterior.map`. `estimate["x"]` is the value of field `x`.

    Attributes:
        values: the value of every field.
        energy: the energy there, with derived nodes as the last solve held them.
        converged: whether the last solve reached its tolerance.
        certified: whether the energy of that solve is proved to have no lower minimum, to the tolerance.
        gap: the most by which that energy can be above its minimum; infinite where there is no such bound.
        residual: what the tolerance was compared with.
        status: a `Status`, as an integer.
    """

    values: Values
    energy: jax.Array
    converged: jax.Array
    certified: jax.Array
    gap: jax.Array
    residual: jax.Array
    status: jax.Array

    @classmethod
    def of(
        cls, values: Values, energy: Any, residual: Any, status: Any, certified: Any = False, gap: Any = jnp.inf
    ) -> Estimate:
        status = jnp.asarray(status, jnp.int32)
        converged = status == Status.CONVERGED
        return cls(values, energy, converged, converged & certified, jnp.full_like(energy, gap), residual, status)

    def __getitem__(self, name: str) -> jax.Array:
        if name not in self.values:
            raise KeyError(f"There is no field {name!r}; the fields are {list(self.values)}.")
        return self.values[name]


def first_status(*cases: tuple[Any, Status], otherwise: Status) -> jax.Array:
    """The status of the first case whose condition holds."""
    status = jnp.int32(otherwise)
    for condition, value in reversed(cases):
        status = jnp.where(condition, jnp.int32(value), status)
    return status


def report(estimate: Estimate, budget: Budget) -> None:
    """Raise or warn about a solve that did not converge. Under `jit` and `vmap` only the result can tell."""
    if isinstance(estimate.status, jax.core.Tracer) or (status := Status(int(estimate.status))) is Status.CONVERGED:
        return
    cause = CAUSES[status].format(residual=float(estimate.residual))
    if status >= Status.UNBOUNDED:
        raise SolveError(cause)
    if isinstance(estimate.energy, jax.core.Tracer):
        raise SolveError(f"Only a converged solve can be differentiated. {cause}")
    as_asked = status is Status.OUT_OF_ITERATIONS or (status is Status.STALLED and budget.tol is not None)
    if not as_asked or budget.max_iterations is None:
        warnings.warn(cause, ConvergenceWarning, stacklevel=3)
