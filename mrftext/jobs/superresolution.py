"""The super-resolution job."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from ..imaging.arrays import as_burst, as_grey
from ..imaging.camera import Camera
from ..imaging.tiles import LARGEST
from ..learning.camera import Calibration, estimate_camera
from .channels import text_channels
from .limits import MAX_PIXELS
from .loader import ModelSource, load
from .restore import Restoration, log, restore

SURVEYED_FRAMES = 3
"""The colours of the text are found on this many frames, since the first may be blank or of another page."""


def superres(
    data: Any,
    *,
    model: ModelSource = "auto",
    uncertainty: bool = False,
    seed: int = 0,
    tile: int | None = LARGEST,
    zoom: int = 2,
    psf: float | None = None,
    noise: float | None = None,
    shifts: Any = None,
    angles: Any = None,
    max_pixels: int = MAX_PIXELS,
    **settings: Any,
) -> Restoration:
    """Restore one sharp image, `zoom` times larger, from one or more frames.

    Args:
        data: one frame, or a sequence of frames of one size; grey or colour, integers or floats in [0, 1].
            Colour frames give a colour image, and `settings["channels"]` lists the mixtures of colours restored.
        model: a ready-made model's name, or the path of a model file. `"auto"` is `learned_superres`, or
            `park2005` if `examples` are given.
        uncertainty: also find each pixel's posterior standard deviation.
        seed: for whatever is drawn at random.
        tile: the longest side of a tile, in pixels of the result; `None` solves the page in one piece.
        zoom, psf, noise, shifts, angles: the `Camera`. What is not given is estimated, and the result then lies on
            the first frame's grid. Frames that do not fit are left out, and listed in `settings["dropped"]`.
        max_pixels: a larger result is refused.
        settings: the model's settings. `examples` takes sharp images of similar text.
    """
    settings = {name: value for name, value in settings.items() if name != "examples" or value is not None}
    images = as_frames(data, shifts)
    frames = np.stack([as_grey(image) for image in images])
    chosen = load(automatic("examples" in settings) if model == "auto" else model, "superres")
    chosen.check(settings)
    _check_size(Camera(zoom, 1, 1, [(0, 0)] if shifts is None else shifts), frames, max_pixels)
    if "examples" in settings:
        settings["examples"] = [as_grey(example) for example in _listed(settings["examples"])]

    def restore_grey(grey: np.ndarray, shifts: Any, angles: Any) -> tuple[Calibration, Restoration]:
        log.info("Estimating the camera")
        found = estimate_camera(grey, zoom, psf=psf, noise=noise, shifts=shifts, angles=angles)
        inputs = found.frames, found.camera
        return found, restore(chosen, inputs, "x", settings, uncertainty=uncertainty, seed=seed, tile=tile)

    if any(image.ndim == 3 for image in images):
        colour = np.stack([np.broadcast_to(np.atleast_3d(image), (*frames[0].shape, 3)) for image in images])
        (camera, _, kept), result = _restore_colour(restore_grey, colour, shifts, angles, tile)
    else:
        (camera, _, kept), result = restore_grey(frames, shifts, angles)
    used: dict[str, Any] = {"zoom": camera.zoom, "dropped": sorted(set(range(len(frames))) - set(kept))}
    for name in ("psf", "noise", "shifts", "angles"):
        value = getattr(camera, name)
        used[name] = None if value is None else np.asarray(value, float).round(6).tolist()
    return dataclasses.replace(result, image=np.clip(result.image, 0, 1), settings=used | result.settings)


def _restore_colour(
    restore_grey: Callable[[np.ndarray, Any, Any], tuple[Calibration, Restoration]],
    colour: np.ndarray,
    shifts: Any,
    angles: Any,
    tile: int | None,
) -> tuple[Calibration, Restoration]:
    """Restore each channel that carries text. The first places the frames; each has its own blur and noise."""
    from .colour import Restored, colourise  # It imports the compiler, which a grey page may never need.

    channels = text_channels(colour[:SURVEYED_FRAMES])
    first, *others = channels
    found, result = restore_grey(first.of(colour), shifts, angles)
    colour = colour[found.used]
    colour += (found.frames - first.of(colour))[..., None] * first.axis  # The brightness was matched.
    results = [result]
    results += [restore_grey(other.of(colour), found.camera.shifts, found.camera.angles)[1] for other in others]
    restored = [
        Restored(channel, part.image, part.uncertainty) for channel, part in zip(channels, results, strict=True)
    ]
    image, uncertainty = colourise(restored, colour, found.camera, tile)
    return found, dataclasses.replace(
        result,
        image=image,
        uncertainty=uncertainty,
        converged=all(part.converged for part in results),
        doubt=max((part.doubt for part in results if part.doubt is not None), default=None),
        settings=result.settings | {"channels": [each.weights.astype(float).round(3).tolist() for each in channels]},
    )


def automatic(examples: bool) -> str:
    """The model that `"auto"` stands for."""
    return "park2005" if examples else "learned_superres"


def _check_size(camera: Camera, frames: np.ndarray, max_pixels: int) -> None:
    rows, columns = camera.grid(frames)
    if rows * columns > max_pixels:
        raise ValueError(
            f"The result would be {columns} × {rows} pixels, over the limit of {max_pixels:,}. Lower the zoom, or "
            "raise --max-pixels (in Python, max_pixels)."
        )
    for n in np.flatnonzero((np.abs(camera.shifts) >= (rows, columns)).any(axis=1)):
        raise ValueError(f"The shift of frame {n + 1} puts it wholly outside the result of {columns} × {rows} pixels.")


def as_frames(data: Any, shifts: Any) -> list[np.ndarray]:
    """One frame or several, as a list of images of one size that keep any colour."""
    frames = as_burst(_listed(data, None if shifts is None else len(shifts)), colour=True)
    if not frames:
        raise ValueError("There are no frames.")
    for n, frame in enumerate(frames):
        if frame.shape[:2] != frames[0].shape[:2]:
            raise ValueError(
                f"Frame {n + 1} has shape {frame.shape} but the first has {frames[0].shape}. Crop them to one size."
            )
    return frames


def _listed(data: Any, count: int | None = None) -> list[Any]:
    """One image or several, as a list. `count`, if known, tells narrow frames from colour channels."""
    if isinstance(data, list | tuple):
        single = len(data) > 0 and np.ndim(data[0]) < 2
    else:
        shape = np.shape(data)
        single = len(shape) < 3 or (len(shape) == 3 and shape[-1] <= 4 and shape[0] != count)
    return [data] if single else list(data)
