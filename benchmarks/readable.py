"""Tesseract's character errors after `binarize`, on printed pages that were shaded, reduced and saved as JPEG.

Each contender gets the true resolution, and its best page segmentation mode on that page; Sauvola its best window too.
"""

import numpy as np
from PIL import Image
from rapidfuzz.distance import Levenshtein
from skimage.filters import threshold_sauvola

import mrftext as mrf
from mrftext.pages.read import read
from training.textures import jpeg

from .harness import table
from .ocr import SCAN_DPI, tesseract, tidy

DPIS = [200, 150, 100]
QUALITY = 75
MODES = [3, 6]
WINDOWS = [15, 31]


def photographed(page, dpi):
    """Ink at 0.15 on paper at 0.9, in light that falls to a half in one corner."""
    size = [round(side * dpi / SCAN_DPI) for side in page.shape[::-1]]
    small = np.asarray(Image.fromarray(np.float32(page)).resize(size, Image.Resampling.LANCZOS))
    down, across = (np.linspace(0, 1, side) for side in small.shape)
    light = 1 - 0.25 * (down[:, None] ** 2 + across**2)
    return jpeg((0.15 + 0.75 * small) * light + np.random.default_rng(0).normal(0, 0.01, small.shape), QUALITY)


def errors(images, dpi, text):
    return min(Levenshtein.distance(tidy(tesseract(image, dpi, mode)), text) for image in images for mode in MODES)


def rows(data):
    for path in sorted((data / "readable").glob("*.txt")):
        (scan,) = (other for other in path.parent.glob(f"{path.stem}.*") if other != path)
        text, page = tidy(path.read_text()), read(scan)[0].pixels
        for dpi in DPIS:
            raw = photographed(page, dpi)
            contenders = (
                [raw],
                [raw > threshold_sauvola(raw, window, r=0.5) for window in WINDOWS],
                [mrf.binarize(raw).image],
            )
            yield path.stem, dpi, len(text), *(errors(images, dpi, text) for images in contenders)


def run(data):
    table("Tesseract's character errors", ["page", "dpi", "characters", "raw", "Sauvola", "mrftext"], rows(data))
