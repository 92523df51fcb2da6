"""How the time and memory of `mrftext binarize` grow with the number of pages, in a folder and in one TIFF."""

import tempfile
import time
from pathlib import Path

import numpy as np

from mrftext.imaging.text import render_text
from mrftext.pages.batch import restore_files
from mrftext.pages.read import Page
from mrftext.pages.recipe import Recipe
from mrftext.pages.write import write

from .harness import duration, isolated, table

WARM_UP = 10


def pages(count):
    """Noisy pages of text in ten sizes."""
    text, rng = render_text(24), np.random.default_rng(0)
    for n in range(count):
        page = np.tile(text, (3, 3))[: 300 + 15 * (n % 10), : 440 - 10 * (n % 10)]
        yield Page(0.2 + 0.6 * page + rng.normal(0, 0.03, page.shape), (300, 300))


def fill(folder, count, one_file):
    if one_file:
        write(folder / "book.tif", pages(count))
    else:
        for n, page in enumerate(pages(count)):
            write(folder / f"box {n // 20}" / f"{n}.png", page)


def timed(count, one_file, model):
    """The seconds for `count` pages once everything is compiled, and for a second run that finds them done."""
    with tempfile.TemporaryDirectory() as name:
        root, seconds = Path(name), []
        fill(root / "warm", WARM_UP, one_file)
        fill(root / "in", count, one_file)
        for folder in "warm", "in", "in":
            began = time.perf_counter()
            summary = restore_files(Recipe("binarize", model), [root / folder], root / "out" / folder)
            seconds.append(time.perf_counter() - began)
            assert not summary.failed
        assert not summary.written
        return seconds[1:]


def run(data, counts=(30, 300), model=None):
    def rows():
        for one_file in False, True:
            for count in counts:
                (first, again), peak = isolated(timed, count, one_file, model)
                kind = "one TIFF" if one_file else "a folder of PNGs"
                yield kind, count, duration(first), duration(first / count), duration(again), f"{peak:.0f}"

    table("Archives", ["input", "pages", "time", "a page", "run again", "peak MiB"], rows())
