"""Examples for `learned_binarize`: labelled and rendered pages, under the damage that archives show."""

import copy
import functools

import numpy as np
from scipy import ndimage

import mrftext as mrf
from mrftext.learning.objectives import mean_field

from . import sources
from .textures import between, clouds, halve, jpeg, ramp, step, window
from .typeset import impression

PAGE, SIDE, BATCH = 240, 128, 6
LEVELS = [(16, 1, 1), (32, 1, 1), (64, 1, 1), (64, 1, 0)]


def fresh():
    return {"unet": mrf.new_unet(4, 1, 3, LEVELS)}


def real(rng, data):
    """A window of a labelled page: its grey, its ink, and the contrast of the whole page."""
    page = sources.manuscript(rng, data)
    scale = 1.0 if rng.random() < 0.5 else between(rng, 0.55, 1.7) if rng.random() < 0.85 else between(rng, 0.4, 2.6)
    pose = (1.0, 0.0, 1.0) if scale == 1 else (scale, rng.normal(0, 0.12), between(rng, 0.8, 1.25))
    grey = window(copy.deepcopy(rng), page.grey, PAGE, *pose, fill=page.paper)
    return grey, window(rng, page.ink, PAGE, *pose) > 0.5, page.contrast


def writing(rng, data):
    """The cover of ink of text from 100 to 600 dpi, or of a heading."""
    kind = rng.random()
    if kind < 0.25:
        return window(rng, sources.manuscript(rng, data).ink, PAGE, between(rng, 0.7, 2))
    if kind < 0.4:
        return window(rng, sources.book(rng, data), PAGE, between(rng, 0.5, 2))
    em = between(rng, 24, 100) if kind < 0.82 else between(rng, 13, 24) if kind < 0.92 else between(rng, 100, 420)
    return halve(impression(rng, 2 * PAGE, 2 * em, wear=0)) if em < 24 else impression(rng, PAGE, em, rng.random())


def blank(rng):
    grain = sum(between(rng, 0.002, 0.03) * clouds(rng, PAGE, scale) for scale in (between(rng, 1, 4), 12, 70))
    return rng.uniform(0.5, 1) * (1 + grain * (rng.random() < 0.9))


def rendered(rng, data):
    cover, depth = writing(rng, data), between(rng, 0.45, 1) if rng.random() < 0.8 else between(rng, 0.12, 0.45)
    kind = rng.random()
    if kind < 0.1:
        return blank(rng), np.zeros((PAGE, PAGE), bool), 0.0
    if kind < 0.25:  # a margin, or a few lone words
        cover = cover * step(clouds(rng, PAGE, 120) - rng.uniform(0, 1.2), 0.02)
    if kind > 0.94:  # already clean
        return 1 - depth * np.float32(cover if rng.random() < 0.5 else cover > 0.5), cover > 0.5, depth
    uneven = between(rng, 0.02, 0.25) * clouds(rng, PAGE, between(rng, 15, 150))
    uneven += between(rng, 0.01, 0.15) * clouds(rng, PAGE, between(rng, 1.2, 5))
    blur = rng.uniform(0.3, 1.1)
    soft = ndimage.gaussian_filter(cover * np.clip(1 + uneven, 0.35, 1 / depth), blur)
    # The contests' truths put a blurred outline a little outside its middle.
    return blank(rng) * (1 - depth * soft), (cover > 0.45) | (ndimage.gaussian_filter(cover, blur) > 0.42), 0.9 * depth


def bleed(rng, data, grey, contrast):
    """The mirrored writing of the other side: always weaker than this side's, and mostly softer."""
    if rng.random() < 0.5:
        other, ink, depth = real(rng, data)
        back = np.clip((1 - other / np.median(other)) / depth, 0, 1) * ndimage.maximum_filter(ink, 3)
    else:
        back = writing(rng, data)
    strength = rng.uniform(0.1, 0.7)
    back = ndimage.gaussian_filter(back[:, ::-1], between(rng, 0.5 + strength, 3))
    patchy = 1 + rng.uniform(0.05, 0.3) * clouds(rng, PAGE, between(rng, 8, 80)) + 0.1 * clouds(rng, PAGE, 3)
    return grey * (1 - max(contrast, 0.15) * np.minimum(strength * back * patchy.clip(0), 0.72))


def stain(rng, grey):
    """Blots with a tide line, or small spots of foxing."""
    size = between(rng, 10, 200)
    shape = clouds(rng, PAGE, size) + 0.15 * clouds(rng, PAGE, size / 5) + 0.04 * clouds(rng, PAGE, 2.5)
    shape -= rng.uniform(1.5, 2.5) if size < 35 else rng.uniform(0, 1.3)
    edge = between(rng, 4, 40) / size
    dark = step(shape, edge) + rng.uniform(0, 0.5) * np.exp(-((shape / edge) ** 2))
    return grey * (1 - rng.uniform(0.08, 0.5) * dark)


def defocus(rng, grey, ink):
    """A soft scan. The contests put an outline where the grey is steepest, so a thin stroke's truth widens."""
    blur = rng.uniform(0.7, 2.0)
    soft = ndimage.gaussian_filter(np.float32(ink), blur)
    return ndimage.gaussian_filter(grey, blur), ink | (soft > 0.48 * ndimage.maximum_filter(soft, 7) + 0.01)


def ruled(rng, grey, contrast):
    """Faint ruling, squared paper or a crease."""
    for angle in np.array([0, np.pi / 2])[: rng.integers(1, 3)] + rng.normal(0, 0.02) + np.pi / 2 * rng.integers(2):
        pitch = rng.uniform(25, 110) if rng.random() < 0.7 else 600
        away = abs(
            (ramp(rng, PAGE, angle) + clouds(rng, PAGE, 90) * rng.uniform(0, 0.6) + pitch / 2) % pitch - pitch / 2
        )
        grey = grey * (1 - max(contrast, 0.2) * rng.uniform(0.08, 0.4) * np.exp(-((away / rng.uniform(0.7, 2.2)) ** 2)))
    return grey


