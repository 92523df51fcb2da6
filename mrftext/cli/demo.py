"""The demo: scikit-image's sample page, degraded and restored."""

from pathlib import Path

import numpy as np
import skimage.data

from ..imaging import metrics
from ..imaging.camera import Camera
from ..imaging.interpolation import bicubic
from ..imaging.pictures import side_by_side
from ..jobs.superresolution import superres
from ..pages.page import Page
from ..pages.write import check_writable, write

SHIFTS = [(0.0, 0.0), (0.9, 0.2), (-0.3, 1.0), (0.8, -0.9)]


def run_demo(folder: Path) -> list[str]:
    """Write the pictures into `folder`, and return the lines to print."""
    check_writable(folder / "superres.png")
    truth = skimage.data.page()[:190] / np.float32(255)
    camera = Camera(zoom=2, psf=1.0, noise=0.02, shifts=SHIFTS)
    frames = np.asarray(camera(truth))
    frames = frames + np.random.default_rng(0).normal(0, camera.noise, frames.shape)
    results = {"bicubic": np.asarray(bicubic(frames, camera)), "park2005": superres(frames, shifts=SHIFTS).image}

    lines = ["Super-resolution from four blurred, noisy frames at half size"]
    for name, image in results.items():
        scores = (f"{key.upper()} {value:.4g}" for key, value in metrics.score(image, truth).items())
        lines.append(f"  {name:<10}" + "  ".join(scores))
    panels = {"one of four frames": frames[0], **results, "truth": truth}
    write(folder / "superres.png", Page(side_by_side(panels)))
    return [*lines, f"Wrote {folder / 'superres.png'}"]
