"""The two levels of a page, as a mixture of two Gaussians."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from .missing import holds_mask, split_missing
from .reals import as_real

_LEAST_VARIANCE = 1e-8  # Keeps the odds finite on a page with no noise.
_LEAST_SHARE = 1e-12  # Gives a mean to a mode that no pixel belongs to, as on flat paper.
_ROUNDING = 1e-4  # Values that differ by less than this share of their size are taken to be one level.


def two_modes(image: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """The lower and the higher mean of two Gaussians of one width, fitted by expectation-maximisation.

    uint8 and uint16 are scaled so that white is 1. Masked entries are left out.
    """
    if holds_mask(image):
        values, known = split_missing(image)
        if known is not None and not known.any():
            raise ValueError("two_modes needs a pixel that is not masked")
        image = values if known is None else values[known]
    return _two_modes(as_real(image))


@jax.jit
def _two_modes(image: ArrayLike) -> tuple[jax.Array, jax.Array]:
    values = jnp.ravel(image)
    flat = values.var() <= _LEAST_VARIANCE + (_ROUNDING * values.mean()) ** 2

    def improve(_: jax.Array, high_share: jax.Array) -> jax.Array:
        low, high = means(high_share)
        squared_distances = high_share * (values - high) ** 2 + (1 - high_share) * (values - low) ** 2
        variance = squared_distances.mean() + _LEAST_VARIANCE
        odds = jax.scipy.special.logit(jnp.clip(high_share.mean(), 1e-4, 1 - 1e-4))
        share = jax.nn.sigmoid(odds + (high - low) * (values - (low + high) / 2) / variance)
        # On flat paper rounding alone parts the modes, and each step would multiply its derivative.
        return jnp.where(flat, jax.lax.stop_gradient(share), share)

    def means(high_share: jax.Array) -> tuple[jax.Array, jax.Array]:
        # A floor and not a sum, which XLA would fold into the 1 and lose.
        weights = (jnp.maximum(share, _LEAST_SHARE) for share in (1 - high_share, high_share))
        low, high = (jnp.average(values, weights=weight) for weight in weights)
        return low, high

    return means(jax.lax.fori_loop(0, 30, improve, (values > values.mean()).astype(values.dtype)))
