"""What time and handling do to a sheet. Each function changes it in place."""

import numpy as np
from scipy import ndimage

from .contents import hue_of
from .textures import between, blurred, clouds, ramp, step


def darken(sheet, amount, hue=1.0):
    sheet.colour *= np.clip(1 - np.asarray(amount, np.float32)[..., None] * hue, 0.02, None)


def brown(rng, least=0.0):
    """How much of red, green and blue a stain takes, for one part of grey. Below 0 it is cooler than the paper."""
    tilt = rng.uniform(least, 0.45)
    return np.float32([1 - tilt, 1 + 0.15 * tilt, 1 + 1.8 * tilt])


def fade(rng, sheet):
    """All over, or in places."""
    coarse = np.asarray(sheet.colour[::4, ::4])
    paper = ndimage.uniform_filter(ndimage.maximum_filter(coarse, 7, axes=(0, 1)), 9, axes=(0, 1))
    paper = paper.repeat(4, 0).repeat(4, 1)[: sheet.shape[0], : sheet.shape[1]]
    keep = min(max(rng.uniform(0.3, 0.8), 0.16 / max(sheet.contrast, 0.01)), 1)
    if rng.random() < 0.6:
        keep = keep + (1 - keep) * step(clouds(rng, sheet.shape, between(rng, 100, 400)), 1)[..., None]
    sheet.colour = paper + keep * (sheet.colour - paper)
    sheet.contrast *= float(np.max(keep))


def wash_out(rng, sheet, em):
    """A weak copy, as soft and blotchy as bleed-through. But any darker ink is as soft, and lies elsewhere."""
    paper = np.quantile(sheet.colour[::8, ::8], 0.9, axis=(0, 1)).astype(np.float32)
    patches = rng.uniform(0, 0.45) * clouds(rng, sheet.shape, between(rng, 8, 200))
    grain = rng.uniform(0, 0.35) * clouds(rng, sheet.shape, between(rng, 2, 8))
    keep = between(rng, 0.11, 0.55) * np.exp(patches + grain)
    if rng.random() < 0.5:
        keep *= 1 + rng.uniform(0.5, 2.5) * step(clouds(rng, sheet.shape, between(rng, 100, 400)) - 0.7, 0.5)
    soft = blurred(sheet.colour, rng.uniform(0.1, min(0.055 * em, 2.5)))
    sheet.colour = paper + keep.clip(0.07, 1)[..., None] * (soft - paper)
    sheet.contrast = 0.0


def bleed(rng, sheet, other_side, strongest):
    """The mirrored writing of the other side: always weaker than this side's, patchy, and mostly softer."""
    strength = rng.uniform(0.08, strongest)
    back = np.rot90(other_side[:, ::-1], rng.random() < 0.2)
    back = blurred(back, between(rng, 0.5 + strength, 3))
    patchy = 1 + rng.uniform(0.05, 0.3) * clouds(rng, sheet.shape, between(rng, 8, 80))
    patchy += between(rng, 0.02, 0.18) * clouds(rng, sheet.shape, 3)
    amount = max(sheet.contrast, 0.15) * np.minimum(strength * back * patchy.clip(0), 0.72)
    darken(sheet, amount, brown(rng, -0.3))  # ink that soaks through is browner, and ink that shows through is greyer


def stain(rng, sheet):
    """Blots with a tide line, or small spots of foxing."""
    size = between(rng, 10, 300)
    shape = sum(share * clouds(rng, sheet.shape, scale) for share, scale in [(1, size), (0.15, size / 5), (0.04, 2.5)])
    shape -= rng.uniform(1.5, 2.8) if size < 35 else rng.uniform(0, 1.5)
    edge = between(rng, 4, 40) / size
    dark = step(shape, edge) + rng.uniform(0, 0.5) * np.exp(-np.minimum((shape / edge) ** 2, 30))
    darken(sheet, rng.uniform(0.08, 0.5) * dark, brown(rng))


def faint_ruling(rng, sheet):
    """Too faint to be content."""
    pitch, width = rng.uniform(25, 110), rng.uniform(0.8, 2.2)
    away = abs((ramp(rng, sheet.shape, rng.normal(0, 0.02)) + pitch / 2) % pitch - pitch / 2)
    darken(sheet, max(sheet.contrast, 0.2) * rng.uniform(0.04, 0.18) * np.exp(-(np.minimum(away / width, 6) ** 2)))


def weave(rng, sheet):
    """The lines of laid paper or cloth, or the pixels and moiré of a photographed screen."""
    pitch, angle = between(rng, 2.2, 9), rng.normal(0, 0.1)
    bent = between(rng, 0.3, 10) * clouds(rng, sheet.shape, 250)
    waves = (np.sin(2 * np.pi / pitch * (ramp(rng, sheet.shape, angle + turn) + bent)) for turn in (0, np.pi / 2))
    pattern = sum(rng.random() * wave for wave in waves) * (1 + 0.3 * clouds(rng, sheet.shape, between(rng, 10, 100)))
    darken(sheet, sheet.contrast * between(rng, 0.03, 0.14) * pattern, 1 + rng.normal(0, 0.3, 3).astype(np.float32))


def fold(rng, sheet):
    """A ragged crease, lit on one side."""
    angle = np.pi / 2 * rng.integers(4) + rng.normal(0, 0.03) if rng.random() < 0.7 else None
    across = ramp(rng, sheet.shape, angle) + rng.uniform(0.3, 1.5) * clouds(rng, sheet.shape, between(rng, 10, 80))
    crease = np.exp(-(np.minimum(abs(across) / between(rng, 1.5, 6), 6) ** 2)) * (
        1 + 0.4 * clouds(rng, sheet.shape, 15)
    )
    slope = np.tanh(across / 2) * np.exp(-np.minimum(abs(across) / between(rng, 10, 150), 30))
    darken(sheet, rng.uniform(0, 0.22) * crease + rng.uniform(0.02, 0.15) * slope)


