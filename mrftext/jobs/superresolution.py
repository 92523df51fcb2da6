"""The super-resolution job."""

import dataclasses
from typing import Any

import numpy as np

from ..imaging.arrays import as_grey
from ..imaging.camera import Camera
from .loader import ModelSource, load
from .restore import Restoration, restore

MAX_PIXELS = 100_000_000
"""The largest result; a solve needs a few hundred bytes a pixel."""


def superres(
    data: Any,
    *,
    model: ModelSource = "park2005",
    uncertainty: bool = False,
    seed: int = 0,
    zoom: int = 2,
    psf: float = 1.0,
    noise: float = 0.02,
    shifts: Any = None,
    angles: Any = None,
    **settings: Any,
) -> Restoration:
    """Restore one sharp image, `zoom` times larger, from one or more frames.

    Args:
        data: one frame, or a sequence of frames of one size; grey or colour, integers or floats in [0, 1].
        model: a ready-made model's name, or the path of a model file.
        uncertainty: also find each pixel's posterior standard deviation.
        seed: for whatever is drawn at random.
        zoom, psf, noise, shifts, angles: the `Camera`. Several frames need `shifts`, one for each.
        settings: the model's settings. `examples` takes sharp images of similar text.
    """
    chosen = load(model, "superres")
    frames = as_frames(data, None if shifts is None else len(shifts))
    if shifts is None and len(frames) > 1:
        raise ValueError(f"{len(frames)} frames need their shifts: give one (dy, dx) for each, in output pixels.")
    camera = Camera(zoom, psf, noise, [(0, 0)] if shifts is None else shifts, angles)
    if len(camera.shifts) != len(frames):
        raise ValueError(f"There are {len(frames)} frames but {len(camera.shifts)} shifts: give one for each frame.")
    rows, columns = camera.grid(frames)
    if rows * columns > MAX_PIXELS:
        raise ValueError(
            f"The result would be {columns} × {rows} pixels, over the limit of {MAX_PIXELS:,}. Crop the frames or "
            "lower the zoom."
        )
    for n in np.flatnonzero((np.abs(camera.shifts) >= (rows, columns)).any(axis=1)):
        raise ValueError(f"The shift of frame {n + 1} puts it wholly outside the result of {columns} × {rows} pixels.")
    if settings.get("examples") is not None:
        settings["examples"] = _images(settings["examples"])
    result = restore(chosen, (frames, camera), "x", settings, uncertainty=uncertainty, seed=seed)
    used: dict[str, Any] = {"zoom": camera.zoom, "psf": float(psf), "noise": float(noise)}
    used["shifts"] = np.asarray([(0, 0)] if shifts is None else shifts, float).tolist()
    used["angles"] = None if angles is None else np.asarray(angles, float).tolist()
    return dataclasses.replace(result, image=np.clip(result.image, 0, 1), settings=used | result.settings)


def as_frames(data: Any, count: int | None = None) -> np.ndarray:
    """`(frames, rows, columns)` grey values. `count`, if known, tells narrow frames from colour channels."""
    frames = _images(data, count)
    if not frames:
        raise ValueError("There are no frames.")
    for n, frame in enumerate(frames):
        if frame.shape != frames[0].shape:
            raise ValueError(
                f"Frame {n + 1} has shape {frame.shape} but the first has {frames[0].shape}. Crop them to one size."
            )
    return np.stack(frames)


def _images(data: Any, count: int | None = None) -> list[np.ndarray]:
    """One image or several, as a list of grey ones."""
    if isinstance(data, list | tuple):
        single = len(data) > 0 and np.ndim(data[0]) < 2
    else:
        shape = np.shape(data)
        single = len(shape) < 3 or (len(shape) == 3 and shape[-1] <= 4 and shape[0] != count)
    return [as_grey(image) for image in ([data] if single else data)]
