"""Examples for `learned_denoise`: binary pages with flipped pixels, one-sided specks, small blots or grey noise."""

import numpy as np
from PIL import Image

import mrftext as mrf

from . import sources
from .textures import between, clouds, jpeg, ramp, window
from .typeset import impression

SIDE = 96
LEVELS = [(32, 1, 1), (48, 1, 1), (64, 1, 0)]


def fresh():
    return {"unet": mrf.new_unet(1, 2, 3, LEVELS)}


def clean(rng, data):
    kind = rng.random()
    if kind < 0.45:
        pose = (1.0, 0.0) if rng.random() < 0.5 else (between(rng, 0.7, 1.5), rng.normal(0, 0.02))
        return sources.inked(rng, lambda: window(rng, sources.book(rng, data), SIDE, *pose)) > rng.uniform(0.35, 0.65)
    if kind < 0.55:
        return sources.inked(rng, lambda: window(rng, sources.manuscript(rng, data).ink, SIDE)) > 0.5
    if kind < 0.56:  # a dithered picture
        tone = np.uint8(np.clip(128 + 70 * clouds(rng, SIDE, 30), 0, 255))
        return np.asarray(Image.fromarray(tone).convert("1"))
    em = between(rng, 32, 60) if rng.random() < 0.6 else between(rng, 14, 130)
    return impression(rng, SIDE, em, wear=rng.random() < 0.8) > 0.5


def example(data, n):
    rng = np.random.default_rng([4, n])
    ink = clean(rng, data)
    if rng.random() < 0.06:
        ink = np.rot90(ink, rng.integers(1, 4))
    if rng.random() < 0.06:  # reversed type, or a black border
        ink = rng.choice([np.logical_xor, np.logical_or])(ink, ramp(rng, SIDE, np.pi / 2 * rng.integers(4)) > 0)
    kind = rng.random()
    rate = (
        0
        if kind < 0.05
        else between(rng, 0.0005, 0.03)
        if kind < 0.15
        else rng.uniform(0.01, 0.2 + 0.12 * (kind > 0.8))
    )
    flips, kind = rng.random(ink.shape) < rate, rng.random()
    if kind < 0.06:
        flips &= ink if rng.random() < 0.3 else ~ink
    elif kind < 0.12:
        flips |= np.roll(flips & (rng.random(ink.shape) < 0.4), 1, rng.integers(2))
    page = np.float32(ink == flips)
    if rng.random() < 0.1:
        page = page + between(rng, 0.02, 0.4) * rng.standard_normal(ink.shape, np.float32)
    elif rng.random() < 0.04:
        page = jpeg(page, rng.uniform(40, 95))
    measured = mrf.documents.flip_rate(page < 0.5)
    given = {"page": page, "dark": 0.0, "light": 1.0, "rate": np.float32(measured), "negative": np.False_}
    return given, np.where(ink, np.float32(1), np.float32(-1))
