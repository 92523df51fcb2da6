"""The bimodal prior, after Donaldson and Myers: every pixel is near the ink or the paper, on top of Huber's prior.

    E(x) = E_huber(x) + bimodality sum (x - ink)^2 (x - paper)^2

It is not convex, so it starts from the Huber solution, where the two levels are fitted.
"""

import importlib
from typing import Any

from jax import Array

import mrftext as mrf

huber = importlib.import_module("mrftext.models.huber")

JOB = "superres"


@mrf.clique(mrf.SITE)
def bimodal(x: Array, *, low: float, high: float) -> Array:
    return (x - low) ** 2 * (x - high) ** 2


def prepare(frames: Array, camera: mrf.Camera, *, weight: float = 25.0, threshold: float = 0.02) -> dict[str, Any]:
    posterior = mrf.compile(huber.energy(frames, camera, weight=weight, threshold=threshold))
    first = posterior.map({"x": mrf.bicubic(frames, camera)}, max_iterations=200)["x"]
    low, high = mrf.two_modes(first)
    return {"first": first, "low": low, "high": high}


def energy(
    frames: Array,
    camera: mrf.Camera,
    *,
    low: float,
    high: float,
    weight: float,
    threshold: float,
    bimodality: float = 15.0,
) -> mrf.Energy:
    levels = bimodal(mrf.Real("x", camera.grid(frames)), low=low, high=high)
    return huber.energy(frames, camera, weight=weight, threshold=threshold) + bimodality * levels


def start(*, first: Array) -> Array:
    return first
