"""Lines of text at any size, as a cover of ink from 0 to 1."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from .textures import between, pick, tiled
from .typeset import STYLES, face, words

MOST_LINES, LONGEST_LINE = 7, 26
"""A larger block repeats a tile of this many lines, each this many ems long."""
LEAST_RENDERED = 40
"""Smaller type is drawn at a multiple of its size and reduced, so that it has no hinting."""


class Typecase(NamedTuple):
    """The faces that a page may use. `styles` are as in `typeset.STYLES`; the others are names."""

    styles: list
    hairline: str
    black: str
    typewriter: str
    script: str


TRAINING = Typecase(
    STYLES,
    hairline="Lato-Hairline Lato-Thin Lato-Light Lato-ThinItalic cmunrm OldStandard-Regular NimbusMonoPS-Regular",
    black="Lato-Black Lato-BlackItalic DejaVuSerif-Bold URWBookman-Demi LiberationSans-Bold C059-Bold",
    typewriter="NimbusMonoPS-Regular NimbusMonoPS-Bold LiberationMono-Regular DejaVuSansMono cmuntt",
    script="DancingScript-Regular Breip dkg Ecolier-court Joscelyn-Regular Kristi Rufscript010 SteveHand",
)
UNSEEN = Typecase(
    [(1, "", "STIXGeneral Caladea-Regular Vollkorn-Regular Cantarell-Regular")],
    hairline="Cantarell-Thin Cantarell-Light",
    black="Cantarell-ExtraBold Vollkorn-Black",
    typewriter="Inconsolata",
    script="Vollkorn-Italic Caladea-Italic",
)
"""For scoring. Debian has them in fonts-cantarell, fonts-crosextra-caladea, fonts-inconsolata and fonts-vollkorn."""


class Type(NamedTuple):
    """A face at a size, in pixels to the em. `letters` is a range of characters, or empty for Latin."""

    name: str
    em: float
    letters: str = ""

    @classmethod
    def any(cls, rng, case, em):
        _, letters, names = pick(rng, case.styles, [style[0] for style in case.styles])
        return cls(rng.choice(names.split()), em, letters)

    @classmethod
    def among(cls, rng, names, em):
        return cls(rng.choice(names.split()), em)


def lines(rng, shape, kind, leading=None, length=None):
    """Whole lines from the top of the block, `leading` ems apart, and up to `length` ems long if that is given."""
    pitch = max(round(kind.em * (leading or between(rng, 1.05, 1.7))), 1)
    count = max(int((shape[0] - 1.1 * kind.em) / pitch) + 1, 1)
    width = min(shape[1], round(LONGEST_LINE * kind.em))
    height = min(count, MOST_LINES) * pitch + math.ceil(kind.em / 2) * (count <= MOST_LINES)
    fine = math.ceil(LEAST_RENDERED / kind.em)
    font, text = face(kind.name, round(fine * kind.em)), words(rng, kind.letters)
    image = Image.new("L", (fine * width, fine * min(height, shape[0])))
    draw = ImageDraw.Draw(image)
    for line in range(min(count, MOST_LINES)):
        ragged = rng.uniform(0.2, 1) if length or rng.random() < 0.12 else 1
        end = ragged * min(image.width, (length or math.inf) * font.size)
        chosen = next(text)
        while font.getlength(chosen) < end:
            chosen += " " + next(text)
        while len(chosen) > 1 and font.getlength(chosen) > end:
            chosen = chosen[:-1]
        baseline = fine * (line * pitch + min(0.83 * kind.em, 0.9 * shape[0])) + rng.integers(fine)
        draw.text((0, baseline), chosen, 255, font, "ls")
    tile = np.asarray(image.reduce(fine), np.float32) / 255
    cover = np.zeros(shape, np.float32)
    rows = min(shape[0], count * pitch if count > MOST_LINES else height)
    columns = width if length else shape[1]
    cover[:rows, :columns] = tiled(tile, (rows, columns))
    return cover


def dotted(rng, shape, case, em):
    """From a printer with a few pins, or from the square heaters of a till."""
    pitch = max(em / rng.uniform(7, 13), 1.0)
    grid = [math.ceil(side / pitch) + 1 for side in shape]
    pins = lines(rng, grid, Type.among(rng, case.typewriter, em / pitch)) > 0.3
    down, across = ((np.arange(side, dtype=np.float32) + 0.5) / pitch for side in shape)
    fired = pins[down.astype(int)][:, across.astype(int)]
    if pitch < 2 or rng.random() < 0.3:
        return np.float32(fired)
    from_centre = np.hypot(down[:, None] % 1 - 0.5, across % 1 - 0.5)
    return fired * np.clip(0.5 + pitch * (rng.uniform(0.36, 0.6) - from_centre), 0, 1)
