"""Marks that are not text, as a cover of ink from 0 to 1. `em` is the size of the page's type, in pixels."""

import math

import numpy as np
from PIL import Image, ImageDraw

from .textures import between, clouds, ramp

FINE = 3
"""Marks are drawn this many times too large, and reduced."""


class Canvas:
    def __init__(self, shape):
        self.rows, self.columns = shape
        self.image = Image.new("L", (FINE * self.columns, FINE * self.rows))
        self.draw = ImageDraw.Draw(self.image)

    def line(self, points, width):
        """Through `(x, y)` points."""
        self.draw.line((FINE * np.ravel(points)).tolist(), 255, max(round(FINE * width), 1))

    def across(self, y, width, dash=None):
        """`dash` is the length of a dash and the distance from one to the next."""
        length, pitch = dash or (self.columns, self.columns)
        for x in np.arange(0, self.columns, pitch):
            self.line([x, y, x + length, y], width)

    def down(self, x, width):
        self.line([x, 0, x, self.rows], width)

    def ellipse(self, x, y, across, down, width=None):
        """Filled, unless the `width` of its outline is given."""
        box = [FINE * value for value in (x - across, y - down, x + across, y + down)]
        self.draw.ellipse(box, *((None, 255, max(round(FINE * width), 1)) if width else (255,)))

    def cover(self):
        return np.asarray(self.image.reduce(FINE), np.float32) / 255


def rule_width(rng, em):
    return max(em * between(rng, 0.015, 0.14), rng.uniform(0.65, 1.3))


def rules(rng, shape, em, pitch=None, first=None):
    """Solid or dashed lines across the block."""
    canvas, width = Canvas(shape), rule_width(rng, em)
    pitch = pitch or em * between(rng, 1, 7)
    dash = np.array([rng.uniform(1, 5), 7]) * width if rng.random() < 0.15 else ()
    for y in np.arange(first or rng.uniform(0.1, 0.9) * min(pitch, shape[0]), shape[0], pitch):
        canvas.across(y, width, tuple(dash))
    return canvas.cover()


def grid(rng, shape, em, down, across):
    """Lines these distances apart. Every fifth may be heavier."""
    canvas, width = Canvas(shape), min(rule_width(rng, em), down / 4)
    heavy = 2.2 * width if rng.random() < 0.35 else width
    for n, y in enumerate(np.arange(heavy, shape[0], down)):
        canvas.across(y, width if n % 5 else heavy)
    for n, x in enumerate(np.arange(heavy, shape[1], across)):
        canvas.down(x, width if n % 5 else heavy)
    return canvas.cover()


def leaders(rng, shape, em, pitch):
    """Rows of full stops on the baselines."""
    canvas, radius = Canvas(shape), max(em * rng.uniform(0.04, 0.075), 0.55)
    gap = radius * rng.uniform(3.5, 11)
    for y in np.arange(0.78 * em, shape[0], pitch):
        for x in np.arange(gap, shape[1], gap):
            canvas.ellipse(x, y, radius, radius)
    return canvas.cover()


def music(rng, shape, em):
    canvas, space = Canvas(shape), max(em * rng.uniform(0.35, 0.7), 3.5)
    thin = max(space * rng.uniform(0.07, 0.17), 0.7)
    for top in np.arange(min(2 * space, shape[0] / 8), shape[0] - space, space * rng.uniform(8, 12)):
        for n in range(5):
            canvas.across(top + n * space, thin)
        x, tip = 2 * space, None
        while x < shape[1]:
            y = top + space * rng.integers(-1, 10) / 2
            canvas.ellipse(x, y, 0.65 * space, 0.48 * space, 1.5 * thin if rng.random() < 0.2 else None)
            last, tip = tip, (x + 0.6 * space, y - 3.2 * space)
            canvas.line([tip[0], y, *tip], thin)
            if last and rng.random() < 0.4:
                canvas.line([last, tip], 0.45 * space)
            x += space * rng.uniform(2, 5)
            if rng.random() < 0.15:
                canvas.line([x - space, top, x - space, top + 4 * space], 1.4 * thin)
    return canvas.cover()


