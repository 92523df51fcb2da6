"""Moments, split R-hat and the effective sample size from the chains' running sums; and whether the chains mixed.

R-hat is `sqrt(1 + between / within)`, from the variances between and within the chains' halves. The effective sample
size is the number of batches, times the variance of the draws over that of the batches' means.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..energy.fields import Field, Labels, Real, Spin

POOLED_R_HAT = 1.1
"""The chains have not mixed if R-hat, from variances summed over the sites, is above this..."""
STUCK_R_HAT, STUCK_SHARE = 2.0, 1e-3
"""...or if more than this share of the sites is above this. The largest R-hat of a million is mostly chance."""
SEPARATED = 25
"""But not at one site where the variance between the chains is this many times that within them."""
LEAST_ESS = 40
"""With fewer effective draws, pooled over the sites, a standard deviation is uncertain by more than a tenth."""
LEVEL_R_HAT = 1.2
"""For a real field's mean over its sites. That is one series, whose R-hat is noisier than a pooled one."""
DISCRETE_ROUNDING = 1e-9
"""A smaller variance of a probability is the rounding of none."""


class Sums(NamedTuple):
    """Over batches, each weighted by its share of the draws: its mean, that signed by its half, and its square.

    A real field is measured from an `origin`, its value after the warm-up, and has its `second` moment too.
    """

    mean: Any
    contrast: Any
    square: Any
    origin: Any = None
    second: Any = None


class Summary(NamedTuple):
    """One field's part of `Draws`, and whether its chains mixed."""

    mean: jax.Array
    std: jax.Array
    probability: jax.Array | None
    r_hat: jax.Array
    ess: jax.Array
    mixed: jax.Array


class _Variances(NamedTuple):
    """Of all draws; within and between the chains' halves; and of the batches' means and the chains' means."""

    total: jax.Array
    within: jax.Array
    between: jax.Array
    of_batches: jax.Array
    of_chains: jax.Array

    def r_hat(self, rounding: float = 0) -> jax.Array:
        return jnp.sqrt(1 + jnp.where(self.between > rounding, self.between / self.within, 0))

    def ess(self, chains: int, samples: int, batches: int) -> jax.Array:
        by_batches = (chains * batches - 1) * self.total / self.of_batches
        # Batches can show no fewer effective draws than there are batches. Near that limit, the halves tell.
        by_halves = 2 * chains * self.total / self.between
        ess = jnp.where(by_batches < 2 * chains * batches, jnp.fmin(by_batches, by_halves), by_batches)
        return jnp.where(self.of_batches > 0, jnp.clip(ess, 1, chains * samples), chains * samples)


def summarise(field: Field, sums: Sums, samples: int, batches: int) -> Summary:
    """`sums` have the chains along their first axis."""
    chains, real = len(sums.mean), isinstance(field, Real)
    average, variances = _moments(sums)
    if isinstance(field, Labels):
        variances = _Variances(*(variance.sum(axis=-1) for variance in variances))
    pooled = _Variances(*(variance.sum() for variance in variances))
    rounding = 0 if real else DISCRETE_ROUNDING
    r_hat, ess = variances.r_hat(rounding), variances.ess(chains, samples, batches)

    separated = variances.of_chains > jnp.maximum(rounding, SEPARATED * (variances.total - variances.of_chains))
    mixed = (pooled.r_hat(rounding) <= POOLED_R_HAT) & (jnp.mean(r_hat > STUCK_R_HAT) <= STUCK_SHARE)
    mixed &= ~separated.any() & (pooled.ess(chains, samples, batches) >= LEAST_ESS)
    std = jnp.sqrt(variances.total)
    if real:
        return Summary(average, std, None, r_hat, ess, mixed & (pooled.within > 0))
    if isinstance(field, Spin):
        return Summary(2 * average - 1, 2 * std, average, r_hat, ess, mixed)
    labels = jnp.arange(average.shape[-1])
    mean = jnp.sum(average * labels, axis=-1)
    std = jnp.sqrt(jnp.sum(average * (labels - mean[..., None]) ** 2, axis=-1))
    return Summary(mean, std, average, r_hat, ess, mixed)


def level_has_mixed(sums: Sums) -> jax.Array:
    """A chain can jitter freely at each site while the image as a whole barely moves. Its mean shows that."""
    return _moments(sums)[1].r_hat() <= LEVEL_R_HAT


def _moments(sums: Sums) -> tuple[jax.Array, _Variances]:
    """The mean of a real value or of an event, and its variances."""
    chains = len(sums.mean)
    if sums.origin is None:
        means = jnp.clip(sums.mean, 0, 1)
        own = jnp.mean(means * (1 - means), axis=0)
    else:
        means = sums.mean + sums.origin
        own = jnp.mean(sums.second - sums.mean**2, axis=0)
    of_chains = means.var(axis=0)
    of_halves = jnp.mean(sums.contrast**2, axis=0)
    return means.mean(axis=0), _Variances(
        total=jnp.maximum(own, 0) + of_chains,
        within=jnp.maximum(own - of_halves, 0),
        between=(of_chains + of_halves) * 2 * chains / (2 * chains - 1),
        of_batches=jnp.maximum(jnp.mean(sums.square - sums.mean**2, axis=0), 0) + of_chains,
        of_chains=of_chains,
    )
