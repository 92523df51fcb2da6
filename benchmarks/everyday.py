"""What `binarize` keeps of each kind of content, on made-up pages in faces that it was not trained on.

Ink is a pixel over 0.7 covered, and paper is more than a pixel from any ink. It needs the fonts that
`training/lettering.py` names.
"""

import collections
import itertools

import numpy as np
from scipy import ndimage

import mrftext as mrf
from training import contents, damage, layout, scanner
from training.lettering import UNSEEN
from training.textures import picture

from .harness import table

DPIS = [100, 150, 300, 600]
PAGES = 3
INCHES, GRID = (8.3, 5.8), (7, 4)
"""An A5 page has one block of each kind."""
POINTS = 10
JUDGED_BY_EYE = contents.photograph


def page(dpi, number):
    """The scanned sheet, and each kind's block."""
    rng = np.random.default_rng([10, dpi, number])
    sheet, em = layout.blank(rng, [round(dpi * side) for side in INCHES]), POINTS * dpi / 72
    edges = [np.linspace(0.03 * side, 0.97 * side, count + 1) for side, count in zip(sheet.shape, GRID, strict=True)]
    spans = [[slice(int(a + em / 2), int(b - em / 2)) for a, b in itertools.pairwise(at)] for at in edges]
    boxes = [(rows, columns) for rows in spans[0] for columns in spans[1]]
    blocks = dict(zip(contents.KINDS, (boxes[n] for n in rng.permutation(len(boxes))), strict=True))
    for kind, box in blocks.items():
        sheet.fill(rng, box, kind, em, UNSEEN)
    scanner.soften(sheet, 0.4 + dpi / 1000)
    damage.darken(sheet, np.linspace(0.05, 0.3, sheet.shape[1]))
    scanner.add_noise(rng, sheet, 0.01)
    scanner.compress(rng, sheet, 85)
    return sheet, blocks


def counts(dpi, number, **settings):
    """For each kind: the ink kept and all its ink; the paper that became ink and all its paper."""
    sheet, blocks = page(dpi, number)
    found = mrf.binarize(np.asarray(picture(sheet.colour)), **settings).image < 0.5
    ink = (sheet.cover > 0.7) & (sheet.unsure == 0)
    paper = (ndimage.maximum_filter(sheet.cover, 3) == 0) & (sheet.unsure == 0)
    ink[blocks[JUDGED_BY_EYE]] = paper[blocks[JUDGED_BY_EYE]] = False
    boxes = {kind.__name__.replace("_", " "): box for kind, box in blocks.items() if kind is not JUDGED_BY_EYE}
    masks = found & ink, ink, found & paper, paper
    return {name: np.array([mask[box].sum() for mask in masks]) for name, box in (boxes | {"whole page": ...}).items()}


def rows(**settings):
    totals = collections.defaultdict(lambda: np.zeros((len(DPIS), 4)))
    for column, dpi in enumerate(DPIS):
        for number in range(PAGES):
            for name, found in counts(dpi, number, **settings).items():
                totals[name][column] += found
    for name, each in totals.items():
        yield name, *(f"{kept / max(ink, 1):.3f}, {stray / max(paper, 1):.2%}" for kept, ink, stray, paper in each)


def run(data):
    table("Ink kept, and paper that became ink", ["content", *(f"{dpi} dpi" for dpi in DPIS)], rows())
