"""Decoding PDF files: each page is drawn by PDFium with one pixel for each pixel of its scan."""

import functools
import os
from collections.abc import Iterator
from contextlib import closing
from typing import BinaryIO

import numpy as np
import pypdfium2 as pdfium
from numpy.typing import NDArray
from pypdfium2 import raw

from ...imaging.arrays import as_pixels
from ..page import POINTS_PER_INCH, Decode, Page, check_size

_DPI_WITHOUT_SCAN = 300
_INSET = 0.02
_TAIL_BYTES = 2**20
# PDFium keeps every scan that it has read until the document is closed.
_PAGES_AN_OPENING = 8


def pdf_pages(file: BinaryIO, max_pixels: int, colour: bool) -> Iterator[Decode]:
    """The pages of a PDF file as a viewer shows them: rotated, cropped and with their layers merged."""
    _check_complete(file)
    with closing(pdfium.PdfDocument(file)) as document:
        count = len(document)
    for first in range(0, count, _PAGES_AN_OPENING):
        with closing(pdfium.PdfDocument(file)) as document:
            for index in range(first, min(first + _PAGES_AN_OPENING, count)):
                with closing(document[index]) as page:
                    yield _lay_out(page, max_pixels, colour)


def _check_complete(file: BinaryIO) -> None:
    """PDFium salvages what it can of a file that was cut short, and says nothing of the pages lost."""
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    _, trailer, rest = file.read().rpartition(b"startxref")
    if not trailer or b" obj" in rest:
        raise ValueError("the file is truncated")


def _lay_out(page: pdfium.PdfPage, max_pixels: int, colour: bool) -> Decode:
    origin, corner = np.reshape(page.get_bbox(), (2, 2))
    scans = _scans(page, float(np.prod(corner - origin)))
    density = np.full(2, _DPI_WITHOUT_SCAN / POINTS_PER_INCH)
    if scans:
        density = np.max([_density(scan) for scan in scans], axis=0)
    size = np.maximum(np.rint((corner - origin) * density), 1)
    upright = slice(None, None, -1 if page.get_rotation() % 180 else 1)
    columns, rows = map(int, size[upright])
    check_size((columns, rows), max_pixels)
    for scan in scans:
        check_size(scan.get_px_size(), max_pixels)
        _align(scan, origin, size / (corner - origin))
    across, down = (round(float(value) * POINTS_PER_INCH, 2) for value in density[upright])
    return functools.partial(_draw, page, columns, rows, (across, down), colour)


def _draw(page: pdfium.PdfPage, columns: int, rows: int, dpi: tuple[float, float], colour: bool) -> Page:
    # `page.render` has one scale for both axes and rounds the size up, which would resample the scan.
    with closing(pdfium.PdfBitmap.new_native(columns, rows, raw.FPDFBitmap_BGR)) as bitmap:
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, columns, rows)
        raw.FPDF_RenderPageBitmap(bitmap, page, 0, 0, columns, rows, 0, raw.FPDF_ANNOT)
        return Page(as_pixels(bitmap.to_numpy()[..., ::-1], colour=colour), dpi)


def _scans(page: pdfium.PdfPage, page_area: float) -> list[pdfium.PdfImage]:
    """The images that are the page, or its layers or strips: neither logos nor a typeset page's figures."""
    images = list(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    areas = [abs(np.linalg.det(_to_page(image))) for image in images]
    typeset = any(
        raw.FPDFTextObj_GetTextRenderMode(text) != raw.FPDF_TEXTRENDERMODE_INVISIBLE
        for text in page.get_objects([raw.FPDF_PAGEOBJ_TEXT])
    )
    if typeset and sum(areas) < page_area / 2:
        return []
    least = max(areas, default=0) / 8
    return [image for image, area in zip(images, areas, strict=True) if area > least and min(image.get_px_size()) > 1]


def _to_page(item: pdfium.PdfObject | None) -> NDArray:
    """The 3×3 matrix that takes an object's row vectors `(x, y, 1)` to the page, through nested forms."""
    if item is None:
        return np.eye(3)
    return np.column_stack([np.reshape(item.get_matrix().get(), (3, 2)), (0, 0, 1)]) @ _to_page(item.container)


def _density(scan: pdfium.PdfImage) -> NDArray:
    """Pixels per point along the page's x and y."""
    sides = _to_page(scan)[:2, :2]
    density = scan.get_px_size() / np.linalg.norm(sides, axis=1)
    return density[::-1] if abs(sides[0, 1]) > abs(sides[0, 0]) else density


def _align(scan: pdfium.PdfImage, origin: NDArray, density: NDArray) -> None:
    """Move a scan, in memory and by under a pixel, to lie just inside whole pixels of the drawing.

    PDFium stretches an image over every pixel that it touches, so the least overhang would blur it all.
    """
    placed = _to_page(scan)
    sides, start = placed[:2, :2] * density, (placed[2, :2] - origin) * density
    whole = np.rint(sides)
    if np.count_nonzero(whole) == 2:  # Not for a scan that is placed askew.
        inwards = _INSET * np.sign(whole)
        placed[:2, :2] = (whole - 2 * inwards) / density
        placed[2, :2] = (np.rint(start) + inwards.sum(axis=0)) / density + origin
        local = placed @ np.linalg.inv(_to_page(scan.container))
        scan.set_matrix(pdfium.PdfMatrix(*local[:, :2].ravel()))
