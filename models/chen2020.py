"""Chen and others' denoiser: a bit plane evolves as an Ising model, then its outlines are smoothed.

    H(s) = -J sum s s' - sum (H + eta y) s,   by Metropolis at kT / J = 2.269

`y` is the observed plane. The paper has `eta = 0`, under which the text melts away. See `docs/chen2020.md`.
"""

from typing import Any

import numpy as np
from jax import Array

import mrftext as mrf

JOB = "denoise"
MARGIN = 16


def prepare(page: np.ndarray, *, plane: int = 8, eta: float = -1.0, steps: int = -1) -> dict[str, Any]:
    """Slice the plane. The noisier it is, the less it is trusted and the more it is smoothed."""
    ink = ~mrf.documents.bit_plane(page, plane)
    rate = mrf.documents.flip_rate(ink)
    return {
        "y": np.where(ink, np.float32(1), np.float32(-1)),
        "rate": rate,
        "eta": eta if eta >= 0 else np.interp(rate, [0.001, 0.00101, 0.04, 0.1, 0.3], [12, 3, 2.2, 1.8, 0.9]),
        "steps": steps if steps >= 0 else round(np.interp(rate, [0.004, 0.04, 0.1, 0.3], [0, 10, 15, 25])),
    }


def energy(page: Array, *, y: Array, eta: float, J: float = 1.0, H: float = 0.0) -> mrf.Energy:
    s = mrf.Spin("s", page.shape)
    return mrf.ising_coupling(s, J=J) + mrf.ising_field(s, H + eta * y)


def start(*, y: Array) -> Array:
    return y


def options(*, temperature: float = 2.269, sweeps: int = 60, average: int = 50) -> dict[str, Any] | None:
    """Each pixel takes its majority over the last `average` of the `sweeps`."""
    kept = min(average, sweeps)
    chain = {"method": "metropolis", "num_chains": 1, "num_warmup": sweeps - kept, "num_samples": kept}
    return {"temperature": temperature, **chain} if sweeps else None


def sampling(*, doubt: float = 1.3) -> dict[str, Any]:
    """The temperature at which the draws' spread matches the errors, fitted on book pages."""
    return {"temperature": doubt, "num_samples": 120, "num_warmup": 20, "num_chains": 1}


def finish(
    s: np.ndarray,
    *,
    steps: int,
    ratio: float = 1.0,
    dt: float = 0.25,
    sigma: float = 1.5,
    window: int = 5,
    sharpness: float = 20.0,
    tau: float = -0.15,
) -> np.ndarray:
    d = mrf.signed_distance(s > 0)
    smooth = mrf.smooth_distance(d, steps=steps, ratio=ratio, dt=dt, sigma=sigma, window=window, sharpness=sharpness)
    return np.where(smooth > tau, 1, -1)
