"""What the reader returns and the writer takes."""

from collections.abc import Callable
from dataclasses import dataclass

from numpy.typing import NDArray

POINTS_PER_INCH = 72
# High enough that the ringing round letters cannot be seen.
JPEG_QUALITY = 95

Resolution = tuple[float, float]
"""Dots per inch, across and down."""


@dataclass(frozen=True, eq=False)
class Page:
    """One upright image and its resolution.

    Attributes:
        pixels: From the reader, `(rows, columns)` float32 with black 0 and white 1. The writer also takes
            booleans (`True` is white), `(rows, columns, 3)` uint8 and whatever else `as_grey` does.
        dpi: Dots per inch `(across, down)`, or `None` if the file does not say.
        white: The stored value that was taken for white, if 16-bit samples left that to be inferred.
    """

    pixels: NDArray
    dpi: tuple[float, float] | None = None
    white: int | None = None


Decode = Callable[[], Page]
"""Decodes a page whose header has been read. It is valid until the next header is."""


def check_size(size: tuple[int, int], max_pixels: int) -> None:
    """Refuse a page that its header shows to be past the limit."""
    columns, rows = size
    if columns * rows > max_pixels:
        raise ValueError(
            f"a page of {columns} x {rows} pixels is past the limit of {max_pixels:,}; "
            "raise --max-pixels (in Python, max_pixels) to read it"
        )
