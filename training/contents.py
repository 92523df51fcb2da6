"""The kinds of content on an everyday page. Each is `kind(rng, shape, em, case)`, and gives a list of `Layer`."""

import colorsys
import functools
from typing import Any, NamedTuple

import numpy as np
import skimage.data
from PIL import Image

from . import drawing
from .lettering import Type, dotted, lines
from .textures import between, blurred, clouds, pick, step
from .typeset import worn

LUMA = np.float32([0.299, 0.587, 0.114])
SMALLEST, LARGEST = 6, 600
"""Type, in pixels to the em."""
PHOTOGRAPHS = ["astronaut", "camera", "chelsea", "coffee", "coins", "rocket", "immunohistochemistry", "horse"]


class Layer(NamedTuple):
    """One impression.

    Attributes:
        cover: from 0 to 1.
        colour: the share of red, green and blue that it lets through, for all pixels or for each.
        ink: how much of it the truth has: all that it covers by default, and 0 for a tint.
        unsure: where ink and paper would both be fair.
        opaque: whether it hides what lies under it.
    """

    cover: Any
    colour: Any
    ink: Any = None
    unsure: Any = False
    opaque: bool = False


def hue_of(rng, grey, saturation):
    """A random hue with about this grey."""
    hue = rng.choice([0.0, 0.03, 0.62, 0.66, 0.75, 0.35, rng.random(), rng.random()]) + rng.normal(0, 0.015)
    colour = np.float32(colorsys.hsv_to_rgb(hue % 1, saturation, 1))
    full = colour @ LUMA
    return colour * grey / full if grey < full else 1 - (1 - colour) * (1 - grey) / max(1 - full, 1e-3)


def dark_ink(rng):
    return hue_of(rng, between(rng, 0.03, 0.33), rng.uniform(0, 0.3))


def coloured_ink(rng):
    return hue_of(rng, rng.uniform(0.15, 0.7), rng.uniform(0.5, 1))


def pale_ink(rng):
    return hue_of(rng, rng.uniform(0.45, 0.8), rng.uniform(0, 0.15))


def any_ink(rng):
    return pick(rng, [dark_ink, coloured_ink, pale_ink], [7, 2, 1.2])(rng)


def mottled(rng, colour, shape, em, amount):
    """An ink that took unevenly."""
    uneven = amount * (clouds(rng, shape, between(rng, 1.1, 3 + em / 10)) + 0.7 * clouds(rng, shape, 3 * em))
    return (1 - (1 - colour) * np.clip(1 + uneven, 0.4, 1.5)[..., None]).clip(0.02)


def prose(rng, shape, em, case):
    cover = lines(rng, shape, Type.any(rng, case, em))
    return worn(rng, cover, em, rng.random()) if em > 16 and rng.random() < 0.3 else cover


def text(rng, shape, em, case):
    return [Layer(prose(rng, shape, em, case), dark_ink(rng))]


def small_print(rng, shape, em, case):
    return text(rng, shape, max(em * rng.uniform(0.4, 0.7), SMALLEST), case)


def hairline_type(rng, shape, em, case):
    size = max(em * between(rng, 1, 3), 20)
    return [Layer(lines(rng, shape, Type.among(rng, case.hairline, size)), dark_ink(rng))]


def headline(rng, shape, em, case):
    size = np.clip(shape[0] * rng.uniform(0.45, 1.25), SMALLEST, LARGEST)
    kind = Type.among(rng, case.black, size) if rng.random() < 0.6 else Type.any(rng, case, size)
    colour = dark_ink(rng) if rng.random() < 0.7 else coloured_ink(rng)
    return [Layer(lines(rng, shape, kind), mottled(rng, colour, shape, size, between(rng, 0.003, 0.06)))]


def coloured_text(rng, shape, em, case):
    """Alone, or in turns with black."""
    cover = prose(rng, shape, em, case)
    chosen = clouds(rng, (shape[0], 1), 1.5 * em) + clouds(rng, (1, shape[1]), 6 * em) > rng.uniform(-2, 0.7)
    return [Layer(cover * chosen, coloured_ink(rng)), Layer(cover * ~chosen, dark_ink(rng))]


