"""Decoding every format but TIFF and PDF: with Pillow, and with imagecodecs where Pillow would lose bits."""

import functools
import math
import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageSequence, JpegImagePlugin

from ...imaging.arrays import as_pixels, inferred_white
from ..page import Decode, Page, Resolution, check_size
from .jpeg2000 import START_OF_TILE, jpeg2000_dpi, jpeg2000_samples
from .metadata import INCH, UPRIGHT, stated_dpi, upright, upright_dpi
from .samples import from_pillow, with_stated_white

# Formats whose further frames are previews, depth maps or layers.
_ONE_PAGE = ("MPO", "PSD")
_Tag = ExifTags.Base


def picture_pages(file: BinaryIO, max_pixels: int, colour: bool) -> Iterator[Decode]:
    """The pages of a file: one, or the frames of an animation."""
    with Image.open(file) as image:
        if image.format == "JPEG2000":
            # OpenJPEG refuses a file cut anywhere else, but takes one cut at a tile's start for black.
            file.seek(-len(START_OF_TILE), os.SEEK_END)
            if file.read() == START_OF_TILE:
                raise ValueError("the file is truncated")
        for frame in [image] if image.format in _ONE_PAGE else ImageSequence.Iterator(image):
            check_size(frame.size, max_pixels)
            yield functools.partial(_page, file, image, colour)


def _page(file: BinaryIO, image: ImageFile.ImageFile, colour: bool) -> Page:
    samples = _samples(file, image)
    exif = _exif(image)
    orientation = exif.get(_Tag.Orientation, UPRIGHT)
    pixels = upright(as_pixels(samples, colour=colour), orientation)
    exif_dpi = stated_dpi(exif.get(_Tag.XResolution), exif.get(_Tag.YResolution), exif.get(_Tag.ResolutionUnit, INCH))
    return Page(pixels, upright_dpi(_own_dpi(file, image) or exif_dpi, orientation), inferred_white(samples))


def _samples(file: BinaryIO, image: ImageFile.ImageFile) -> NDArray:
    """Pillow keeps 8 bits of deeper colour, and misses most transparent greys."""
    if image.format == "JPEG2000":
        return jpeg2000_samples(_whole(file), image)
    if image.format == "PNG" and not getattr(image, "is_animated", False):
        if "transparency" in image.info or str(image.tile[0].args).endswith(";16B"):
            return imagecodecs.png_decode(_whole(file))
    elif image.format == "PPM" and image.mode in ("I", "RGB"):
        codec, _, offset, arguments = image.tile[0]
        white = int(arguments[-1]) if isinstance(arguments, tuple) else 65535 if image.mode == "I" else 255
        if codec != "ppm_plain" and white > 255:
            file.seek(offset)
            shape = (image.height, image.width, len(image.getbands()))
            if len(data := file.read(2 * math.prod(shape))) < 2 * math.prod(shape):
                raise ValueError("the file is truncated")
            return with_stated_white(np.frombuffer(data, ">u2").reshape(shape), white)
    return from_pillow(image)


def _exif(image: Image.Image) -> Image.Exif:
    """With XMP's orientation if EXIF has none. As in a viewer, unreadable EXIF does not spoil sound pixels."""
    try:
        return image.getexif()
    except SyntaxError, struct.error:
        return Image.Exif()


def _own_dpi(file: BinaryIO, image: Image.Image) -> Resolution | None:
    """The resolution in the format's own header."""
    if image.format == "JPEG2000":
        return jpeg2000_dpi(_whole(file))
    if isinstance(image, JpegImagePlugin.JpegImageFile):  # Its "dpi" may be half of EXIF's, or an invented 72.
        across, down = image.info.get("jfif_density", (None, None))
        return stated_dpi(across, down, image.info.get("jfif_unit", 0) + 1)  # JFIF counts its units from 0.
    return stated_dpi(*image.info.get("dpi", (None, None)))


def _whole(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.read()
