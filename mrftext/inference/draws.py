"""What a sampler is asked for, and what it returns."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import jax

from ..energy.fields import Values
from .estimate import CAUSES, ConvergenceWarning, SolveError, Status


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Request:
    """The arguments of `Posterior.sample`. `None` leaves the choice to the sampler.

    Attributes:
        temperature: one for each step; the last holds from then on.
        thinning: every so many draws are kept; none if 0.
    """

    key: jax.Array
    temperature: jax.Array
    init: Values
    samples: Any = field(metadata={"static": True})
    warmup: Any = field(metadata={"static": True})
    chains: Any = field(metadata={"static": True})
    thinning: int = field(metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Draws:
    """The result of `Posterior.sample`. Each dict has a grid for each field.

    Attributes:
        mean, std: the posterior mean and standard deviation.
        probability: of +1 for a spin; of each label, along a last axis, for labels.
        samples: `(chains, draws, rows, columns)`, if they were kept.
        r_hat: the split R-hat; near 1 where the chains agree.
        ess: the effective number of draws behind the mean.
        status: a `Status`, as an integer.
    """

    mean: Values
    std: Values
    probability: Values
    samples: Values | None
    r_hat: Values
    ess: Values
    status: jax.Array

    @property
    def converged(self) -> jax.Array:
        """Whether the chains mixed and nothing failed."""
        return self.status == Status.CONVERGED


def report_draws(draws: Draws) -> None:
    """Raise or warn about draws that cannot be trusted. Under `jit` and `vmap` only the result can tell."""
    if isinstance(draws.status, jax.core.Tracer) or (status := Status(int(draws.status))) is Status.CONVERGED:
        return
    if status >= Status.UNBOUNDED:
        raise SolveError(CAUSES[status])
    warnings.warn(CAUSES[status], ConvergenceWarning, stacklevel=3)