def _form(rng, shape, em, case, entries, colour):
    """Black lines of print, with paler `entries` between them."""
    leading = 2 * round(em * rng.uniform(1.15, 1.8)) / em
    written = np.roll(lines(rng, shape, entries, leading), round(leading * em / 2), axis=0)
    layers = [Layer(written, mottled(rng, colour, shape, em, between(rng, 0.02, 0.2)))]
    if rng.random() < 0.6:
        layers.append(Layer(lines(rng, shape, Type.any(rng, case, em), leading), dark_ink(rng)))
    return layers


def pale_typing(rng, shape, em, case):
    kind = Type.among(rng, case.typewriter, em) if rng.random() < 0.6 else Type.any(rng, case, em)
    return _form(rng, shape, em, case, kind, pale_ink(rng))


def pencil(rng, shape, em, case):
    colour = pale_ink(rng) if rng.random() < 0.6 else coloured_ink(rng)
    return _form(rng, shape, em, case, Type.among(rng, case.script, max(1.3 * em, 14)), colour)


def dot_matrix(rng, shape, em, case):
    return [Layer(dotted(rng, shape, case, max(em, 10)), mottled(rng, any_ink(rng), shape, em, 0.08))]


def thermal(rng, shape, em, case):
    """Faded, with streaks from weak heaters."""
    strength = rng.uniform(0.3, 0.85) * np.clip(1 + 0.2 * clouds(rng, (1, shape[1]), between(rng, 1, em)), 0.5, 1.15)
    return [Layer(dotted(rng, shape, case, max(em, 10)), 1 - strength[..., None] * np.float32([1, 1, 0.92]))]


def rules(rng, shape, em, case):
    turned = rng.random() < 0.3
    cover = drawing.rules(rng, shape[::-1], em).T if turned else drawing.rules(rng, shape, em)
    return [Layer(cover, any_ink(rng))]


def squared_paper(rng, shape, em, case):
    pitch = max(em * between(rng, 0.4, 2), 5)
    colour = hue_of(rng, rng.uniform(0.2, 0.72), rng.uniform(0, 0.7))
    written = lines(rng, shape, Type.among(rng, case.script, max(1.3 * em, 14)), 2) * (rng.random() < 0.5)
    return [Layer(drawing.grid(rng, shape, em, pitch, pitch), colour), Layer(written, dark_ink(rng))]


def table(rng, shape, em, case):
    down, across = round(em * rng.uniform(1.3, 3)), round(em * rng.uniform(3, 12))
    entries = lines(rng, shape, Type.any(rng, case, em), down / em)
    entries = np.roll(entries, round((down - em) / 2), axis=0) * (abs(np.arange(shape[1]) / across % 1 - 0.5) < 0.35)
    return [Layer(drawing.grid(rng, shape, em, down, across), any_ink(rng)), Layer(entries, dark_ink(rng))]


def leaders(rng, shape, em, case):
    pitch = round(em * rng.uniform(1.1, 2))
    entries = lines(rng, shape, Type.any(rng, case, em), pitch / em, length=0.4 * shape[1] / em)
    dots = drawing.leaders(rng, shape, em, pitch) * (np.arange(shape[1]) > 0.35 * shape[1])
    return [Layer(np.maximum(entries, dots), dark_ink(rng))]


def underlined(rng, shape, em, case):
    pitch = round(em * rng.uniform(1.2, 2))
    under = drawing.rules(rng, shape, em, pitch, em * rng.uniform(0.92, 1.1))
    return [Layer(lines(rng, shape, Type.any(rng, case, em), pitch / em), any_ink(rng)), Layer(under, any_ink(rng))]


def music(rng, shape, em, case):
    return [Layer(drawing.music(rng, shape, em), dark_ink(rng))]


