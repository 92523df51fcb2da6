"""Decoding PDF files: each page as a viewer shows it, at the resolution of its finest content."""

import functools
import os
from collections.abc import Iterator
from contextlib import closing
from typing import BinaryIO

import numpy as np
import pikepdf
from numpy.typing import NDArray

from ....imaging.arrays import as_pixels
from ...page import POINTS_PER_INCH, Decode, Page, check_size
from .damage import check_images, undecodable
from .drawing import Drawing
from .images import PlacedImage, placed_images
from .optional_content import OptionalContent
from .resolution import layers_of, page_dpi
from .viewer import Viewer

_TAIL_BYTES = 2**20


def pdf_pages(file: BinaryIO, max_pixels: int, colour: bool, *, images_only: bool = False) -> Iterator[Decode]:
    """The pages of a PDF file: rotated, cropped, and with their layers, annotations and form fields merged.

    With `images_only`, a page is its scan alone, at the scan's resolution, without what is set over or under it.
    """
    _check_complete(file)

    def decode(index: int, images: list[PlacedImage], unit: float) -> Page:
        check_images(images)
        with viewer.page(index) as page:
            drawing = Drawing(page)
            _check_supported(drawing, images)
            dpi = _choose_dpi(drawing, images, unit, images_only)
            density = dpi * unit / POINTS_PER_INCH
            check_size(drawing.size(density), max_pixels)
            drawing.align(density)
            pixels = as_pixels(drawing.draw(density, images_only=images_only), colour=colour)
            across, down = (round(float(value), 2) for value in drawing.upright(dpi))
        return Page(pixels, (across, down))

    with _open(file) as document, closing(Viewer(file)) as viewer:
        if len(viewer) != len(document.pages):
            raise ValueError(f"its list of pages is damaged: it states {len(viewer)} and holds {len(document.pages)}")
        optional = OptionalContent(document)
        for index, page in enumerate(document.pages):
            images = placed_images(page, optional)
            _check_none_lost(document)
            for image in images:
                check_size(image.size, max_pixels)
            yield functools.partial(decode, index, images, _user_unit(page))


def _check_complete(file: BinaryIO) -> None:
    """Both libraries salvage what they can of a file that was cut short, and say nothing of the pages lost."""
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    _, trailer, rest = file.read().rpartition(b"startxref")
    if not trailer or b" obj" in rest:
        raise ValueError("the file is truncated")


def _open(file: BinaryIO) -> pikepdf.Pdf:
    file.seek(0)
    try:
        return pikepdf.open(file)
    except pikepdf.PasswordError as error:
        raise ValueError("it needs a password") from error


def _check_none_lost(document: pikepdf.Pdf) -> None:
    """An object that is not where the file says, nor anywhere else, reads as absent. Only a warning tells of it."""
    if any("not found in file" in warning for warning in document.get_warnings()):
        raise ValueError("the file is damaged: part of the page is missing")


def _user_unit(page: pikepdf.Page) -> float:
    """The points in one unit of the page's coordinates. PDFium takes it to be 1."""
    unit = page.obj.get_float(pikepdf.Name.UserUnit, 1.0)
    return unit if unit > 0 else 1.0


def _check_supported(drawing: Drawing, shown: list[PlacedImage]) -> None:
    """PDFium gives no depth for an image that it cannot load, as for want of a sound colour space."""
    sizes = {image.size for image in shown}
    for image in drawing.images:
        if image.get_px_size() in sizes and image.get_metadata().bits_per_pixel == 0:
            raise undecodable(image.get_px_size(), "its header or colour space is damaged or unsupported")


def _choose_dpi(drawing: Drawing, images: list[PlacedImage], unit: float, images_only: bool) -> NDArray:
    to_points = pikepdf.Matrix().scaled(unit, unit)
    box = to_points.transform(pikepdf.Rectangle(*drawing.origin, *(drawing.origin + drawing.extent)))
    layers = layers_of([PlacedImage(image.source, image.matrix @ to_points) for image in images], box)
    of_images = page_dpi(layers, box, vectors=False)
    with_vectors = page_dpi(layers, box, vectors=True)
    # It takes two drawings to see whether vector content shows, so look only if that matters.
    if images_only or np.array_equal(of_images, with_vectors) or not drawing.shows_vectors():
        return of_images
    return with_vectors
