"""An Ising model of the ink, whose field and couplings a small network reads off the page.

    E(s) = -sum h s - sum J s s',   J >= 0

The couplings attract, so the result is the global minimum. `docs/learned.md` has the data and the limits.
"""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import mrftext as mrf

JOB = "binarize"
MARGIN = 48


def prepare(page: np.ndarray, *, weights: str = "", negative: bool | None = None) -> dict[str, Any]:
    network = mrf.load_weights(weights or Path(__file__).with_suffix(".npz"), needs="unet")
    return {"network": network, **mrf.documents.relief(page, negative)._asdict()}


@jax.jit
def terms(page: Array, depth: Array, contrast: float, negative: bool, network: Any) -> tuple[Array, Array]:
    lightest, darkest = -mrf.local_maximum(-depth, 4), mrf.local_maximum(depth, 4)
    swing = darkest - lightest + 0.04
    local = [3 * (depth - (lightest + darkest) / 2) / swing, jnp.log(swing / contrast) + 1]
    grids = [2 * jnp.clip(depth / contrast, -1, 2) - 0.3, 2 * jnp.where(negative, 1 - page, page) - 1.3, *local]
    out = mrf.unet(network["unet"], grids, [jnp.log(contrast / 0.4)])
    return 2 * out[0] - 1, 0.5 * jax.nn.sigmoid(out[1:])


def energy(
    page: Array, *, network: Any, depth: Array, contrast: float, negative: bool, bias: float = 0.15
) -> mrf.Energy:
    """A higher `bias` gives more ink."""
    s, (h, (right, down)) = mrf.Spin("s", page.shape), terms(page, depth, contrast, negative, network)
    return mrf.ising_field(s, h + bias) + mrf.edge_coupling(s, mrf.per_clique(right, down))


def options() -> dict[str, Any]:
    """Plain paper makes up most of the energy, so the gap must be a small share of it."""
    return {"method": "relaxation", "tol": 1e-5}


def sampling(*, temperature: float = 1.3) -> dict[str, Any]:
    return {"temperature": temperature, "num_samples": 200, "num_warmup": 20, "num_chains": 1}
