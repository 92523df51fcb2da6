"""Estimating whatever is not known of a camera, from its frames."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ..imaging.arrays import as_stack
from ..imaging.camera import Camera
from ..imaging.levels import find_strokes, ink_depth
from ..imaging.text import text_size
from .compression import jpeg_error
from .evidence import Fit, Patches, maximise_evidence
from .registration import Pose, Reference, turn

SMALLEST = 12
"""The least side of a frame from which anything is estimated."""
FRAMES, SAMPLES = 5, 480
"""The evidence uses this many frames, and this many pixels of them in a patch."""
REFERENCES = 4
"""How many frames are tried in turn as the one that the others are aligned to."""
PATCHES, ROTATED_PATCHES = 48, 6
REACH = 3.5
"""An estimated blur is followed for this many of its widths, which hold all but 0.1% of it."""
LEAST_NOISE = 0.004
"""The camera is never exact, so data are not trusted further than about one grey level."""
MISFIT_MARGIN = 1.3
"""The noise is at least this many times what the rigid motion leaves unexplained."""
LEAST_PSF = 0.25
"""In frame pixels. A pixel's own area blurs that much."""
TEXT_SIZES = 8, 64
"""The font sizes, in pixels of the result, for which the evidence has a prior."""
LONE_MISFIT = 0.05
"""One frame fits any blur exactly, so the error of a Gaussian one is assumed: this share of the text's spread."""
TEXT_SOFTNESS = 0.2
"""In frame pixels. From one frame, the evidence finds about this much blur on top of the true one, in quadrature."""
SMALL_TYPE, LONE_PSF_SHARES = (6, 12), (0.85, 0.97)
"""Font sizes in frame pixels, and the share of one frame's blur that is believed at each. Too much harms more."""
HEAVY_BLUR, LEGIBLE_TYPE = (0.55, 0.7), (8, 10)
"""In frame pixels. Past both, all of the blur is believed: it is not overestimated there, and a result made with too
little of it is too sure of its letters."""
MOST_LONE_PSF = 0.1
"""In font sizes. More blur than this merges the letters, and undoing it from one frame would invent others."""


class Calibration(NamedTuple):
    """A camera, the frames that it explains with their brightness matched, and those frames' places in the input."""

    camera: Camera
    frames: np.ndarray
    used: list[int]


def estimate_camera(
    frames: Any, zoom: int = 2, *, psf: Any = None, noise: Any = None, shifts: Any = None, angles: Any = None
) -> Calibration:
    """Estimate the parts of a `Camera` that are not given. Runs outside `jit`.

    Without `shifts`, the frames are registered to the first that fits, with a rotation unless `angles` are given,
    and their brightness is matched to it. Those that do not fit are left out.

    Args:
        frames: `(frames, rows, columns)`, grey. uint8 and uint16 are scaled so that white is 1, which is then the
            scale of `noise` and of the frames returned.
    """
    frames = as_stack(frames)
    given = np.zeros((len(frames), 2)) if shifts is None else shifts
    known = Camera(zoom, zoom / 2 if psf is None else psf, 0.02 if noise is None else noise, given, angles)
    if len(known.shifts) != len(frames):
        raise ValueError(f"There are {len(frames)} frames but {len(known.shifts)} shifts: give one for each frame.")
    turns = np.zeros(len(frames)) if angles is None else np.asarray(known.angles, float)
    poses = {n: Pose(np.asarray(known.shifts[n], float) / zoom, turns[n]) for n in range(len(frames))}
    free = {name for name, value in (("psf", psf), ("noise", noise)) if value is None}
    if shifts is None and len(frames) > 1:
        if min(frames.shape[1:]) < SMALLEST:
            raise ValueError(f"Frames under {SMALLEST} pixels a side cannot be registered: give their shifts.")
        poses = _register(frames, turns, rotate=angles is None)
        frames = np.stack([(frames[n] - pose.offset) / pose.gain for n, pose in poses.items()]).astype(np.float32)
        free |= {"moves"}

    placed = list(poses.values())
    # What the rigid motion leaves unexplained, in a scene that is not flat, must be treated as noise.
    least = max(LEAST_NOISE, MISFIT_MARGIN * float(np.mean([pose.misfit for pose in placed[1:]] or 0)))
    fit = Fit(float(known.psf), float(known.noise), np.zeros((min(len(placed), FRAMES), 2)))
    if free and min(frames.shape[1:]) >= SMALLEST:
        fit = _fit(frames[:FRAMES], placed[:FRAMES], zoom, fit, free, least)
    found = zoom * np.array([pose.shift for pose in placed])
    found[:FRAMES] += [turn(-pose.angle) @ move for pose, move in zip(placed, fit.moves, strict=False)]
    turned = [pose.angle for pose in placed] if any(pose.angle for pose in placed) else None
    radius = None
    if psf is None:
        psf = max(fit.psf, LEAST_PSF * zoom)
        # Each radius is compiled anew, so it goes in coarse steps: pages from one scanner then share a program.
        radius = zoom * max(2, math.ceil((REACH * psf - 0.5) / zoom))
    camera = Camera(zoom, psf, max(fit.noise, least) if noise is None else noise, found, turned, radius)
    return Calibration(camera, frames, list(poses))