def shadow(rng, sheet):
    """Of a hand or a phone, with a soft edge or a hard one."""
    across = ramp(rng, sheet.shape, 0 if rng.random() < 0.2 else None)
    across = across + between(rng, 1, 80) * clouds(rng, sheet.shape, 300)
    across = rng.uniform(15, 120) - abs(across) if rng.random() < 0.3 else across
    cast = 1 + rng.normal(0, 0.08, 3).astype(np.float32)
    darken(sheet, rng.uniform(0.15, 0.68) * step(across, between(rng, 2, 400)), cast)


def fog(rng, sheet):
    """A photocopier's grainy toner on the paper. Unlike a shadow, it leaves the ink as it was."""
    thickness = step(clouds(rng, sheet.shape, between(rng, 200, 700)) + 0.5, 2.5)
    grain = sum(between(rng, 0.015, 0.07) * clouds(rng, sheet.shape, scale) for scale in (between(rng, 1, 2.5), 8))
    cover = np.clip(rng.uniform(0.3, 0.75) * thickness + np.sqrt(thickness) * grain, 0, 0.9)
    if sheet.contrast > 0.5:  # weaker print would be lost in it
        sheet.colour += (cover[..., None] * np.minimum(rng.uniform(0.1, 0.25) - sheet.colour, 0)).astype(np.float32)


def uneven_light(rng, sheet):
    sheet.colour *= np.exp(between(rng, 0.03, 0.35) * clouds(rng, sheet.shape, between(rng, 250, 900)))[..., None]


def defocus(rng, sheet):
    """A soft scan. The contests put an outline where the grey is steepest, so a thin stroke's truth widens."""
    blur = rng.uniform(0.7, 2.0)
    soft = blurred(sheet.cover, blur)
    sheet.colour = blurred(sheet.colour, blur)
    sheet.cover = np.maximum(sheet.cover, soft > 0.48 * ndimage.maximum_filter(soft, 7) + 0.01)
    sheet.contrast *= 0.85


def surround(rng, sheet, sides):
    """The page ends: at the scanner's bed or a desk, at the edges of the other leaves, or in a gutter."""
    shape, straight = sheet.shape, rng.random() < 0.35
    down, across = (np.arange(side, dtype=np.float32) - side / 2 for side in shape)
    beyond, skew = np.full(shape, -np.inf, np.float32), 0 if straight else rng.normal(0, 0.04)
    for side in sides:
        angle = np.pi / 2 * side + skew
        reach = shape[side % 2] * (0.5 - between(rng, 0.01, 0.5 if len(sides) < 3 else 0.3))
        beyond = np.maximum(
            beyond, np.float32(np.cos(angle)) * down[:, None] + np.float32(np.sin(angle)) * across - reach
        )
    if not straight:
        beyond += between(rng, 0.15, 3) * clouds(rng, shape, between(rng, 6, 80))
    level = rng.choice([0, rng.uniform(0, 0.15), rng.uniform(0, 0.4), rng.uniform(0.3, 1.2)])
    bed = level * (1 + between(rng, 0.02, 0.2) * clouds(rng, shape, between(rng, 10, 200)))
    bed = (bed + (level > 0) * between(rng, 0.003, 0.04) * clouds(rng, shape, 1.5))[..., None]
    bed = bed * hue_of(rng, 0.5, rng.random() * (rng.random() < 0.4)) * 2
    if rng.random() < 0.35:
        pitch = rng.uniform(1.5, 6)
        stripes = np.interp(beyond, pitch * np.arange(80), rng.random(80)) ** 2
        shade = rng.uniform(0.6, 1) * (1 - rng.uniform(0.2, 0.8) * stripes) * (1 + 0.06 * clouds(rng, shape, 5))
        leaves = np.median(sheet.colour[::8, ::8], axis=(0, 1)) * shade[..., None]
        bed = np.where((beyond < rng.uniform(8, 70))[..., None], leaves, bed)
    if rng.random() < 0.4:
        darken(sheet, rng.uniform(0.2, 0.75) * np.exp(-np.minimum(abs(beyond) / between(rng, 3, 50), 30)))
    outside = step(beyond, 1 if straight else between(rng, 1, 8))
    # A picture or a band that ran into the surround could not be told from it.
    solid = ndimage.uniform_filter(sheet.cover, 21) > 0.7
    edge = abs(beyond) < 12
    if np.count_nonzero(solid & edge) > 0.03 * np.count_nonzero(edge):
        sheet.unsure = np.maximum(sheet.unsure, outside)
    sheet.colour += np.float32(outside[..., None] * (bed - sheet.colour))
    sheet.cover *= 1 - outside
    sheet.outside = np.maximum(sheet.outside, outside)


def without_ink(sheet, where=True):
    """Paint the ink of a real page over with the paper around it. Its stains and bleed-through stay."""
    paper = np.float32(ndimage.maximum_filter(sheet.cover, 7) < 0.2)[..., None]
    weighted = np.dstack([sheet.colour * paper, paper])[::2, ::2]
    around = ndimage.uniform_filter(weighted, 9, axes=(0, 1)) + 0.01 * weighted.mean(axis=(0, 1))
    filling = (around[..., :3] / np.maximum(around[..., 3:], 1e-6)).repeat(2, 0).repeat(2, 1)
    erased = (paper[..., 0] == 0) & where
    sheet.colour = np.where(erased[..., None], filling[: len(paper), : paper.shape[1]], sheet.colour)
    sheet.cover[erased] = 0
