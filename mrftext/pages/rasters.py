"""Decoding image files: Pillow, and tifffile and imagecodecs where Pillow would lose bits."""

import math
import os
from collections.abc import Iterator
from typing import BinaryIO

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageSequence
from tifffile import PHOTOMETRIC

from ..imaging.arrays import as_grey, as_pixels
from .page import Page, check_size

# Formats whose further frames are previews, depth maps or layers.
_ONE_PAGE = ("MPO", "PSD")
_GREY_OR_RGB = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
_START_OF_TILE = b"\xff\x90"
_ORIENTATION = ExifTags.Base.Orientation


def picture_pages(file: BinaryIO, max_pixels: int, colour: bool) -> Iterator[Page]:
    """The pages of any format but TIFF and PDF."""
    with Image.open(file) as image:
        if image.format == "JPEG2000":
            # OpenJPEG refuses a file cut anywhere else, but takes one cut at a tile's start for black.
            file.seek(-2, os.SEEK_END)
            if file.read() == _START_OF_TILE:
                raise ValueError("the file is truncated")
        for frame in [image] if image.format in _ONE_PAGE else ImageSequence.Iterator(image):
            check_size(frame.size, max_pixels)
            if _needs_libpng(image):
                file.seek(0)
                pixels = as_pixels(imagecodecs.png_decode(file.read()), colour=colour)
            else:
                pixels = _from_pillow(frame, colour)
            orientation = frame.getexif().get(_ORIENTATION, 1)
            yield Page(_upright(pixels, orientation), _dpi(frame.info.get("dpi"), orientation))


def tiff_pages(file: BinaryIO, max_pixels: int, colour: bool) -> Iterator[Page]:
    """The pages of a TIFF file, without its thumbnails and masks."""
    with tifffile.TiffFile(file) as tiff:
        entries = [entry.aspage() for entry in tiff.pages]
        _check_complete(tiff, entries)
        image = None
        for entry in [e for e in entries if not (e.is_reduced or e.is_mask)] or entries[:1]:
            check_size((entry.imagewidth, entry.imagelength), max_pixels)
            orientation = entry.tags.valueof(_ORIENTATION, 1)
            if _is_deep(entry):
                pixels = _upright(_from_tifffile(entry, colour), orientation)
            else:
                image = image or Image.open(file)
                image.seek(entry.index)
                pixels = _from_pillow(image, colour)  # Pillow turns a TIFF upright itself.
            has_unit = entry.resolutionunit != tifffile.RESUNIT.NONE
            yield Page(pixels, _dpi(entry.get_resolution("inch") if has_unit else None, orientation))


def _check_complete(tiff: tifffile.TiffFile, entries: list[tifffile.TiffPage]) -> None:
    """Left alone, the libraries take a file that was cut short for one with fewer pages or blank rows."""
    handle, link = tiff.filehandle, tiff.tiff.offsetsize
    handle.seek(tiff.pages.next_page_offset or 0)
    ends = (sum(strip) for e in entries for strip in zip(e.dataoffsets, e.databytecounts, strict=True))
    if handle.read(link) != bytes(link) or max(ends, default=0) > handle.size:
        raise ValueError("the file is truncated")


def _is_deep(entry: tifffile.TiffPage) -> bool:
    """Pillow keeps 8 bits of deeper colour, ignores white-is-zero at 16 bits and lacks float64."""
    return entry.photometric in _GREY_OR_RGB and np.max(entry.bitspersample) > 8


def _needs_libpng(image: ImageFile.ImageFile) -> bool:
    """Pillow keeps 8 bits of 16-bit colour, and misses a transparent grey unless it has 1 or 8 bits."""
    if image.format != "PNG" or getattr(image, "is_animated", False):
        return False
    return "transparency" in image.info or str(image.tile[0].args).endswith(";16B")


def _from_pillow(image: Image.Image, colour: bool) -> NDArray[np.float32]:
    if image.mode == "I" and image.format == "PPM":  # Pillow has scaled the file's own maximum to 65535.
        return np.divide(np.asarray(image), 65535, dtype=np.float32)
    if image.mode.startswith(("I", "F")):
        return as_grey(_scaled(np.asarray(image)))
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode == "La" else "RGBA")
    elif image.mode not in ("1", "L", "RGB"):
        image = image.convert("RGB")
    return as_pixels(np.asarray(image), colour=colour)


def _from_tifffile(entry: tifffile.TiffPage, colour: bool) -> NDArray[np.float32]:
    # The samples are planes before the rows, or interleaved after the columns.
    planes = entry.asarray(squeeze=False)[:, 0]
    samples = np.moveaxis(planes, 0, -1).reshape(entry.imagelength, entry.imagewidth, -1)
    colours = 3 if entry.photometric == PHOTOMETRIC.RGB else 1
    alpha = entry.extrasamples[0] if entry.extrasamples else tifffile.EXTRASAMPLE.UNSPECIFIED
    samples = samples[..., : colours + bool(alpha)]
    if entry.bitspersample < 16:
        samples = np.divide(samples, 2**entry.bitspersample - 1, dtype=np.float32)
    samples = _scaled(samples)
    if alpha == tifffile.EXTRASAMPLE.ASSOCALPHA:  # The colours are already multiplied by it.
        samples = samples / np.float32(65535 if samples.dtype.kind == "u" else 1)
        samples = samples[..., :-1] + (1 - samples[..., -1:])
    pixels = as_pixels(samples, colour=colour)
    return 1 - pixels if entry.photometric == PHOTOMETRIC.MINISWHITE else pixels


def _scaled(samples: NDArray) -> NDArray:
    """Floats and signed or 32-bit integers state no white: take the least usual one that suits the values."""
    if samples.dtype.kind == "u" and samples.itemsize <= 2:
        return samples
    brightest = float(samples.max())
    white = next((white for white in (1, 255, 4095, 65535, 2**32 - 1) if brightest <= 2 * white), 1)
    return np.divide(samples, white, dtype=np.float32)


def _upright(pixels: NDArray[np.float32], orientation: int) -> NDArray[np.float32]:
    """Undo an EXIF or TIFF orientation: 5 to 8 are 1 to 4 with rows and columns exchanged."""
    if orientation not in range(2, 9):
        return pixels
    flipped = np.flip(pixels.swapaxes(0, 1) if orientation > 4 else pixels, ((), 1, (0, 1), 0)[(orientation - 1) % 4])
    return np.ascontiguousarray(flipped)


def _dpi(stated: tuple[float, float] | None, orientation: int) -> tuple[float, float] | None:
    """The upright page's resolution. Files that have none often state 0 or 1."""
    if stated is None or not all(1 < value < math.inf for value in stated):
        return None
    across, down = stated[::-1] if orientation in range(5, 9) else stated
    return _unrounded(float(across)), _unrounded(float(down))


def _unrounded(dpi: float) -> float:
    """PNG and BMP hold whole dots per metre, in which 300 dpi is 299.9994."""
    return float(round(dpi)) if abs(dpi - round(dpi)) < 0.0254 else dpi
