"""The two levels of a page, as a mixture of two Gaussians."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


@jax.jit
def two_modes(image: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """The lower and the higher mean of two Gaussians of one width, fitted by expectation-maximisation."""
    values = jnp.ravel(image)

    def improve(_: jax.Array, high_share: jax.Array) -> jax.Array:
        low, high = means(high_share)
        variance = jnp.mean(high_share * (values - high) ** 2 + (1 - high_share) * (values - low) ** 2) + 1e-8
        odds = jax.scipy.special.logit(jnp.clip(high_share.mean(), 1e-4, 1 - 1e-4))
        return jax.nn.sigmoid(odds + (high - low) * (values - (low + high) / 2) / variance)

    def means(high_share: jax.Array) -> tuple[jax.Array, jax.Array]:
        low, high = (jnp.average(values, weights=share + 1e-12) for share in (1 - high_share, high_share))
        return low, high

    return means(jax.lax.fori_loop(0, 30, improve, (values > values.mean()).astype(values.dtype)))
