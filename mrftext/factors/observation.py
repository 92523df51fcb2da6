"""The observation term: how far the data lie from what the image predicts."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..energy.algebra import Energy
from ..energy.calls import as_float
from ..energy.declare import least_squares
from ..energy.errors import DeclarationError
from ..energy.terms import Term
from ..imaging.camera import Camera
from ..imaging.missing import holds_mask, split_missing
from ..imaging.reals import as_real

GREY_LEVEL_NOISE = 0.5
"""Noise this large cannot be meant for frames on [0, 1]."""


def observed(
    x: Any,
    data: Any = None,
    function: Camera | Callable[..., jax.Array] | None = None,
    *,
    noise: Any = None,
    static: Sequence[str] = (),
    **parameters: Any,
) -> Energy:
    """The energy `|data - function(x)|^2 / (2 noise^2)`; with a camera, `observed(x, frames, camera)`.

    Args:
        x: the field.
        data: for a camera, `(frames, rows, columns)` or one frame; otherwise shaped like the function's result.
            Masked entries of a `numpy.ma` array are missing. uint8 and uint16 frames are scaled so that white is 1;
            other data keep their values.
        function: a `Camera`, or any JAX function `function(x, **parameters)`, such as a mask or a blur.
        noise: the standard deviation: one number, or one per datum. A camera brings its own.
        static: names of parameters that stay Python values.
        parameters: handed to `function` by keyword.
    """
    data = parameters.pop("frames", None) if data is None else data
    model = parameters.pop("camera", None) if function is None else function
    data, known = _as_floats(data, model if isinstance(model, Camera) else None)
    static = (static,) if isinstance(static, str) else static
    if isinstance(model, Camera):
        if noise is not None or parameters:
            raise DeclarationError("observed: a Camera takes no further keywords. Set them on the Camera.")
        frames = _checked_frames(x, data, model)
        return _frames(x, frames, camera=model, known=None if known is None else known.reshape(frames.shape))
    if not callable(model) or noise is None:
        raise DeclarationError("observed takes (x, frames, camera), or (x, data, function, noise=...).")
    noise = as_float(noise, "observed: noise", finite=False)
    if not isinstance(noise, jax.core.Tracer) and not (noise > 0).all():
        raise DeclarationError("observed: noise must be above 0. For exact data, give a small value.")
    fixed = tuple((name, parameters.pop(name)) for name in static if name in parameters)
    return _function(x, data, model=model, noise=noise, known=known, fixed=fixed, parameters=parameters)


def likelihood_constant(term: Term, temperature: jax.Array) -> jax.Array | float:
    """What makes `-term / temperature` a log density of the data, if `observed` made the term; otherwise 0.

    Each datum adds `log(precision / (2 pi)) / 2`, with `precision = scale / (temperature noise^2)`.
    """
    parameters = term.call.parameters
    if term.call.original is _through_camera:
        camera, x = parameters["camera"], term.call.grids[0]
        noise, counted = camera.noise, camera(jnp.ones(x.shape)) > 0
    elif term.call.original is _through_function:
        noise = jnp.broadcast_to(parameters["noise"], term.call.grids[1].shape)
        counted = jnp.isfinite(noise)
    else:
        return 0.0
    if parameters["known"] is not None:
        counted &= parameters["known"]
    counted &= term.scale > 0
    weight = jnp.where(counted, term.scale / temperature, 1)
    each = jnp.log(weight / (2 * jnp.pi)) / 2 - jnp.log(jnp.where(counted, noise, 1))
    return jnp.sum(each, where=counted)


def _as_floats(data: Any, camera: Camera | None) -> tuple[Any, np.ndarray | None]:
    """The data, and where they are known; `None` if none are masked. A camera's frames get a white of 1."""
    data, known = split_missing(data) if holds_mask(data) else (data, None)
    if camera is not None:
        types = [getattr(part, "dtype", None) for part in (data if isinstance(data, list | tuple) else [data])]
        in_levels = [dtype for dtype in types if dtype in (np.uint8, np.uint16)]
        if in_levels and not isinstance(camera.noise, jax.core.Tracer) and camera.noise >= GREY_LEVEL_NOISE:
            raise DeclarationError(
                f"observed: {in_levels[0]} frames are scaled so that white is 1, but the camera's noise, "
                f"{camera.noise:g}, is in grey levels. Pass frames.astype(float) to work in those."
            )
        data = as_real(data)
    return as_float(data, "observed: the data"), known


def _checked_frames(x: Any, data: Any, camera: Camera) -> Any:
    frames = data[None] if data.ndim == 2 else data
    if frames.ndim != 3 or len(frames) != len(camera.shifts):
        raise DeclarationError(
            f"observed: the camera has {len(camera.shifts)} shifts, so the frames must have shape "
            f"({len(camera.shifts)}, rows, columns); got {data.shape}. Give one shift for each frame."
        )
    if x.shape != camera.grid(frames):
        raise DeclarationError(
            f"observed: frames of shape {frames.shape[1:]} at zoom {camera.zoom} need a field of shape "
            f"{camera.grid(frames)}; got {x.shape}. Use camera.grid(frames) as its shape."
        )
    return frames


def _through_camera(x: jax.Array, frames: jax.Array, *, camera: Camera, known: jax.Array | None) -> jax.Array:
    residual = camera.residual(x, frames)
    return residual if known is None else residual * camera.project(x).from_frames(known.astype(frames.dtype))


def _through_function(
    x: jax.Array,
    data: jax.Array,
    *,
    model: Callable[..., jax.Array],
    noise: Any,
    known: jax.Array | None,
    fixed: Any,
    parameters: Any,
) -> jax.Array:
    predicted = model(x, **dict(fixed), **parameters)
    if predicted.shape != data.shape:
        raise ValueError(f"the function returned shape {predicted.shape}, but the data have shape {data.shape}.")
    misfit = predicted - data if known is None else jnp.where(known, predicted - data, 0)
    return misfit / jnp.broadcast_to(noise, data.shape)


_through_camera.__name__ = _through_function.__name__ = "observed"  # as errors and explain() call them
_frames = least_squares(_through_camera)
_function = least_squares(_through_function, static=("fixed",))
