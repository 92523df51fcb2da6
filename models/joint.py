"""The two papers in one: a grey image seen through the camera, and an Ising ink mask that levels and gates it.

    E(x, s) = sum_k |y_k - W_k x|^2 / (2 noise^2) + beta sum (x - level(s))^2
              + alpha sum [s = s'] (x - x')^2 - J sum s s'

One run of block Gibbs gives the posterior mean of `x`, its standard deviation and the probability of ink.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

import mrftext as mrf

JOB = "superres"
MARGIN = 32


@mrf.clique(mrf.SITE)
def level(x: Array, s: Array, ink: Array, paper: Array, *, beta: float) -> Array:
    return beta * (x - jnp.where(s > 0, ink, paper)) ** 2


def prepare(frames: Array, camera: mrf.Camera) -> dict[str, Any]:
    ink, paper = mrf.match_levels(frames, camera, [mrf.render_text(camera.zoom * mrf.text_size(frames[0]))])
    return {"ink": ink, "paper": paper, "contrast": abs(paper - ink).mean()}


def energy(
    frames: Array,
    camera: mrf.Camera,
    *,
    ink: Array,
    paper: Array,
    contrast: float,
    beta: float = 4.0,
    alpha: float = 4.0,
    J: float = 0.9,
) -> mrf.Energy:
    x, s = mrf.Real("x", camera.grid(frames)), mrf.Spin("s", camera.grid(frames))
    tied = level(x, s, ink, paper, beta=beta) + mrf.edge_gated_smoothness(x, s, alpha=alpha)
    return mrf.observed(x, frames, camera) + tied / contrast**2 + mrf.ising_coupling(s, J=J)


def options(*, sweeps: int = 150) -> dict[str, int]:
    return {"num_samples": sweeps, "num_warmup": sweeps // 3, "num_chains": 1}
