"""Sampled texture, after Pickup, Roberts and Zisserman: each pixel leans to its nearest sharp example.

E(x) = sum_k |y_k - W_k x|^2 / (2 noise^2) + beta |x - L(x)|^2
"""

from collections.abc import Sequence
from typing import Any

from jax import Array

import mrftext as mrf

JOB = "superres"
MARGIN = 32
start = mrf.bicubic


def prepare(frames: Array, camera: mrf.Camera, *, examples: Sequence[Array] = ()) -> dict[str, Any]:
    sharp = [mrf.flatten(e) for e in examples] or [mrf.render_text(camera.zoom * mrf.text_size(frames[0]))]
    ink, paper = mrf.match_levels(frames, camera, sharp)
    return {"index": mrf.patch_index(sharp, centre=False, limit=2**18), "ink": ink, "paper": paper}


def texture(x: Array, ink: Array, paper: Array, *, index: mrf.PatchIndex, probes: int) -> Array:
    return ink + (paper - ink) * mrf.nearest_patch((x - ink) / (paper - ink), index, probes=probes or None)


def energy(
    frames: Array,
    camera: mrf.Camera,
    *,
    index: mrf.PatchIndex,
    ink: Array,
    paper: Array,
    beta: float = 20.0,
    probes: int = 16,
) -> mrf.Energy:
    x = mrf.Real("x", camera.grid(frames))
    nearest = mrf.derived(texture, x, ink, paper, index=index, probes=probes, static="probes")
    return mrf.observed(x, frames, camera) + mrf.example_fidelity(x, nearest, beta=beta)


def options(*, refreshes: int = 5) -> dict[str, float]:
    return {"refreshes": refreshes, "tol": 1e-5}
