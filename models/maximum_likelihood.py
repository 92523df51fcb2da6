"""The frames alone, with no prior. Only stopping early holds the noise down."""

from jax import Array

import mrftext as mrf

JOB = "superres"
start = mrf.bicubic


def energy(frames: Array, camera: mrf.Camera) -> mrf.Energy:
    return mrf.observed(mrf.Real("x", camera.grid(frames)), frames, camera)


def options(*, steps: int = 10) -> dict[str, int | str]:
    """L-BFGS, because the preconditioner of "cg" would bring the noise in from the first step."""
    return {"max_iterations": steps, "method": "lbfgs"}
