"""The pages of a TIFF file, with their orientation and resolution."""

import functools
from collections.abc import Iterator
from typing import BinaryIO

import tifffile
from PIL import ExifTags, Image
from tifffile import TiffPage

from ...imaging.arrays import as_pixels, inferred_white
from ..page import Decode, Page, check_size
from .metadata import UPRIGHT, stated_dpi, upright, upright_dpi
from .tiff_samples import needs_pillow, pillow_samples, tifffile_samples

_Tag = ExifTags.Base


def tiff_pages(file: BinaryIO, max_pixels: int, colour: bool) -> Iterator[Decode]:
    """The pages, without thumbnails, masks and the coarser levels of pyramids."""

    def decode(entry: TiffPage, parent: TiffPage) -> Page:
        own_orientation = _orientation(entry)
        orientation = own_orientation or _orientation(parent) or UPRIGHT
        by_pillow = needs_pillow(entry)
        samples = pillow_samples(file, entry) if by_pillow else tifffile_samples(entry)
        pixels = as_pixels(samples, colour=colour)
        if not (by_pillow and own_orientation):  # Pillow undoes that itself.
            pixels = upright(pixels, orientation)
        dpi = stated_dpi(_ratio(entry, _Tag.XResolution), _ratio(entry, _Tag.YResolution), entry.resolutionunit)
        return Page(pixels, upright_dpi(dpi, orientation), inferred_white(samples))

    # Without the flags, tifffile takes the pages of some microscopes' files to be copies of the first in their tags.
    with tifffile.TiffFile(file, is_lsm=False, is_ndpi=False, is_scanimage=False) as tiff:
        parents = [entry.aspage() for entry in tiff.pages]
        pages = [(entry, parent) for parent in parents for entry in _full_images(parent)]
        _check_complete(tiff, parents + [entry for entry, _ in pages])
        if parents and not pages:
            largest = max(parents, key=_pixel_count)
            pages = [(largest, largest)]
        for entry, parent in pages:
            check_size((entry.imagewidth, entry.imagelength), max_pixels)
            yield functools.partial(decode, entry, parent)


def _full_images(parent: TiffPage) -> list[TiffPage]:
    """An entry of the main chain is the page, unless it is a thumbnail of its SubIFDs, as in TIFF/EP and DNG."""
    family = [parent, *(child.aspage() for child in parent.pages or ())]
    full = [entry for entry in family if not (entry.is_reduced or entry.is_mask)]
    if full and max(full, key=_pixel_count) is parent:
        return [parent]
    return [entry for entry in full if entry is not parent]


def _pixel_count(entry: TiffPage) -> int:
    return entry.imagewidth * entry.imagelength


def _check_complete(tiff: tifffile.TiffFile, entries: list[TiffPage]) -> None:
    """Left alone, the libraries take a file that was cut short for one with fewer pages or blank rows."""
    handle, link = tiff.filehandle, tiff.tiff.offsetsize
    handle.seek(tiff.pages.next_page_offset or 0)
    ends = [sum(strip) for e in entries for strip in zip(e.dataoffsets, e.databytecounts, strict=True)]
    children = [offset + link for entry in entries for offset in entry.subifds or ()]
    if handle.read(link) != bytes(link) or max(ends + children, default=0) > handle.size:
        raise ValueError("the file is truncated")


def _orientation(entry: TiffPage) -> int | None:
    """The tag's, or else XMP's, which Pillow finds for an image of any format."""
    if _Tag.Orientation in entry.tags:
        return int(entry.tags.valueof(_Tag.Orientation))
    xmp = entry.tags.valueof(_Tag.XMLPacket, b"")
    carrier = Image.Image()
    carrier.info["xmp"] = xmp.encode() if isinstance(xmp, str) else bytes(xmp)
    return carrier.getexif().get(_Tag.Orientation)


def _ratio(entry: TiffPage, tag: int) -> object:
    """The value of a tag that should be a fraction, though some programs write a plain number."""
    match entry.tags.valueof(tag):
        case (numerator, denominator, *_):
            return numerator / denominator if denominator else 0
        case other:
            return other