def _modules(bits, module, shape):
    """The cells of `bits`, each `module` pixels a side, in the block's corner."""
    rows, columns = (min(round(n * module), side) for n, side in zip(bits.shape, shape, strict=True))
    box = (0, 0, min(columns / module, bits.shape[1]), min(rows / module, bits.shape[0]))
    fine = Image.fromarray(np.uint8(255 * bits)).resize((FINE * columns, FINE * rows), Image.Resampling.NEAREST, box)
    cover = np.zeros(shape, np.float32)
    cover[:rows, :columns] = np.asarray(fine.reduce(FINE)) / 255
    return cover


def barcode(rng, shape, em):
    widths = rng.integers(1, 5, 2 * rng.integers(20, 50) + 1)
    bars = np.repeat(np.arange(len(widths)) % 2 == 0, widths)
    return _modules(np.tile(bars, (rng.integers(20, 90), 1)), max(em * between(rng, 0.06, 0.2), 1.2), shape)


def qr_code(rng, shape, em):
    side = 21 + 4 * rng.integers(8)
    bits = rng.random((side, side)) < 0.5
    ring = np.abs(np.indices((7, 7)) - 3).max(axis=0) != 2
    bits[:8, :8] = bits[-8:, :8] = bits[:8, -8:] = False
    bits[:7, :7] = bits[-7:, :7] = bits[:7, -7:] = ring
    return _modules(bits, max(em * between(rng, 0.12, 0.6), 2), shape)


def rings(rng, shape, em):
    """A stamp's border."""
    canvas, width = Canvas(shape), 2 * rule_width(rng, em)
    for share in 0.48, rng.uniform(0.3, 0.45):
        canvas.ellipse(shape[1] / 2, shape[0] / 2, share * shape[1], share * shape[0], width)
    return canvas.cover()


def sketch(rng, shape, em):
    """Curves and straight lines, as from a pen or a plotter."""
    canvas, width = Canvas(shape), rule_width(rng, em)
    for _ in range(rng.integers(3, 25)):
        turning = rng.normal(0, between(rng, 0.01, 0.3), 60).cumsum() * 0.25 * (rng.random() < 0.75)
        heading = rng.uniform(0, 2 * np.pi) + turning.cumsum()
        steps = max(shape) * between(rng, 0.002, 0.02) * np.column_stack([np.cos(heading), np.sin(heading)])
        canvas.line(rng.random(2) * shape[::-1] + steps.cumsum(axis=0), width * rng.uniform(1, 1.7))
    return canvas.cover()


def contours(field, width):
    """Lines where the `field` is a whole number."""
    slope = np.hypot(*np.gradient(field)) + 1e-6
    return np.clip(0.5 + width / 2 - abs(field - np.rint(field)) / slope, 0, 1)


def engraved(rng, tone, pitch):
    """Wavy lines that swell where `tone` is dark, crossed in the deepest shade."""
    cover = np.zeros(tone.shape, np.float32)
    for darkness in 1 - tone, 0.9 - 1.6 * tone:
        phase = (ramp(rng, tone.shape) + 2 * pitch * clouds(rng, tone.shape, 25 * pitch)) / pitch
        lines = np.clip(0.5 + pitch * (0.45 * darkness - abs(phase - np.rint(phase))), 0, 1)
        cover = np.maximum(cover, lines * (darkness > 0.15))
    return cover


def screened(tone, pitch):
    """A halftone's dots, at 45 degrees."""
    down, across = (np.arange(side, dtype=np.float32) * math.pi * math.sqrt(2) / pitch for side in tone.shape)
    spot = (1 + np.cos(down)[:, None] * np.cos(across)) / 2
    return np.clip(0.5 + 0.7 * pitch * (1 - tone - spot), 0, 1)
