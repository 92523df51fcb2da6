"""Pages for `learned_binarize`: labelled manuscripts and made-up everyday pages, damaged and scanned."""

from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

import mrftext as mrf
from mrftext.imaging.survey import CELLS

from . import contents, damage, scanner, sources
from .contents import LUMA
from .layout import Sheet, blank, compose
from .lettering import TRAINING
from .textures import between, pick, picture, ramp

SIDE = 512
SHAPE = SIDE, SIDE
LABELLED = 0.55
"""The share of pages that are real."""
MICROFILMED = 0.13
"""The share of the others that look much like bleed-through."""
NEWSPRINT = {contents.text: 10, contents.small_print: 1, contents.headline: 1, contents.table: 1}
CELL_SHARES = {4: 3, 8: 3, 16: 2, 32: 1.5, 64: 0.5}
"""The sides of the overview's cells. An A4 page at 300 dpi has 28."""
EMS, EM_SHARES = [(7, 26), (20, 60), (55, 120)], [4.5, 3, 2.5]
"""The sizes of a made-up page's body type, in pixels. Ten points at 600 dpi are 83."""
ADDITIONS = {
    contents.rules: 2, contents.table: 4, contents.pale_typing: 4, contents.stamp: 2, contents.coloured_text: 5,
    contents.line_drawing: 3, contents.small_print: 4, contents.headline: 7, contents.music: 2, contents.leaders: 1.5,
    contents.underlined: 1.5, contents.pencil: 5,
}  # fmt: skip
"""What is printed over real pages, so that old paper is no reason to drop it."""
HARMS = {
    damage.stain: 0.2, damage.faint_ruling: 0.05, damage.weave: 0.07, damage.fold: 0.15, damage.shadow: 0.25,
    damage.uneven_light: 0.4, damage.fog: 0.1,
}  # fmt: skip
"""The share of made-up pages that suffer each. Real ones, which have their own, suffer half as often."""
UNIT_WEIGHT = 8
EDGE_WEIGHT, PAPER_WEIGHT, CORE_WEIGHT = 5, 10, 24
"""On a made-up page, an outline's exact place matters less than stray ink, and that less than lost ink."""


class Example(NamedTuple):
    """What the networks read, and what they should say. `shares` are the truth for the overview's cells."""

    layers: np.ndarray
    contrast: np.ndarray
    overview: np.ndarray
    cell: np.ndarray
    ink: np.ndarray
    weight: np.ndarray
    shares: np.ndarray


def manuscript(rng, data, scale):
    """A window of a labelled page, with `scale` of its pixels to one. A small page is repeated."""
    page = sources.manuscript(rng, data)
    stretch = 1.0 if scale == 1 else between(rng, 0.85, 1.18)
    wanted = np.rint(SIDE * scale * np.array([stretch, 1])).astype(int)
    size = np.minimum(wanted, page.colour.size)
    corner = rng.integers(page.colour.size - size + 1)
    box = [*corner.tolist(), *(corner + size).tolist()]
    reduced = np.ceil(size * SIDE / wanted).astype(int).tolist()

    def cut(image, kind):
        part = np.asarray(image.crop(box).resize(reduced, kind), np.float32) / 255
        padding = [(0, SIDE - side) for side in part.shape[:2]] + [(0, 0)] * (part.ndim - 2)
        return np.pad(part, padding, "wrap")

    sheet = Sheet.of(cut(page.colour, scanner.FILTERS[rng.integers(1, len(scanner.FILTERS))]))
    sheet.cover, sheet.contrast = cut(page.ink, Image.Resampling.BILINEAR), page.contrast
    return sheet


def other_side(rng, data, em, handwritten):
    """How dark the writing on the back is, from 0 to 1."""
    if not handwritten:
        return contents.prose(rng, SHAPE, em, TRAINING)
    back = manuscript(rng, data, between(rng, 0.7, 1.6))
    grey = back.colour @ LUMA
    depth = np.clip((1 - grey / np.median(grey[::4, ::4])) / back.contrast, 0, 1)
    return depth * ndimage.maximum_filter(back.cover, 3)


def real(rng, data):
    scale = pick(rng, [1, between(rng, 0.55, 1.7), between(rng, 1.7, 4)], [5, 3.5, 1.5])
    sheet = manuscript(rng, data, scale)
    if rng.random() < 0.12:
        compose(rng, sheet, between(rng, 18, 60) / scale**0.7, TRAINING, ADDITIONS, emptiness=0.5)
    elif rng.random() < 0.18:
        damage.fade(rng, sheet)
    elif rng.random() < 0.45:
        if sheet.contrast > 0.45 and rng.random() < 0.3:  # much of this side is blank
            damage.without_ink(sheet, abs(ramp(rng, SHAPE, np.pi / 2 * rng.integers(4))) > between(rng, 50, 200))
        damage.bleed(rng, sheet, other_side(rng, data, between(rng, 25, 80), rng.random() < 0.7), 0.7)
    if scale < 1.7 and rng.random() < 0.17:
        damage.defocus(rng, sheet)
    if rng.random() < 0.15:  # other inks on other papers
        sheet.colour = sheet.colour[..., rng.permutation(3)]
    if scale != 1 and rng.random() < 0.4:
        scanner.skew(rng, sheet)
    return sheet


