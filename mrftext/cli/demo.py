"""The demo: sample pages, degraded and restored by each job."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
from scipy.ndimage import gaussian_filter, median_filter
from skimage.filters import threshold_otsu

from ..imaging import metrics
from ..imaging.camera import Camera
from ..imaging.interpolation import bicubic
from ..imaging.pictures import Heat, side_by_side
from ..imaging.text import render_text
from ..jobs.binary import binarize, denoise
from ..jobs.restore import Restoration
from ..jobs.superresolution import superres
from ..pages.page import Page
from ..pages.write import check_writable, write

SHIFTS = [(0.0, 0.0), (0.9, 0.2), (-0.3, 1.0), (0.8, -0.9)]

Images = dict[str, np.ndarray]
Show = tuple[str, Mapping[str, Any], Images, np.ndarray]
"""A title, the input and any map, the results and the truth."""


def run_demo(folder: Path) -> list[str]:
    """Write the pictures into `folder`, and return the lines to print."""
    check_writable(folder / "superres.png")
    lines = []
    for name, show in (("superres", _superres), ("binarize", _binarize), ("denoise", _denoise)):
        title, given, results, truth = show()
        lines.append(title)
        for label, image in results.items():
            scores = metrics.score(image, truth)
            shown = ("fm", "psnr", "drd") if "fm" in scores else scores
            lines.append(f"  {label:<18}" + "  ".join(f"{key.upper()} {scores[key]:.4g}" for key in shown))
        write(folder / f"{name}.png", Page(side_by_side({**given, **results, "truth": truth})))
        lines.append(f"  Wrote {folder / name}.png")
    return lines


def _superres() -> Show:
    truth = skimage.data.page()[:190] / np.float32(255)
    camera = Camera(zoom=2, psf=1.0, noise=0.02, shifts=SHIFTS)
    frames = np.asarray(camera(truth))
    frames = frames + np.random.default_rng(0).normal(0, camera.noise, frames.shape)
    results = {"bicubic": np.asarray(bicubic(frames, camera)), **_named(superres(frames))}
    return (
        "Super-resolution from four blurred, noisy frames of an unknown camera",
        {"one of four frames": frames[0]},
        results,
        truth,
    )


def _binarize() -> Show:
    truth = _text()
    shade = np.linspace(0.5, 1, truth.shape[1]) * (0.8 + 0.2 * gaussian_filter(truth[::-1, ::-1], 1.5))
    page = shade * (0.3 + 0.6 * gaussian_filter(truth, 0.7)) + np.random.default_rng(0).normal(0, 0.02, truth.shape)
    result = binarize(page, uncertainty=True)
    others = {"scan": page, "probability of ink": Heat(np.asarray(result.uncertainty), 1)}
    results = {"Otsu": page > threshold_otsu(page), **_named(result)}
    return "Binarising a shaded page with bleed-through", others, results, truth


def _denoise() -> Show:
    truth = _text()
    page = (truth > 0.5) ^ (np.random.default_rng(0).random(truth.shape) < 0.1)
    results = {"median": median_filter(page, 3), **_named(denoise(page))}
    return "Denoising a page with 10% of its pixels flipped", {"noisy": page}, results, truth


def _text() -> np.ndarray:
    return np.round(render_text(36)[:256])


def _named(result: Restoration) -> Images:
    return {result.settings["model"]: result.image}
