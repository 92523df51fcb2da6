"""Tesseract's errors after `binarize`, on printed pages that were shaded, reduced and saved as JPEG.

Each contender gets the true resolution, and its best page segmentation mode on that page; Sauvola its best window too.
The order in which Tesseract takes columns and captions can add a hundred character errors, so missed words are counted
too, in any order. "Ideal" is the reduced page, thresholded before any damage: what 1 bit alone costs.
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
from .thumbnails import words

DPIS = [200, 150, 100]
QUALITY = 75
MODES = [3, 6]
WINDOWS = [15, 31]


def reduced(page, dpi):
    size = [round(side * dpi / SCAN_DPI) for side in page.shape[::-1]]
    return np.asarray(Image.fromarray(np.float32(page)).resize(size, Image.Resampling.LANCZOS))


def photographed(page):
    """Ink at 0.15 on paper at 0.9, in light that falls to a half in one corner."""
    down, across = (np.linspace(0, 1, side) for side in page.shape)
    light = 1 - 0.25 * (down[:, None] ** 2 + across**2)
    return jpeg((0.15 + 0.75 * page) * light + np.random.default_rng(0).normal(0, 0.01, page.shape), QUALITY)


def errors(images, dpi, text):
    readings = [tesseract(image, dpi, mode) for image in images for mode in MODES]
    characters = min(Levenshtein.distance(tidy(reading), tidy(text)) for reading in readings)
    missed = min((words(text) - words(reading)).total() for reading in readings)
    return f"{characters}, {missed}"


def rows(data):
    for path in sorted((data / "readable").glob("*.txt")):
        (scan,) = (other for other in path.parent.glob(f"{path.stem}.*") if other != path)
        text, page = path.read_text(), read(scan)[0].pixels
        for dpi in DPIS:
            clean = reduced(page, dpi)
            raw = photographed(clean)
            contenders = (
                [raw],
                [raw > threshold_sauvola(raw, window, r=0.5) for window in WINDOWS],
                [clean > 0.5],
                [mrf.binarize(raw).image],
            )
            yield path.stem, dpi, *(errors(images, dpi, text) for images in contenders)


def run(data):
    header = ["page", "dpi", "raw", "Sauvola", "ideal", "mrftext"]
    table("Tesseract's character errors, and missed words", header, rows(data))
