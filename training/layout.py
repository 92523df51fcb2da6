"""Whole pages with exact truth: blocks of content, printed on a sheet."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from . import contents
from .contents import KINDS, hue_of
from .textures import between, clouds, pick

SMALLEST_BLOCK = 14
WHOLE_PAGE = 0.15
"""The share of pages that have one kind of content only."""


@dataclass
class Sheet:
    """A page and its truth.

    Attributes:
        colour: `(rows, columns, 3)`.
        cover: the share of each pixel that is ink.
        unsure: 1 where ink and paper would both be fair.
        outside: 1 off the sheet.
        contrast: how far the main ink lies below the paper, as a share of it.
        needs_colour: whether some marks differ from their ground only in hue.
    """

    colour: np.ndarray
    cover: np.ndarray
    unsure: np.ndarray
    outside: np.ndarray
    contrast: float = 0.8
    needs_colour: bool = False

    @classmethod
    def of(cls, colour):
        return cls(np.asarray(colour, np.float32), *np.zeros((3, *colour.shape[:2]), np.float32))

    @property
    def shape(self):
        return self.cover.shape

    def ink(self):
        """The truth. A hairline that covers less than half of a pixel is kept, and so is a narrow gap."""
        middle = (ndimage.maximum_filter(self.cover, 3) + ndimage.minimum_filter(self.cover, 3)) / 2
        return self.cover > np.clip(0.95 * middle, 0.2, 0.68)

    def print(self, box, layers):
        colour, cover = self.colour[box], self.cover[box]
        paper = colour.copy()
        for layer in layers:
            share = np.asarray(layer.cover, np.float32)[..., None]
            if layer.opaque:
                self.needs_colour = True
                colour += share * (paper * layer.colour - colour)
            else:
                colour *= 1 - share * (1 - layer.colour)
            np.maximum(cover, layer.cover if layer.ink is None else layer.ink, out=cover)
            np.maximum(self.unsure[box], layer.unsure, out=self.unsure[box])

    def fill(self, rng, box, kind, em, case):
        self.print(box, kind(rng, self.cover[box].shape, em, case))


def blank(rng, shape):
    """White, aged or coloured paper."""
    white = np.ones(3, np.float32)
    aged = 1 - rng.uniform(0.05, 0.55) * np.float32([0.15, rng.uniform(0.4, 0.6), 1])
    colour = pick(rng, [white, aged, hue_of(rng, rng.uniform(0.6, 0.95), rng.uniform(0.1, 0.6))], [5, 4, 1])
    scales = between(rng, 1, 4), 12, 70
    grain = sum(between(rng, 0.002, 0.025) * clouds(rng, shape, scale) for scale in scales) * (rng.random() < 0.75)
    return Sheet.of(colour * (1 + grain[..., None]))


def blocks(rng, box, em, splits):
    """The box, cut across or down up to `splits` times over."""
    sides = [span.stop - span.start for span in box]
    axis = int(rng.random() < 0.35 * sides[1] / sides[0])
    gap = round(em * between(rng, 0.2, 2))
    if splits == 0 or sides[axis] < 2 * max(SMALLEST_BLOCK, 1.3 * em) + gap or rng.random() < 0.12:
        return [box]
    least = round(max(SMALLEST_BLOCK, 1.3 * em))
    cut = box[axis].start + round(rng.uniform(least, sides[axis] - least - gap))
    parts = slice(box[axis].start, cut), slice(cut + gap, box[axis].stop)
    halves = [(part, box[1]) if axis == 0 else (box[0], part) for part in parts]
    return [block for half in halves for block in blocks(rng, half, em, splits - 1)]


def compose(rng, sheet, em, case, kinds=KINDS, emptiness=0.12):
    """Print random blocks on the sheet, with type of about `em` pixels."""
    margins = [round(side * between(rng, 0.01, 0.25)) * (rng.random() < 0.6) for side in 2 * sheet.shape]
    top, left, bottom, right = margins
    area = slice(top, sheet.shape[0] - bottom), slice(left, sheet.shape[1] - right)
    for box in blocks(rng, area, em, 0 if rng.random() < WHOLE_PAGE else rng.integers(1, 5)):
        if rng.random() < emptiness:
            continue
        kind = pick(rng, list(kinds), list(kinds.values()))
        if kind is contents.reversed_text and rng.random() < 0.6:  # it bleeds off the edges that it is near
            box = tuple(
                slice(0 if own.start == whole.start else own.start, None if own.stop == whole.stop else own.stop)
                for own, whole in zip(box, area, strict=True)
            )
        sheet.fill(rng, box, kind, max(em * np.exp(rng.normal(0, 0.2)), contents.SMALLEST), case)
    return sheet
