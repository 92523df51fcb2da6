"""What a scanner or a camera, and the software after it, do to a sheet. Each function changes it in place."""

import numpy as np
from PIL import Image

from .contents import LUMA
from .textures import between, blurred, clouds, jpeg, picture

Resampling = Image.Resampling
FILTERS = [Resampling.BOX, Resampling.BILINEAR, Resampling.BICUBIC, Resampling.LANCZOS, Resampling.HAMMING]
HEADROOM = 1.25
"""A sheet is resampled in bytes, and may be this much lighter than white."""


def _resample(sheet, of_colour, of_truth):
    sheet.colour = np.asarray(of_colour(picture(sheet.colour / HEADROOM)), np.float32) * (HEADROOM / 255)
    truth = np.asarray(of_truth(picture(np.dstack([sheet.cover, sheet.unsure, sheet.outside]))), np.float32) / 255
    sheet.cover, sheet.unsure, sheet.outside = np.ascontiguousarray(np.moveaxis(truth, -1, 0))


def resize(rng, sheet, shape):
    """With one of the usual filters."""
    size, kind = shape[::-1], FILTERS[rng.integers(len(FILTERS))]
    _resample(sheet, lambda image: image.resize(size, kind), lambda image: image.resize(size, Resampling.HAMMING))


def skew(rng, sheet):
    """Turned a little, and enlarged just enough to fill the frame."""
    angle = rng.normal(0, 0.015 if rng.random() < 0.75 else 0.1)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    turn /= abs(turn[0]).sum()
    middle = np.array(sheet.shape[::-1]) / 2
    matrix = np.column_stack([turn, middle - turn @ middle]).ravel()

    def turned(image):
        return image.transform(image.size, Image.Transform.AFFINE, matrix, Resampling.BILINEAR)

    _resample(sheet, turned, turned)


def soften(sheet, sigma):
    sheet.colour = blurred(sheet.colour, sigma)


def sharpen(rng, sheet):
    grey = sheet.colour @ LUMA
    sheet.colour += (between(rng, 0.3, 1.8) * (grey - blurred(grey, between(rng, 0.7, 2.5))))[..., None]


def expose(rng, sheet):
    """Another tone curve, white balance and exposure. The paper may burn out."""
    if rng.random() < 0.5:
        power = between(rng, 0.6, 1.7)
        sheet.colour = sheet.colour.clip(0) ** np.float32(power)
        sheet.contrast = 1 - (1 - min(sheet.contrast, 0.97)) ** power
    balance = np.exp(rng.normal(0, 0.07, 3) * (rng.random() < 0.5))
    paper = max(np.quantile(sheet.colour[::8, ::8] @ LUMA, 0.9), 0.1)
    sheet.colour *= np.float32(balance * min(between(rng, 0.55, 1.25), 1.04) / paper)


def add_noise(rng, sheet, level):
    sheet.colour += level * clouds(rng, sheet.shape, 1 + (rng.random() < 0.3))[..., None]
    if rng.random() < 0.4:
        size = between(rng, 1, 4)
        sheet.colour[..., ::2] += 0.7 * level * np.dstack([clouds(rng, sheet.shape, size) for _ in range(2)])


def compress(rng, sheet, quality):
    sheet.colour = jpeg(sheet.colour, quality, "4:2:0" if rng.random() < 0.8 else "4:4:4")
