"""Writing uncertainty maps."""

from collections.abc import Iterable
from pathlib import Path

from .page import Page
from .write import write


def write_maps(path: Path, maps: Iterable[Page], *, ink: bool) -> None:
    """A TIFF gets the float32 values, and any other format a heat map with a colour bar."""
    if path.suffix.lower() in (".tif", ".tiff"):
        write(path, maps, float32=True)
        return
    from ..imaging.pictures import Heat, heat_map  # matplotlib is slow to import

    title = "probability of ink" if ink else "posterior standard deviation"
    write(path, (Page(heat_map(title, Heat(page.pixels, 1 if ink else None))) for page in maps))