def surround(rng, grey, ink, side):
    """The page ends: at the scanner's dark or light bed, at the edges of the other leaves, or in a gutter."""
    straight = rng.random() < 0.35
    angle = np.pi / 2 * side + (0 if straight else rng.normal(0, 0.03))
    beyond = ramp(rng, PAGE, angle) + (
        0 if straight else between(rng, 0.15, 3) * clouds(rng, PAGE, between(rng, 6, 80))
    )
    bed = rng.choice([0, rng.uniform(0, 0.15), rng.uniform(0, 0.4), rng.uniform(0.3, 1)])
    bed = bed * (1 + 0.05 * clouds(rng, PAGE, 30)) + (bed > 0) * between(rng, 0.003, 0.04) * clouds(rng, PAGE, 1.5)
    if rng.random() < 0.45:
        stripes = np.interp(
            beyond, np.arange(0, PAGE, pitch := rng.uniform(1.5, 6)), rng.random(int(np.ceil(PAGE / pitch)))
        )
        leaves = np.median(grey) * rng.uniform(0.6, 1) * (1 - rng.uniform(0.2, 0.8) * stripes**2)
        bed = np.where(beyond < rng.uniform(8, 90), leaves * (1 + 0.06 * clouds(rng, PAGE, 5)), bed)
    if rng.random() < 0.4:
        grey = grey * (1 - rng.uniform(0.2, 0.75) * np.exp(-abs(beyond) / between(rng, 3, 50)))
    outside = step(beyond, 1 if straight else between(rng, 1, 8))
    return grey * (1 - outside) + bed * outside, ink & (outside < 0.5)


@functools.lru_cache(maxsize=BATCH)
def damaged(data, number):
    rng = np.random.default_rng([2, number])
    grey, ink, contrast = real(rng, data) if (labelled := rng.random() < 0.72) else rendered(rng, data)
    clean = grey.min() == 0 and np.isin(grey, (0, 1)).all()

    def chance(share):
        return rng.random() < share * (0.5 if labelled else 0 if clean else 1.2)

    if chance(0.5):  # as another channel of coloured ink would be
        power = between(rng, 0.55, 1.8)
        grey, contrast = grey.clip(0) ** power, 1 - (1 - min(contrast, 0.97)) ** power
    if chance(0.35):  # fading, all over or in places
        paper = ndimage.uniform_filter(ndimage.maximum_filter(halve(grey), 9), 15).repeat(2, 0).repeat(2, 1)
        keep = min(max(rng.uniform(0.3, 0.8), 0.16 / max(contrast, 0.01)), 1)
        local = keep + (1 - keep) * step(clouds(rng, PAGE, 130), 1) if rng.random() < 0.6 else keep
        grey, contrast = paper + local * (grey - paper), contrast * np.max(local)
    elif chance(0.6):
        grey = bleed(rng, data, grey, contrast)
    if chance(0.3):
        grey = stain(rng, grey)
    if chance(0.12):
        grey = ruled(rng, grey, contrast)
    if chance(0.2):  # a shadow, or a coloured band
        across = ramp(rng, PAGE, 0 if rng.random() < 0.3 else None)
        across = rng.uniform(15, 80) - abs(across) if rng.random() < 0.4 else across
        grey = grey * (1 - rng.uniform(0.15, 0.6) * step(across, between(rng, 0.5, 200)))
    if chance(0.3):
        (grey, ink), contrast = defocus(rng, grey, ink), 0.85 * contrast
    if not clean:
        grey = grey * min(between(rng, 0.7, 1.35), 1.03 / np.quantile(grey[::4, ::4], 0.85))
    for side in rng.integers(4) + np.arange(rng.integers(1, 3) * (rng.random() < 0.14)):
        grey, ink = surround(rng, grey, ink, side)
    if chance(0.4):
        grey = grey + between(rng, 0.003, 0.03 + 0.07 * contrast) * clouds(rng, PAGE, 1 + (rng.random() < 0.3))
    if not ink.any() and chance(0.4):
        grey = grey + between(rng, 0.02, 0.1) * rng.standard_normal(grey.shape)
    grey = np.float32(jpeg(grey, rng.uniform(30, 95)) if chance(0.2) else grey.clip(0, 1))
    depth, seen, _ = mrf.documents.relief(grey, False)
    return grey, depth, ink, max(seen, contrast * (rng.random() < 0.8)) * between(rng, 0.85, 1.15)


def example(data, n):
    """Two steps in a row take opposite corners of the same pages."""
    grey, depth, ink, contrast = damaged(data, n // (2 * BATCH) * BATCH + n % BATCH)
    rng = np.random.default_rng([3, n])
    top, left = abs((PAGE - SIDE) * (n // BATCH % 2) - rng.integers(-8, 40, 2).clip(0))
    turns = rng.integers(1, 4) if rng.random() < 0.08 else 0
    grey, depth, ink = (np.rot90(g[top : top + SIDE, left : left + SIDE], turns) for g in (grey, depth, ink))
    given = {"page": grey, "depth": depth, "contrast": np.float32(contrast), "negative": np.False_}
    return given, np.where(ink, np.float32(1), np.float32(-1))


def objective(energy, truth, key):
    """The root keeps the few hopeless windows from drowning the rest."""
    return (mean_field(energy, truth, key) + 0.02) ** 0.5
