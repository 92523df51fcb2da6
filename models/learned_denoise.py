"""An Ising denoiser: the likelihood of flipped pixels, and a field and couplings from a small network.

    E(s) = -sum (eta y + h) s - sum J s s',   J >= 0,   eta = log((1 - rate) / rate) / 2

`y` is the page, and the rate of flips is measured on it. On a page without flips, and in halftones, the field is
`CERTAIN y` instead. `docs/learned.md` has the data and the limits.
"""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import mrftext as mrf

JOB = "denoise"
MARGIN = 32
CERTAIN = 10.0
"""Four couplings add up to 2 at most, so they decide only pixels that are near the middle grey."""


def prepare(page: np.ndarray, *, weights: str = "", rate: float = -1.0, keep: bool | None = None) -> dict[str, Any]:
    """`keep` is off by default with other `weights`, which may have learned to remove more than flips."""
    network = mrf.load_weights(weights or Path(__file__).with_suffix(".npz"), needs="unet")
    dark, light = mrf.documents.two_levels(page)
    black = page < (dark + light) / 2
    keep = (rate == 0 or not weights) if keep is None else keep
    rate = rate if rate >= 0 else mrf.documents.flip_rate(black)
    kept = mrf.documents.halftones(black, rate) if keep and rate else np.full(page.shape, keep)
    negative = black.mean() > 0.6
    return {"network": network, "dark": dark, "light": light, "rate": rate, "negative": negative, "keep": kept}


@jax.jit
def terms(y: Array, rate: Any, negative: bool, network: Any) -> tuple[Array, Array]:
    rate, sign = jnp.clip(rate, 1e-4, 0.45), jnp.where(negative, -1, 1)
    eta = jnp.log((1 - rate) / rate) / 2
    out = mrf.unet(network["unet"], [sign * y + 0.5], [eta - 2, 10 * rate - 1])
    return eta * y + sign * 3 * out[0], 0.5 * jax.nn.sigmoid(out[1:])


def energy(
    page: Array, *, network: Any, dark: float, light: float, rate: float, negative: bool, keep: Array | None = None
) -> mrf.Energy:
    y = jnp.clip((dark + light - 2 * page) / (light - dark), -1, 1)
    s, (h, (right, down)) = mrf.Spin("s", page.shape), terms(y, rate, negative, network)
    h = h if keep is None else jnp.where(keep, CERTAIN * y, h)
    return mrf.ising_field(s, h) + mrf.edge_coupling(s, mrf.per_clique(right, down))


def loss(
    truth: Array, page: Array, *, network: Any, dark: float, light: float, rate: float, negative: bool
) -> mrf.Energy:
    """Nothing is kept here, so that the network learns from every pixel."""
    return energy(page, network=network, dark=dark, light=light, rate=rate, negative=negative)


def options() -> dict[str, Any]:
    """Plain paper makes up most of the energy, so the gap must be a small share of it."""
    return {"method": "relaxation", "tol": 1e-5}


def sampling(*, temperature: float = 1.0) -> dict[str, Any]:
    return {"temperature": temperature, "num_samples": 200, "num_warmup": 20, "num_chains": 1}
