"""Reading the public data."""

import numpy as np

from mrftext.pages.read import read

YEARS = ["2009", "2010", "2011", "2012", "2013", "2014", "2016"]
UNSEEN = "de"
"""The books that no learned model was trained on."""


def labelled(data, name, colour=False):
    """Each page of a binarisation set, with its true ink."""
    folder = data / "binarization" / name
    for path in sorted((folder / "images").iterdir()):
        (truth,) = (folder / "truth").glob(f"{path.stem}.*")
        yield read(path, colour=colour)[0].pixels, read(truth)[0].pixels < 0.5


def book_pages(data, books="abcde"):
    """The 1-bit pages at 300 dpi, true for paper."""
    return (read(path)[0].pixels > 0.5 for path in sorted((data / "books").glob(f"[{books}]*.png")))


def flipped(page, rate, seed=0):
    return page ^ (np.random.default_rng(seed).random(page.shape) < rate)
