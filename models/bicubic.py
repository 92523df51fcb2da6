"""Bicubic enlargement of the first frame: the baseline, which does not undo the blur."""

from jax import Array

import mrftext as mrf

JOB = "superres"
MARGIN = 32


def energy(frames: Array, camera: mrf.Camera) -> mrf.Energy:
    x = mrf.Real("x", camera.grid(frames))
    return mrf.example_fidelity(x, mrf.bicubic(frames, camera), beta=0.5 / camera.noise**2)
