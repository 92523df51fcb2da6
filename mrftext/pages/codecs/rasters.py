"""Decoding image files: Pillow, and tifffile and imagecodecs where Pillow would lose bits."""

import functools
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

from ...imaging.arrays import as_pixels, inferred_white
from ..page import Decode, Page, check_size

# Formats whose further frames are previews, depth maps or layers.
_ONE_PAGE = ("MPO", "PSD")
_GREY_OR_RGB = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
_START_OF_TILE = b"\xff\x90"
_START_OF_CODESTREAM = b"\xff\x4f\xff\x51"
_ORIENTATION = ExifTags.Base.Orientation


def picture_pages(file: BinaryIO, max_pixels: int, colour: bool) -> Iterator[Decode]:
    """The pages of any format but TIFF and PDF."""
    with Image.open(file) as image:
        if image.format == "JPEG2000":
            # OpenJPEG refuses a file cut anywhere else, but takes one cut at a tile's start for black.
            file.seek(-2, os.SEEK_END)
            if file.read() == _START_OF_TILE:
                raise ValueError("the file is truncated")
        for frame in [image] if image.format in _ONE_PAGE else ImageSequence.Iterator(image):
            check_size(frame.size, max_pixels)
            yield functools.partial(_picture_page, file, image, colour)


def tiff_pages(file: BinaryIO, max_pixels: int, colour: bool) -> Iterator[Decode]:
    """The pages of a TIFF file, without its thumbnails and masks."""
    image = functools.cache(lambda: Image.open(file))

    def decode(entry: tifffile.TiffPage) -> Page:
        orientation = entry.tags.valueof(_ORIENTATION, 1)
        has_unit = entry.resolutionunit != tifffile.RESUNIT.NONE
        dpi = _dpi(entry.get_resolution("inch") if has_unit else None, orientation)
        if not _is_deep(entry):
            image().seek(entry.index)
            return Page(as_pixels(_from_pillow(image()), colour=colour), dpi)  # Pillow turns a TIFF upright itself.
        samples = _from_tifffile(entry)
        pixels = _upright(as_pixels(samples, colour=colour), orientation)
        if entry.photometric == PHOTOMETRIC.MINISWHITE:
            return Page(1 - pixels, dpi)
        return Page(pixels, dpi, inferred_white(samples))

    with tifffile.TiffFile(file) as tiff:
        entries = [entry.aspage() for entry in tiff.pages]
        _check_complete(tiff, entries)
        for entry in [e for e in entries if not (e.is_reduced or e.is_mask)] or entries[:1]:
            check_size((entry.imagewidth, entry.imagelength), max_pixels)
            yield functools.partial(decode, entry)


def _picture_page(file: BinaryIO, image: ImageFile.ImageFile, colour: bool) -> Page:
    samples = _all_bits(file, image)
    samples = _from_pillow(image) if samples is None else samples
    orientation = image.getexif().get(_ORIENTATION, 1)
    pixels = _upright(as_pixels(samples, colour=colour), orientation)
    return Page(pixels, _dpi(image.info.get("dpi"), orientation), inferred_white(samples))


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


def _all_bits(file: BinaryIO, image: ImageFile.ImageFile) -> NDArray | None:
    """The samples, if Pillow would lose some: it keeps 8 bits of deeper colour, and misses most transparent greys."""
    if image.format == "PNG" and not getattr(image, "is_animated", False):
        if "transparency" in image.info or str(image.tile[0].args).endswith(";16B"):
            file.seek(0)
            return imagecodecs.png_decode(file.read())
    elif image.format == "JPEG2000" and image.mode != "CMYK":
        file.seek(0)
        data = file.read()
        bits = data[data.index(_START_OF_CODESTREAM) + 42] + 1  # Ssiz of the first component; over 128 if signed.
        if 8 < bits <= 16:
            return _stated(imagecodecs.jpeg2k_decode(data), 2**bits - 1)
    elif image.format == "PPM" and image.mode in ("I", "RGB"):
        codec, _, offset, arguments = image.tile[0]
        white = int(arguments[-1]) if isinstance(arguments, tuple) else 65535 if image.mode == "I" else 255
        if codec != "ppm_plain" and white > 255:
            file.seek(offset)
            shape = (image.height, image.width, len(image.getbands()))
            if len(data := file.read(2 * math.prod(shape))) < 2 * math.prod(shape):
                raise ValueError("the file is truncated")
            return _stated(np.frombuffer(data, ">u2").reshape(shape), white)
    return None


def _stated(samples: NDArray, white: int) -> NDArray:
    """A file that states a depth under 16 bits leaves nothing to infer."""
    return np.divide(samples, white, dtype=np.float32) if white < 65535 else samples


def _from_pillow(image: Image.Image) -> NDArray:
    if image.mode == "I" and image.format == "PPM":  # Pillow has scaled the file's own maximum to 65535.
        return np.asarray(image, np.uint16)
    if image.mode.startswith(("I", "F")):
        return _scaled(np.asarray(image))
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode == "La" else "RGBA")
    elif image.mode not in ("1", "L", "RGB"):
        image = image.convert("RGB")
    return np.asarray(image)


def _from_tifffile(entry: tifffile.TiffPage) -> NDArray:
    # The samples are planes before the rows, or interleaved after the columns.
    planes = entry.asarray(squeeze=False)[:, 0]
    samples = np.moveaxis(planes, 0, -1).reshape(entry.imagelength, entry.imagewidth, -1)
    colours = 3 if entry.photometric == PHOTOMETRIC.RGB else 1
    alpha = entry.extrasamples[0] if entry.extrasamples else tifffile.EXTRASAMPLE.UNSPECIFIED
    samples = samples[..., : colours + bool(alpha)]
    samples = _scaled(_stated(samples, 2**entry.bitspersample - 1))
    if alpha == tifffile.EXTRASAMPLE.ASSOCALPHA:  # The colours are already multiplied by it.
        samples = samples / np.float32(65535 if samples.dtype.kind == "u" else 1)
        samples = samples[..., :-1] + (1 - samples[..., -1:])
    return samples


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