def made_up(rng, data):
    """The sheet, and the size of its type."""
    em = between(rng, *pick(rng, EMS, EM_SHARES))
    luck = rng.random()
    if luck < 0.2:
        sheet = manuscript(rng, data, between(rng, 1, 3))
        damage.without_ink(sheet)
        compose(rng, sheet, em, TRAINING)
    elif luck < 0.35:
        larger = between(rng, 1.1, 1.6) if em < 30 else between(rng, 0.5, 1.3)
        sheet = compose(rng, blank(rng, (round(SIDE * larger),) * 2), em * larger, TRAINING)
        scanner.resize(rng, sheet, SHAPE)
    else:
        sheet = compose(rng, blank(rng, SHAPE), em, TRAINING, emptiness=0.12 if luck < 0.93 else 0.85)
    sheet.contrast = 0.8 if sheet.cover.any() else 0.0
    if luck >= 0.2 and rng.random() < (0.35 if em > 20 else 0.15):
        damage.wash_out(rng, sheet, em)
    elif luck >= 0.2 and sheet.cover.mean() > 0.02 and rng.random() < 0.3:
        damage.bleed(rng, sheet, other_side(rng, data, em, em > 25 and rng.random() < 0.3), 0.45)
    if rng.random() < 0.4:
        scanner.skew(rng, sheet)
    if rng.random() < 0.8:
        scanner.soften(sheet, between(rng, 0.3, np.clip(0.065 * em, 0.65, 3)))
    return sheet, em


def microfilmed(rng, data):
    """Dense print, too weak and out of focus, and the size of its type."""
    em = between(rng, 18, 55)
    sheet = compose(rng, blank(rng, SHAPE), em, TRAINING, NEWSPRINT, emptiness=0)
    scanner.skew(rng, sheet)
    damage.wash_out(rng, sheet, em)
    scanner.soften(sheet, em * rng.uniform(0.025, 0.065))
    sheet.contrast = between(rng, 0.12, 0.35)
    return sheet, em


def scanned(rng, data):
    """A sheet as the product would get it, and whether its truth is exact."""
    exact = rng.random() >= LABELLED
    maker = microfilmed if rng.random() < MICROFILMED else made_up
    sheet, em = maker(rng, data) if exact else (real(rng, data), 40)

    def chance(share):
        return rng.random() < share * (1 if exact else 0.5)

    for harm, share in HARMS.items():
        if chance(share):
            harm(rng, sheet)
    if chance(0.4):
        damage.surround(rng, sheet, rng.permutation(4)[: rng.integers(1, 5)])
    if chance(0.2):
        scanner.sharpen(rng, sheet)
    if chance(0.9):
        scanner.expose(rng, sheet)
    if chance(0.65):
        scanner.add_noise(rng, sheet, between(rng, 0.002, 0.012 + 0.04 * sheet.contrast * min(em / 20, 1)))
    if not sheet.cover.any() and chance(0.4):
        scanner.add_noise(rng, sheet, between(rng, 0.02, 0.2))
    if chance(0.45):
        scanner.compress(rng, sheet, rng.uniform(45 if em < 25 else 30, 95))
    return sheet, exact


def example(data, number):
    rng = np.random.default_rng([2, number])
    sheet, exact = scanned(rng, data)
    turns = rng.integers(1, 4) if rng.random() < (0.15 if exact else 0.05) else 0
    ink = sheet.ink()
    colour = np.rot90(np.asarray(picture(sheet.colour), np.float32) / 255, turns)
    grey = np.rint(255 * (colour @ LUMA)) / 255
    in_colour = rng.random() < 0.7 or sheet.needs_colour
    weight = np.full(SHAPE, UNIT_WEIGHT)
    if exact:
        near = ndimage.maximum_filter(sheet.cover, 3) > 0.05
        weight = np.where(sheet.cover > 0.7, CORE_WEIGHT, np.where(near, EDGE_WEIGHT, PAPER_WEIGHT))
    weight = np.uint8(weight * (sheet.unsure < 0.5))
    ink, weight, outside = (np.rot90(grid, turns) for grid in (ink, weight, sheet.outside))

    layers, seen, _ = mrf.documents.survey(grey, colour if in_colour else None, negative=False)
    # The whole page may have darker ink than this window of it.
    contrast = max(seen, sheet.contrast * (rng.random() < 0.6)) * between(rng, 0.85, 1.15)
    view = mrf.documents.overview(layers, pick(rng, list(CELL_SHARES), list(CELL_SHARES.values())))
    shares = np.stack([picture(np.float32(grid)).reduce(view.cell) for grid in (ink, outside)])
    shares = np.pad(shares, [(0, 0), *[(0, CELLS - SIDE // view.cell)] * 2])
    return Example(layers, np.float32(min(contrast, 0.99)), view.planes, np.float32(view.cell), ink, weight, shares)