def _fit(frames: np.ndarray, poses: list[Pose], zoom: int, start: Fit, free: set[str], least_noise: float) -> Fit:
    """`start` with its `free` parts estimated."""
    # Where the frames share too little for a patch, the first alone still tells the blur and the noise.
    groups = _patches(frames, poses, zoom) or _patches(frames[:1], poses[:1], zoom)
    alone = len(frames) == 1
    if "noise" in free:
        if alone:
            spread = groups[0].values.std() if groups else 0.0
            least_noise = max(least_noise, _plain_noise(frames[0]), jpeg_error(frames[0]), LONE_MISFIT * spread)
        start = start._replace(noise=max(_noise(frames[0]), least_noise))
    if not groups:
        return start
    size = text_size(frames[0])
    fit = maximise_evidence(groups, start, free, float(np.clip(zoom * size, *TEXT_SIZES)), zoom, least_noise)
    return fit._replace(psf=_cautious(fit.psf, size, zoom)) if alone and "psf" in free else fit


def _cautious(psf: float, size: float, zoom: int) -> float:
    """The evidence's blur for one frame, less its bias, and lower still on small type."""
    variance = max(psf**2 - (TEXT_SOFTNESS * zoom) ** 2, 0)
    share = float(np.interp(size, SMALL_TYPE, LONE_PSF_SHARES))
    trust = float(np.interp(psf / zoom, HEAVY_BLUR, (0, 1)) * np.interp(size, LEGIBLE_TYPE, (0, 1)))
    share += trust * (1 - share)
    return min(share * math.sqrt(variance), MOST_LONE_PSF * zoom * size)


def _register(frames: np.ndarray, angles: np.ndarray, *, rotate: bool) -> dict[int, Pose]:
    """The poses of the frames that fit, on the first that has a partner; or else the most varied frame alone."""
    # A repeated frame brings the same noise again, which would pass for detail.
    distinct = [n for n, frame in enumerate(frames) if not any(np.array_equal(frame, other) for other in frames[:n])]
    for start in range(min(len(distinct) - 1, REFERENCES)):
        if len(poses := _poses(frames, distinct[start:], angles, rotate)) > 1:
            return poses
    return {int(frames.std(axis=(1, 2)).argmax()): Pose(np.zeros(2))}


def _poses(frames: np.ndarray, chosen: list[int], angles: np.ndarray, rotate: bool) -> dict[int, Pose]:
    first, *others = chosen
    reference, found, guess = Reference(frames[first]), {}, 0.0
    for n in others:
        found[n] = reference.align(frames[n], guess if rotate else angles[n] - angles[first], rotate=rotate)
        guess = found[n].angle if rotate and found[n].correlation > 0.8 else guess
    best = max(pose.correlation for pose in found.values())
    kept = {n: pose for n, pose in found.items() if pose.correlation > max(0.7, 0.9 * best)}
    # A turn that moves the corners by under a tenth of a pixel is not worth the slower camera.
    if rotate and all(abs(pose.angle) * math.hypot(*frames.shape[1:]) / 2 < 0.1 for pose in kept.values()):
        kept = {n: pose._replace(angle=0.0) for n, pose in kept.items()}
    return {first: Pose(np.zeros(2)), **kept}


def _finest(frame: np.ndarray) -> np.ndarray:
    """The finest detail, scaled so that white noise keeps its size."""
    return np.diff(np.diff(frame, 2, axis=0), 2, axis=1) / 6


def _noise(frame: np.ndarray) -> float:
    """Text is a minority of the finest detail."""
    return 1.48 * float(np.median(np.abs(_finest(frame))))


def _plain_noise(frame: np.ndarray) -> float:
    """A little under the plainest parts' noise. In one frame's text, the evidence can mistake noise for aliasing."""
    return float(np.quantile(ndimage.uniform_filter(_finest(frame) ** 2, 7).clip(0), 0.02)) ** 0.5 / 0.72


def _patches(frames: np.ndarray, poses: list[Pose], zoom: int) -> list[Patches]:
    """The most textured patches that every frame sees; none on a blank page."""
    shape = frames.shape[1:]
    side = min(math.isqrt(SAMPLES // len(frames)), *shape)
    depth = ink_depth(frames[0])[0]
    if not find_strokes(depth).any():
        return []
    texture = ndimage.uniform_filter(np.hypot(*np.gradient(frames[0])), side)
    centres = np.mgrid[side // 2 : shape[0] - (side - 1) // 2 : side, side // 2 : shape[1] - (side - 1) // 2 : side]
    centres = centres.reshape(2, -1)[:, np.argsort(-texture[tuple(centres)].ravel())]
    centres = centres[:, texture[tuple(centres)] >= 0.5 * texture[tuple(centres[:, 0])]]
    # Each frame's nearest pixel to each centre: the inverse of its pose.
    middle = (np.array(shape)[:, None] - 1) / 2
    nearest = np.array([turn(-p.angle) @ (centres - middle) + middle - p.shift[:, None] for p in poses])
    corners = np.rint(nearest + 1e-6).astype(int) - side // 2
    seen = ((corners >= 0) & (corners + side <= np.array(shape)[:, None])).all(axis=(0, 1))
    corners = corners[..., seen]
    if not seen.any():
        return []
    rotated = any(pose.angle for pose in poses)
    spread = np.unique(np.linspace(0, seen.sum() - 1, ROTATED_PATCHES if rotated else PATCHES).astype(int))
    points = corners[..., spread, None] + np.indices((side, side)).reshape(1, 2, 1, -1)
    values = np.hstack([frame[tuple(at)] for frame, at in zip(frames, points, strict=True)]).astype(float)
    values -= values.mean(axis=1, keepdims=True)
    positions = zoom * np.concatenate([pose.place(at, shape) for pose, at in zip(poses, points, strict=True)], axis=2).T
    which = np.repeat(range(len(frames)), side**2)
    if not rotated:  # all patches then have one covariance
        return [Patches(positions[:, 0], which, values.T)]
    return [Patches(positions[:, n], which, values[n, :, None]) for n in range(len(values))]
