"""The words that Tesseract reads on thumbnails of the `readable` pages, after `superres` and after bicubic enlargement.

Each 300 dpi page is reduced, saved as JPEG, and enlarged by 2 with nothing else given. Tesseract is told each image's
true resolution, and each image gets the better of two page segmentation modes. Words are matched in any order, since
the order of columns is no part of the test.
"""

import collections
import io
import os
import re
import subprocess
from typing import NamedTuple

import numpy as np
from PIL import Image

import mrftext as mrf

from .harness import table

SCAN_DPI = 300
ZOOM = 2
SEGMENTATIONS = "3", "6"
"""Tesseract's automatic layout analysis, and one block of text."""


class Thumbnail(NamedTuple):
    """A `quality` of `None` is lossless."""

    dpi: int
    reduction: str
    quality: int | None

    def __str__(self):
        storage = "lossless" if self.quality is None else f"JPEG {self.quality}"
        return f"{self.dpi} dpi, {self.reduction.lower()}, {storage}"

    def of(self, page):
        size = [round(side * self.dpi / SCAN_DPI) for side in page.size]
        small = page.resize(size, Image.Resampling[self.reduction])
        if self.quality is None:
            return small
        file = io.BytesIO()
        small.save(file, "JPEG", quality=self.quality)
        return Image.open(file)


THUMBNAILS = [
    Thumbnail(60, "LANCZOS", 75),
    Thumbnail(75, "BICUBIC", 50),
    Thumbnail(75, "LANCZOS", 85),
    Thumbnail(100, "BOX", 60),
    Thumbnail(150, "BOX", None),
]


def words(text):
    return collections.Counter(re.findall(r"\w+", text.replace("-\n", "")))


def tesseract(image, dpi, segmentation):
    file = io.BytesIO()
    image.save(file, "PNG")
    command = ["tesseract", "-", "-", "--psm", segmentation, "--dpi", str(dpi)]
    threads = {**os.environ, "OMP_THREAD_LIMIT": "1"}
    return subprocess.run(command, input=file.getvalue(), capture_output=True, check=True, env=threads).stdout.decode()


def words_read(image, dpi, truth):
    return max((words(tesseract(image, dpi, mode)) & truth).total() for mode in SEGMENTATIONS)


def bicubic(image):
    return image.resize((ZOOM * image.width, ZOOM * image.height), Image.Resampling.BICUBIC)


def restored(image):
    return Image.fromarray(np.rint(255 * mrf.superres(np.asarray(image), zoom=ZOOM).image).astype(np.uint8))


def won_back(original, plain, ours):
    """The share of the words that bicubic loses which mrftext reads."""
    return f"{(ours - plain) / (original - plain):.0%}" if original > plain else ""


def rows(data):
    paths = sorted(path for path in (data / "readable").iterdir() if path.suffix != ".txt")
    pages = [Image.open(path).convert("L") for path in paths]
    truths = [words(path.with_suffix(".txt").read_text(errors="replace")) for path in paths]
    originals = [words_read(page, SCAN_DPI, truth) for page, truth in zip(pages, truths, strict=True)]
    for thumbnail in THUMBNAILS:
        counts = []
        for path, page, truth, original in zip(paths, pages, truths, originals, strict=True):
            small = thumbnail.of(page)
            plain, ours = (words_read(enlarge(small), ZOOM * thumbnail.dpi, truth) for enlarge in (bicubic, restored))
            counts.append((truth.total(), original, plain, ours))
            yield thumbnail, path.stem, *counts[-1], won_back(original, plain, ours)
        total, *read = np.sum(counts, axis=0)
        yield thumbnail, "all", total, *read, won_back(*read)


def run(data):
    header = ["thumbnail", "page", "words", "original", "bicubic", "mrftext", "won back"]
    table("Thumbnails: words that Tesseract reads", header, rows(data))
