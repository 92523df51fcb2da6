"""An Ising model of the ink, whose field and couplings a small network reads off the page.

    E(s) = -sum h s - sum J s s',   J >= 0

A first network sees the whole page in coarse cells, and says how much of each is ink and what lies off the sheet. The
second reads that, and the page's colours. The couplings attract, so the result is the global minimum.
`docs/learned.md` has the data and the limits.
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
BIAS = 0.15
LEAN = 0.15
"""Added to the field of a network that reads colour, since a stray mark costs less than a lost word."""
USUAL_CONTRAST = 0.4
"""The network reads a page's contrast against this."""
CERTAIN = 20.0
"""The field that keeps a 1-bit page as it is."""


def prepare(
    page: np.ndarray, *, colour: np.ndarray | None = None, weights: str = "", negative: bool | None = None
) -> dict[str, Any]:
    network = mrf.load_weights(weights or Path(__file__).with_suffix(".npz"), needs="unet")
    if "layout" not in network:  # weights that read only grey
        return {"network": network, **mrf.documents.relief(page, negative)._asdict()}
    layers, contrast, negative = mrf.documents.survey(page, colour, negative)
    view = mrf.documents.overview(layers)
    shares = view.read(lambda planes: layout(planes, network["layout"]))
    depth = np.dstack([layers, *view.enlarge(shares)])
    return {"network": network, "depth": depth, "contrast": contrast, "negative": negative}


@jax.jit
def layout(overview: Array, weights: Any) -> Array:
    """For each cell, the share of it that is ink, and the share that is off the sheet."""
    mean, red, blue, darkest, lightest, on_page = overview / mrf.documents.WHITE
    hues = [4 * (hue - mrf.documents.NEUTRAL / mrf.documents.WHITE) for hue in (red, blue)]
    planes = [3 * mean - 2, *hues, 3 * (mean - darkest), 5 * (lightest - mean), on_page]
    return jax.nn.sigmoid(2 * mrf.unet(weights, [on_page * plane for plane in planes], []).astype(float) - 2)


def planes(page: Array, depth: Array, contrast: float, negative: bool) -> list[Array]:
    """What the second network reads."""
    if depth.ndim == 2:
        grey, more = jnp.where(negative, 1 - page, page), []
    else:
        grey, red, blue, paper, ink, off_sheet = jnp.moveaxis(depth, -1, 0) / mrf.documents.WHITE
        hues = [6 * (hue - mrf.documents.NEUTRAL / mrf.documents.WHITE) for hue in (red, blue)]
        depth, more = mrf.documents.below(paper, grey), [*hues, 2 * paper - 1.5, ink, off_sheet]
    lightest, darkest = -mrf.local_maximum(-depth, 4), mrf.local_maximum(depth, 4)
    swing = darkest - lightest + 0.04
    local = [3 * (depth - (lightest + darkest) / 2) / swing, jnp.log(swing / contrast) + 1]
    return [2 * jnp.clip(depth / contrast, -1, 2) - 0.3, 2 * grey - 1.3, *local, *more]


def conditions(contrast: float) -> list[Array]:
    """What the second network is told of the whole page."""
    return [jnp.log(contrast / USUAL_CONTRAST)]


def as_terms(outputs: Array) -> tuple[Array, Array]:
    """The field and the couplings."""
    return 2 * outputs[0] - 1, 0.5 * jax.nn.sigmoid(outputs[1:])


@jax.jit
def terms(page: Array, depth: Array, contrast: float, negative: bool, network: Any) -> tuple[Array, Array]:
    h, J = as_terms(mrf.unet(network["unet"], planes(page, depth, contrast, negative), conditions(contrast)))
    if depth.ndim == 2:
        return h, J
    return jnp.where(contrast == 1, CERTAIN * (1 - 2 * page), h + LEAN), J


def ising(h: Array, J: Array) -> mrf.Energy:
    """`J` holds the couplings to the right and downwards."""
    s = mrf.Spin("s", h.shape)
    return mrf.ising_field(s, h) + mrf.edge_coupling(s, mrf.per_clique(*J))


def energy(
    page: Array, *, network: Any, depth: Array, contrast: float, negative: bool, bias: float = BIAS
) -> mrf.Energy:
    """A higher `bias` gives more ink."""
    h, J = terms(page, depth, contrast, negative, network)
    return ising(h + bias, J)


def options() -> dict[str, Any]:
    """Plain paper makes up most of the energy, so the gap must be a small share of it."""
    return {"method": "relaxation", "tol": 1e-5}


def sampling(*, temperature: float = 1.3) -> dict[str, Any]:
    return {"temperature": temperature, "num_samples": 200, "num_warmup": 20, "num_chains": 1}
