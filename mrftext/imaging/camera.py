"""The camera: how frames arise from the high-resolution image."""

import math
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..energy.calls import as_float
from .missing import holds_mask, split_missing
from .projection import Crop, Projection, project
from .reals import as_real

PSF_WIDTHS = 4
"""The default radius of the PSF, in standard deviations."""


@jax.tree_util.register_pytree_node_class
class Camera:
    """Shift, rotate, blur and subsample: frame `k` is `W_k x` plus Gaussian noise.

    Pixel `(i, j)` of frame `k` is centred at `zoom * (i, j) + (zoom - 1) / 2 + shifts[k]`, then rotated
    about the image's centre by `angles[k]`. It averages `x` with Gaussian weights, normalised over the
    pixels inside the grid. Frame pixels that see nothing of the grid are masked. Lengths are in pixels of `x`.

    Args:
        zoom: how many pixels of `x` span one frame pixel; a whole number. Static.
        psf: the standard deviation of the blur. The papers' gamma is `sqrt(2) * psf`.
        noise: the standard deviation of the noise.
        shifts: `(rows, columns)` for each frame.
        angles: radians for each frame, counter-clockwise as displayed.
        radius: how many pixels the blur reaches on each side of the nearest one. Static. By default
            `ceil(4 * psf)`; it must be given if `psf` is traced.

    Example:
        >>> import mrftext as mrf, numpy as np
        >>> camera = mrf.Camera(zoom=2, psf=1.0, noise=0.02, shifts=[(0, 0), (0.6, -0.3)])
        >>> camera(np.ones((8, 12))).shape
        (2, 4, 6)
    """

    zoom: int
    radius: int
    psf: Any
    noise: Any
    shifts: Any
    angles: Any
    crop: Crop | None

    def __init__(
        self, zoom: int, psf: Any, noise: Any, shifts: Any, angles: Any = None, radius: int | None = None
    ) -> None:
        psf, noise = _positive(psf, "psf"), _positive(noise, "noise")
        shifts = as_float(shifts, "Camera: shifts")
        if shifts.ndim != 2 or shifts.shape[1] != 2 or not len(shifts):
            raise ValueError(f"Camera: shifts must hold one (dy, dx) for each frame; got shape {shifts.shape}.")
        if angles is not None:
            angles = as_float(angles, "Camera: angles")
            if angles.shape != (len(shifts),):
                raise ValueError(f"Camera: give one angle for each of the {len(shifts)} shifts; got {angles.shape}.")
        if radius is None:
            if isinstance(psf, jax.core.Tracer):
                raise ValueError("Camera: psf is traced, so give radius= too, about 4 times the largest psf.")
            radius = math.ceil(PSF_WIDTHS * float(psf) - 1e-4)
        self.__dict__.update(zoom=_whole(zoom, "zoom", 1), radius=_whole(radius, "radius", 0))
        self.__dict__.update(psf=psf, noise=noise, shifts=shifts, angles=angles, crop=None)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A Camera is immutable: make a new one.")

    def __repr__(self) -> str:
        shown = (f"{name}={value}" for name, value in self.__dict__.items() if name != "crop" or value)
        return f"Camera({', '.join(shown)})"

    def replace(self, **changes: Any) -> Camera:
        """This camera with some arguments changed. Unlike a new one, it still masks the padding of a tile.

        The radius follows a new `psf`, unless it is given too.
        """
        names = ("zoom", "psf", "noise", "shifts", "angles", *(() if "psf" in changes else ("radius",)))
        camera = Camera(**{name: getattr(self, name) for name in names} | changes)
        return camera.cropped(camera.shifts, self.crop)

    def cropped(self, shifts: Any, crop: Crop | None) -> Camera:
        """The same optics for a tile, which has shifts of its own and may be padded."""
        shifts = as_float(shifts, "Camera: shifts")
        return self.tree_unflatten((self.zoom, self.radius), (self.psf, self.noise, shifts, self.angles, crop))

    def grid(self, frames: Any) -> tuple[int, int]:
        """The shape of the image behind `frames`."""
        rows, columns = np.shape(frames)[-2:]
        return self.zoom * rows, self.zoom * columns

    def __call__(self, x: Any) -> jax.Array:
        """The noiseless frames `W x`, `(frames, rows / zoom, columns / zoom)`. Masked pixels are 0.

        Here and in the other methods, uint8 and uint16 are scaled so that white is 1; other numbers are not.
        """
        return self._frames(as_real(x))

    @jax.jit
    def _frames(self, x: Any) -> jax.Array:
        projection = self.project(x)
        return projection.to_frames(projection.gain * projection.sums)

    def residual(self, x: Any, frames: Any) -> jax.Array:
        """`(W x - frames) / noise` on the pixels that are not masked, in some order and among zeros.

        The masked entries of `numpy.ma` frames are missing data, and count as masked pixels.
        """
        projection = self.project(x)
        if holds_mask(frames):
            frames, known = split_missing(frames)
            if known is not None:
                projection = projection._replace(gain=projection.gain * projection.from_frames(jnp.asarray(known)))
        data = jnp.where(projection.gain > 0, projection.from_frames(jnp.asarray(as_real(frames))), 0)
        return projection.gain * (1 / self.noise) * projection.sums - data * (1 / self.noise)

    def project(self, x: Any) -> Projection:
        """`W x` in the layout in which it is quickest to compute."""
        x = jnp.asarray(as_real(x), self.shifts.dtype)
        if x.ndim != 2:
            raise ValueError(
                f"Camera: the image must be grey, (rows, columns); got shape {x.shape}. Convert colour with "
                "mrf.as_grey, and use jax.vmap over a batch."
            )
        if x.shape[0] % self.zoom or x.shape[1] % self.zoom:
            raise ValueError(
                f"Camera: the image must have rows and columns that are multiples of the zoom, {self.zoom}; "
                f"got shape {x.shape}. Crop it."
            )
        with jax.default_matmul_precision("highest"):
            return project(x, self.zoom, self.psf, self.radius, self.shifts, self.angles, self.crop)

    def tree_flatten(self) -> tuple[tuple[Any, ...], tuple[int, int]]:
        return (self.psf, self.noise, self.shifts, self.angles, self.crop), (self.zoom, self.radius)

    @classmethod
    def tree_unflatten(cls, static: tuple[int, int], leaves: tuple[Any, ...]) -> Camera:
        camera = object.__new__(cls)
        names = ("zoom", "radius", "psf", "noise", "shifts", "angles", "crop")
        camera.__dict__.update(zip(names, (*static, *leaves), strict=True))
        return camera


def _positive(value: Any, name: str) -> Any:
    number = as_float(value, f"Camera: {name}")
    if number.shape or not (isinstance(number, jax.core.Tracer) or float(number) > 0):
        raise ValueError(f"Camera: {name} must be one number above 0; got {value}.")
    return number


def _whole(value: Any, name: str, least: int) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, jax.core.Tracer) or not hasattr(value, "__index__") or value < least:
        raise ValueError(f"Camera: {name} must be a plain whole number, {least} or more; got {value!r}.")
    return operator.index(value)