def barcode(rng, shape, em, case):
    return [Layer(drawing.barcode(rng, shape, em), dark_ink(rng))]


def qr_code(rng, shape, em, case):
    return [Layer(drawing.qr_code(rng, shape, em), dark_ink(rng))]


def stamp(rng, shape, em, case):
    middle = np.hypot(*np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")) < 0.6
    cover = np.maximum(drawing.rings(rng, shape, em), middle * lines(rng, shape, Type.among(rng, case.black, 1.2 * em)))
    turned = np.asarray(Image.fromarray(cover).rotate(rng.normal(0, 15), Image.Resampling.BILINEAR))
    return [Layer(turned, mottled(rng, coloured_ink(rng), shape, em, between(rng, 0.05, 0.25)))]


def line_drawing(rng, shape, em, case):
    return [Layer(drawing.sketch(rng, shape, em), mottled(rng, any_ink(rng), shape, em, between(rng, 0.01, 0.2)))]


def tint(rng, darkest=0.55):
    return hue_of(rng, rng.uniform(darkest, 0.95), rng.random() * (rng.random() < 0.75))


def land_map(rng, shape, em, case):
    """Tinted countries with borders and names."""
    height = 0.7 * clouds(rng, shape, max(12 * em, 60)) + 0.06 * clouds(rng, shape, max(em, 6))
    colours = np.array([tint(rng) for _ in range(5)])[np.floor(height).astype(int) % 5]
    names = lines(rng, shape, Type.any(rng, case, max(0.8 * em, SMALLEST)), 3) * (clouds(rng, shape, 7 * em) > 0.3)
    borders = drawing.contours(height, drawing.rule_width(rng, em))
    return [Layer(1.0, colours, ink=0.0), Layer(borders, any_ink(rng)), Layer(names, dark_ink(rng))]


def bar_chart(rng, shape, em, case):
    """Dark bars are ink, and pale ones keep their outlines."""
    layers, rows, columns = [], *np.indices(shape, sparse=True)
    width, line = max(em * between(rng, 1, 6), shape[1] / 8), max(drawing.rule_width(rng, em), 1)
    for left in np.arange(0.2 * width, shape[1] - width, 1.4 * width):
        top = rng.uniform(0, 0.8) * shape[0]
        inset = np.minimum(np.minimum(columns - left, left + width - columns), np.minimum(rows - top, shape[0] - rows))
        colour = hue_of(rng, rng.uniform(0.05, 0.85), rng.random())
        bar, grey = step(np.float32(inset), 1), colour @ LUMA
        layers.append(Layer(bar, colour, bar * (grey < 0.5), (inset > line) & (0.38 < grey < 0.62)))
        if grey > 0.38:
            layers.append(Layer(bar - step(np.float32(inset) - line, 1), dark_ink(rng)))
    return layers


def reversed_text(rng, shape, em, case):
    """The band is ink, and its letters are paper."""
    size = np.clip(em * between(rng, 0.9, 3), 9, max(min(0.7 * shape[0], shape[1] / 6), 9))
    kind = Type.among(rng, case.black, size) if rng.random() < 0.3 else Type.any(rng, case, size)
    top, left = (
        min(round(size * between(rng, 0.15, most)), side // 5) for side, most in zip(shape, (2, 8), strict=True)
    )
    inner = shape[0] - 2 * top, shape[1] - 2 * left
    length = between(rng, 4, 25) if rng.random() < 0.5 else None
    letters = np.pad(lines(rng, inner, kind, length=length), [(top, top), (left, left)])
    colour = dark_ink(rng) if rng.random() < 0.55 else hue_of(rng, rng.uniform(0.12, 0.6), rng.random())
    yellow = Layer(letters * (rng.random() < 0.1), np.float32([1, 0.92, 0.3]), ink=0.0)
    return [Layer(1 - letters, mottled(rng, colour, shape, em, between(rng, 0.003, 0.05))), yellow]


def tinted_box(rng, shape, em, case):
    """Or the striped rows of a table."""
    stripes = np.float32(np.arange(shape[0])[:, None] // (2 * em) % 2 == 0) if rng.random() < 0.25 else 1.0
    margin = min(round(em / 2), min(shape) // 4)
    letters = np.pad(prose(rng, [side - 2 * margin for side in shape], em, case), margin)
    return [Layer(stripes, tint(rng, 0.4), ink=0.0), Layer(letters, dark_ink(rng))]


def highlighter(rng, shape, em, case):
    pitch = round(1.4 * em)
    marked = (np.arange(shape[0])[:, None] % pitch < 1.1 * em) & (clouds(rng, shape, 6 * em) > 0)
    colour = np.float32(pick(rng, [(1, 1, 0.3), (0.5, 1, 0.4), (1, 0.5, 0.75), (1, 0.7, 0.3), (0.5, 0.85, 1)], [1] * 5))
    letters = lines(rng, shape, Type.any(rng, case, em), pitch / em)
    return [Layer(blurred(marked, 0.03 * em), colour, ink=0.0), Layer(letters, dark_ink(rng))]


def colour_on_colour(rng, shape, em, case):
    """Letters with about the grey of their ground."""
    grey = rng.uniform(0.42, 0.7)
    ground, letters = (hue_of(rng, grey * share, rng.uniform(0.6, 1)) for share in (1, rng.uniform(0.7, 1.06)))
    if np.linalg.norm(ground - letters) < 0.4:
        letters = dark_ink(rng)
    cover = lines(rng, shape, Type.any(rng, case, max(em, 14)))
    return [Layer(1.0, ground, ink=0.0), Layer(cover, letters, opaque=True)]


@functools.cache
def _photograph(name):
    return Image.fromarray(getattr(skimage.data, name)()).convert("RGB")


def scene(rng, shape):
    """A part of a photograph, in any orientation and colours."""
    image = _photograph(rng.choice(PHOTOGRAPHS)).transpose(rng.integers(7))
    scale = min(np.divide(image.size, shape[::-1])) * between(rng, 0.4, 0.99)
    size = scale * np.array(shape[::-1])
    corner = rng.random(2) * (image.size - size)
    part = np.asarray(image.resize(shape[::-1], Image.Resampling.BILINEAR, (*corner, *corner + size)), np.float32) / 255
    part = part[..., rng.permutation(3) if rng.random() < 0.7 else [1, 1, 1]]
    return 0.04 + 0.96 * (part / max(part.max(), 0.3)) ** between(rng, 0.5, 1.2)


def photograph(rng, shape, em, case):
    """Its truth is what a woodcut would keep: the shadows, and the dark side of each edge."""
    colours = scene(rng, shape)
    grey = colours @ LUMA
    margin = 0.38 + 3 * (blurred(grey, 5) - blurred(grey, 0.6)) - grey
    return [Layer(1.0, colours, step(margin, 0.05), abs(margin) < 0.05)]


def halftone(rng, shape, em, case):
    return [Layer(drawing.screened(scene(rng, shape) @ LUMA, max(em * between(rng, 0.08, 0.2), 4)), dark_ink(rng))]


def engraving(rng, shape, em, case):
    tone = scene(rng, shape) @ LUMA
    return [Layer(drawing.engraved(rng, tone, max(em * between(rng, 0.1, 0.3), 3)), dark_ink(rng))]


KINDS = {
    text: 13, small_print: 4, hairline_type: 2, headline: 8, coloured_text: 5, pale_typing: 6, pencil: 4,
    dot_matrix: 1.5, thermal: 3, rules: 2, squared_paper: 2, table: 4, leaders: 1.5, underlined: 1.5, music: 2,
    barcode: 1.2, qr_code: 1, stamp: 3, line_drawing: 3, land_map: 3, bar_chart: 1.5, reversed_text: 11,
    tinted_box: 6, highlighter: 3, colour_on_colour: 5, photograph: 4, halftone: 3, engraving: 3,
}  # fmt: skip
"""How often each is drawn."""
