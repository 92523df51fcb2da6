"""Howe's binariser: ink lies in valleys of brightness, and neighbours agree unless an edge parts them.

    E(s) = -sum L s - (c / 2) sum s s',   the second sum over the pairs that no edge cuts

`L` is the Laplacian of the page on 0-255, after its background is flattened. `docs/howe2013.md` has the settings.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import mrftext as mrf

JOB = "binarize"
MARGIN = 32
LADDER = 20 * 2.0 ** np.arange(7)


@mrf.clique(mrf.NEIGHBOURS_4)
def uncut(s: Array, flat: Array, edges: Array, *, c: float) -> Array:
    """An edge pixel is cut from its brighter neighbours, and so goes with the ink."""
    cut = jnp.where(flat[0] < flat[1], edges[0], edges[1])
    return -jnp.where(cut, 0, c / 2) * s[0] * s[1]


def prepare(
    page: np.ndarray,
    *,
    c: float = 0.0,
    window: int = 0,
    sigma: float = 0.5,
    high: float = 1.3,
    low: float = 0.25,
    shade: float = 4.0,
) -> dict[str, Any]:
    """Flatten the page, find its edges and its field, and tune `c` by stability where the text is densest."""
    flat, window = mrf.documents.even_paper(page, window)
    edges, strength = mrf.documents.text_edges(flat, sigma=sigma, high=high, low=low)
    field = 255 * mrf.documents.valley_depth(flat) + shade * np.clip(6 * (1 - flat) - strength, -strength, strength)
    grids = {"flat": flat, "edges": edges, "field": np.where(mrf.documents.bright_outliers(flat), -500, field)}
    if not c:
        part, ladder = mrf.documents.busiest(edges, 256), min(strength / 1.6, 1) * LADDER
        c = ladder[0] * 2 ** mrf.documents.most_stable(climb(ladder, {name: g[part] for name, g in grids.items()}))
    return {**grids, "c": c, "window": window, "strength": strength}


@jax.jit
def climb(ladder: Array, grids: dict[str, Array]) -> Array:
    def solve(c: Array) -> Array:
        return mrf.compile(energy(grids["flat"], c=c, **grids)).map(method="relaxation", max_iterations=300)["s"]

    return jax.lax.map(solve, ladder)


def energy(page: Array, *, flat: Array, edges: Array, field: Array, c: Any) -> mrf.Energy:
    s = mrf.Spin("s", page.shape)
    return mrf.ising_field(s, field) + uncut(s, flat, edges, c=c)


def sampling(*, strength: float, temperature: float = 55.0) -> dict[str, Any]:
    """The energy has no natural scale. This temperature, for edges of strength 1, was fitted on DIBCO 2009-2014."""
    return {"temperature": temperature * strength, "num_samples": 200, "num_warmup": 50, "num_chains": 1}
