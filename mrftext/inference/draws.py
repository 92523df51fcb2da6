"""What a sampler is asked for, and what it returns."""

import functools
import math
import statistics
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from ..energy.fields import Values
from .devices import sharded
from .estimate import CAUSES, ConvergenceWarning, SolveError, Status

BATCH_SITES = 2**15


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Request:
    """The arguments of `Posterior.sample`. `None` leaves the choice to the sampler.

    Attributes:
        temperature: one for each step; the last holds from then on.
        thinning: every so many draws are kept; none if 0.
        mesh: the devices that share the chains or the draws; `None` for one.
    """

    key: jax.Array
    temperature: jax.Array
    init: Values
    samples: Any = field(metadata={"static": True})
    warmup: Any = field(metadata={"static": True})
    chains: Any = field(metadata={"static": True})
    thinning: int = field(metadata={"static": True})
    mesh: Mesh | None = field(default=None, metadata={"static": True})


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
        divergences: how many NUTS steps diverged after the warm-up.
        status: a `Status`, as an integer.
    """

    mean: Values
    std: Values
    probability: Values
    samples: Values | None
    r_hat: Values
    ess: Values
    divergences: jax.Array
    status: jax.Array

    @property
    def converged(self) -> jax.Array:
        """Whether the chains mixed and nothing failed."""
        return self.status == Status.CONVERGED

    def interval(self, name: str, level: float = 0.9) -> tuple[jax.Array, jax.Array]:
        """The central interval of a field: quantiles of the draws if they were kept, else as for a Gaussian."""
        if not 0 < level < 1:
            raise ValueError(f"level is a probability, such as 0.9; got {level}.")
        if self.samples is not None:
            lower, upper = jnp.quantile(self.samples[name], jnp.array([1 - level, 1 + level]) / 2, axis=(-4, -3))
            return lower, upper
        reach = statistics.NormalDist().inv_cdf((1 + level) / 2) * self.std[name]
        return self.mean[name] - reach, self.mean[name] + reach

    def to_arviz(self) -> Any:
        """The kept draws as a dataset for ArviZ, which must be installed."""
        import arviz

        if self.samples is None:
            raise ValueError("There are no draws to export: call sample(..., keep_samples=True).")
        return arviz.dict_to_dataset({name: np.asarray(value) for name, value in self.samples.items()})


def stream(
    draw: Callable[[jax.Array], tuple[Values, Any]], request: Request, count: int, sites: int | None
) -> tuple[Any, Values | None]:
    """Average the statistics of `count` independent draws, and keep the draws if asked to.

    `draw(key)` returns a draw and its statistics. Small grids, of known `sites`, are drawn several at once.
    """
    devices = 1 if request.mesh is None else request.mesh.size
    batches = math.ceil(count / devices / min(max(BATCH_SITES // (sites or BATCH_SITES), 1), 64))
    width = devices * math.ceil(count / devices / batches)

    def share(keys: jax.Array) -> Any:
        return jax.vmap(draw)(keys) if len(keys) > 1 else jax.lax.map(draw, keys)

    def batch(carry: tuple[Any, jax.Array], _: None) -> Any:
        total, numbers = carry
        keys = jax.vmap(jax.random.fold_in, (None, 0))(request.key, numbers)
        draws, found = sharded(share, request.mesh)(keys)
        weights = (numbers < count) / count
        total = jax.tree.map(lambda t, f: t + jnp.tensordot(weights, f, 1, precision="highest"), total, found)
        return (total, numbers + width), draws if request.thinning else None

    draw = jax.jit(draw)  # traced once, for the shapes and for the loop
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(draw, request.key)[1])
    (total, _), kept = jax.lax.scan(batch, (zeros, jnp.arange(width)), length=batches)

    def by_chain(draws: jax.Array) -> jax.Array:
        grid = draws.shape[2:]
        return draws.reshape(-1, *grid)[:count].reshape(request.chains or 1, -1, *grid)[:, :: request.thinning]

    return total, jax.tree.map(by_chain, kept)


def independent(
    request: Request, mean: Values, variance: Values, kept: Values | None, count: int, status: Any
) -> Draws:
    """The result for independent draws. `variance` and `kept` are about `mean`, at a temperature of 1."""
    root = jnp.sqrt(request.temperature[0])
    std = jax.tree.map(lambda v: root * jnp.sqrt(v), variance)
    samples = None if kept is None else jax.tree.map(lambda centre, z: centre + root * z, mean, kept)
    r_hat, ess = (jax.tree.map(functools.partial(jnp.full_like, fill_value=n), mean) for n in (1, count))
    return Draws(mean, std, {}, samples, r_hat, ess, jnp.int32(0), jnp.asarray(status, jnp.int32))


def report_draws(draws: Draws) -> None:
    """Raise or warn about draws that cannot be trusted. Under `jit` and `vmap` only the result can tell."""
    if isinstance(draws.status, jax.core.Tracer) or (status := Status(int(draws.status))) is Status.CONVERGED:
        return
    if status >= Status.UNBOUNDED:
        raise SolveError(CAUSES[status])
    warnings.warn(CAUSES[Status.INEXACT if status < Status.UNSETTLED else status], ConvergenceWarning, stacklevel=3)
