"""The real pages that may be trained on.

Books d and e, the contests of 2013 and 2016, and PHIBD's page with the sharpest bleed-through are kept for scoring.
"""

import functools
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

import mrftext as mrf

from .textures import pick

BOOKS = "abc"
SETS = {"2009": 1, "2010": 1, "2011": 1.2, "2012": 1, "2014": 1, "phibd": 0.4, "bickley": 0.35}
"""How often a page of each set is drawn."""
LEFT_OUT = ("phibd", "H08")


class Labelled(NamedTuple):
    colour: Image.Image
    grey: Image.Image
    ink: Image.Image
    contrast: float
    paper: int
    share: float


@functools.cache
def books(data):
    return [
        ImageOps.invert(Image.open(path).convert("L")) for b in BOOKS for path in sorted(data.glob(f"books/{b}*.png"))
    ]


@functools.cache
def manuscripts(data):
    def entry(path, share):
        colour = Image.open(path).convert("RGB")
        grey = colour.convert("L")
        (truth,) = path.parents[1].glob(f"truth/{path.stem}.*")
        ink = Image.open(truth).convert("L").point(lambda value: 255 * (value < 128))
        contrast = mrf.documents.survey(np.asarray(grey), negative=False).contrast
        paper = int(np.median(np.asarray(grey)[::4, ::4]))
        return Labelled(colour, grey, ink, contrast, paper, share * (grey.width * grey.height) ** 0.3)

    paths = ((name, path) for name in SETS for path in sorted(data.glob(f"binarization/{name}/images/*")))
    return [entry(path, SETS[name]) for name, path in paths if (name, path.stem) != LEFT_OUT]


def book(rng, data):
    """A 1-bit page at 300 dpi. Ink is 255."""
    return books(data)[rng.integers(len(books(data)))]


def manuscript(rng, data):
    return pick(rng, manuscripts(data), [page.share for page in manuscripts(data)])


def inked(rng, draw, least=0.03):
    """`draw()`, again if it is nearly blank; but now and then a blank one is kept."""
    for _ in range(5):
        if (ink := draw()).mean() > least or rng.random() < 0.1:
            break
    return ink
