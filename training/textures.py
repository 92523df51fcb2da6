"""Random numbers, fields and windows that the damage is made of."""

import io
import math

import numpy as np
from PIL import Image
from scipy import ndimage


def between(rng, low, high):
    """Uniform in the logarithm."""
    return low * (high / low) ** rng.random()


def pick(rng, items, shares):
    """One of `items`, each as often as its share."""
    return items[rng.choice(len(items), p=np.divide(shares, np.sum(shares)))]


def clouds(rng, shape, scale):
    """A random field of about unit variance, smooth over `scale` pixels. One number for `shape` is a square's side."""
    rows, columns = np.broadcast_to(shape, 2).tolist()
    if scale <= 1:
        return rng.standard_normal((rows, columns), np.float32)
    down, across = rows / scale, columns / scale
    coarse = Image.fromarray(rng.standard_normal((math.ceil(down) + 2, math.ceil(across) + 2), np.float32))
    return 1.15 * np.asarray(coarse.resize((columns, rows), Image.Resampling.BICUBIC, (1, 1, across + 1, down + 1)))


def step(values, width):
    """From 0 to 1 as `values` pass 0."""
    return np.clip(0.5 + values / width, 0, 1)


def ramp(rng, shape, angle=None):
    """The signed distance from a random line across the page."""
    angle = rng.uniform(0, 2 * np.pi) if angle is None else angle
    sides = np.broadcast_to(shape, 2)
    rows, columns = (np.arange(side, dtype=np.float32) - np.float32(rng.uniform(0, side)) for side in sides)
    return math.cos(angle) * rows[:, None] + math.sin(angle) * columns


def window(rng, image, side, scale=1.0, angle=0.0, stretch=1.0, fill=0):
    """A random square of an 8-bit image as floats in [0, 1], with `scale` of its pixels to one of the result."""
    if scale >= 1.8:
        image, scale = image.reduce(round(scale - 0.3)), scale / round(scale - 0.3)
    turn = scale * np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) * (stretch, 1)
    room = np.array(image.size) - scale * side
    centre = np.array(image.size) / 2 + room * (rng.random(2) - 0.5)
    corner = centre - turn @ (side / 2, side / 2)
    matrix = np.column_stack([turn, corner.round() if scale == 1 else corner]).ravel()
    cut = image.transform((side, side), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR, fillcolor=fill)
    return np.asarray(cut, np.float32) / 255


def picture(image):
    """Values in [0, 1] as an 8-bit image."""
    return Image.fromarray(np.rint(255 * image.clip(0, 1)).astype(np.uint8))


def jpeg(image, quality, subsampling="4:2:0"):
    file = io.BytesIO()
    picture(image).save(file, "JPEG", quality=int(quality), subsampling=subsampling)
    return np.asarray(Image.open(file), np.float32) / 255


def blurred(image, sigma):
    """A grey or colour image."""
    return ndimage.gaussian_filter(np.asarray(image, np.float32), sigma, mode="nearest", truncate=3, axes=(0, 1))


def tiled(tile, shape):
    return np.pad(
        tile[: shape[0], : shape[1]], [(0, max(a - b, 0)) for a, b in zip(shape, tile.shape, strict=True)], "wrap"
    )


def halve(image):
    return np.asarray(Image.fromarray(np.asarray(image, np.float32)).reduce(2))
