"""Drawing a page with PDFium so that the pixels of its scan are the pixels of the result."""

from contextlib import closing

import numpy as np
import pypdfium2 as pdfium
from numpy.typing import NDArray
from pypdfium2 import raw

_WHITE = (255, 255, 255, 255)
# In pixels: past the rounding of PDFium's 32-bit coordinates.
_INSET = 0.02
# An image whose sides stray from the axes by less than this many pixels is upright.
_UPRIGHT = 0.5
# Far deeper than PDFium follows forms within forms.
_DEEPEST = 100
# The longer side of the drawings that show whether vector content can be seen: about 100 dpi for A4.
_PROBE_PIXELS = 1200
# Of 255. OCR programs that cannot make text quite transparent leave less than this.
_FAINTEST_SEEN = 4
_RECTANGLE_SEGMENTS = 5


class Drawing:
    """One page. Its coordinates are the file's own, before `/UserUnit` and `/Rotate`."""

    def __init__(self, page: pdfium.PdfPage) -> None:
        self._page = page
        self.origin, corner = np.reshape(page.get_bbox(), (2, 2))
        self.extent = corner - self.origin
        objects = list(page.get_objects(max_depth=_DEEPEST))
        self.images = [item for item in objects if item.type == raw.FPDF_PAGEOBJ_IMAGE]
        self._vectors = [item for item in objects if self._is_vector_content(item)]

    def upright(self, along_x_and_y: NDArray) -> NDArray:
        """A pair for the page's x and y, as across and down the page that is shown."""
        return along_x_and_y[::-1] if self._page.get_rotation() % 180 else along_x_and_y

    def size(self, density: NDArray) -> tuple[int, int]:
        """The columns and rows of a drawing with so many pixels a unit along x and y."""
        columns, rows = self.upright(self._pixels(density))
        return int(columns), int(rows)

    def shows_vectors(self) -> bool:
        """Whether the page differs from its images alone, however its text might be hidden, covered or clipped."""
        if not self._vectors and not raw.FPDFPage_GetAnnotCount(self._page):
            return False
        density = np.full(2, _PROBE_PIXELS / self.extent.max())
        difference = self.draw(density).astype(np.int16) - self.draw(density, images_only=True)
        return bool(np.abs(difference).max() >= _FAINTEST_SEEN)

    def draw(self, density: NDArray, *, images_only: bool = False) -> NDArray[np.uint8]:
        """The upright page in RGB."""
        for item in self._vectors:
            raw.FPDFPageObj_SetIsActive(item, not images_only)
        columns, rows = self.size(density)
        # `page.render` has one scale for both axes and rounds the size up, which would resample the scan.
        # On a bitmap without alpha, the text of form fields gets the coloured fringes meant for an LCD.
        with closing(pdfium.PdfBitmap.new_native(columns, rows, raw.FPDFBitmap_BGRA)) as bitmap:
            bitmap.fill_rect(_WHITE, 0, 0, columns, rows)
            arguments = (bitmap, self._page, 0, 0, columns, rows, 0)
            if images_only:
                raw.FPDF_RenderPageBitmap(*arguments, 0)
            else:
                raw.FPDF_RenderPageBitmap(*arguments, raw.FPDF_ANNOT)
                raw.FPDF_FFLDraw(self._page.formenv, *arguments, raw.FPDF_ANNOT)
            return bitmap.to_numpy()[..., 2::-1]

    def align(self, density: NDArray) -> None:
        """Move the upright images, in memory and by about a pixel at most, to lie just inside whole pixels.

        PDFium stretches an image over every pixel that it touches, so the least overhang would blur it all.
        """
        placements = [(image, _to_page(image)) for image in self.images]
        if not placements:
            return
        # All are rounded as the largest is, so that strips still meet.
        _, largest = max(placements, key=lambda pair: abs(np.linalg.det(pair[1])))
        anchor = (largest[2, :2] - self.origin) * density
        shift = np.rint(anchor) - anchor
        drawn_density = self._pixels(density) / self.extent
        for image, placed in placements:
            sides = placed[:2, :2] * density
            along_axis = np.abs(sides) >= _UPRIGHT
            start = (placed[2, :2] - self.origin) * density + shift
            end = np.rint(start + sides.sum(axis=0))
            start = np.rint(start)
            if along_axis.sum() != 2 or not along_axis.any(axis=1).all() or (start == end).any():
                continue
            inwards = _INSET * np.sign(end - start)
            placed[:2, :2] = along_axis * (end - start - 2 * inwards) / drawn_density
            placed[2, :2] = (start + inwards) / drawn_density + self.origin
            local = placed @ np.linalg.inv(_to_page(image.container))
            image.set_matrix(pdfium.PdfMatrix(*local[:, :2].ravel()))

    def _pixels(self, density: NDArray) -> NDArray:
        return np.maximum(np.rint(self.extent * density), 1)

    def _is_vector_content(self, item: pdfium.PdfObject) -> bool:
        if item.type == raw.FPDF_PAGEOBJ_TEXT:
            return raw.FPDFTextObj_GetTextRenderMode(item) != raw.FPDF_TEXTRENDERMODE_INVISIBLE
        if item.type == raw.FPDF_PAGEOBJ_PATH:
            return not self._is_backdrop(item)
        return item.type == raw.FPDF_PAGEOBJ_SHADING

    def _is_backdrop(self, path: pdfium.PdfObject) -> bool:
        """A filled rectangle as large as the page is its paper, and has no detail."""
        if raw.FPDFPath_CountSegments(path) > _RECTANGLE_SEGMENTS:
            return False
        corners = np.column_stack([np.reshape(path.get_bounds(), (2, 2)), np.ones(2)]) @ _to_page(path.container)
        low, high = np.sort(corners[:, :2], axis=0) - self.origin
        slack = self.extent.max() / _PROBE_PIXELS
        return bool((low < slack).all() and (high > self.extent - slack).all())


def _to_page(item: pdfium.PdfObject | None) -> NDArray:
    """The 3×3 matrix that takes an object's row vectors `(x, y, 1)` to the page, through nested forms."""
    if item is None:
        return np.eye(3)
    return np.column_stack([np.reshape(item.get_matrix().get(), (3, 2)), (0, 0, 1)]) @ _to_page(item.container)
