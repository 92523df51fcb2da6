"""Super-resolving one image from frames that are in files."""

import dataclasses
import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

from ..imaging.whites import Scaled, burst_on_one_white
from ..jobs.limits import MAX_PIXELS
from .batch import UNCONVERGED
from .maps import write_maps
from .page import Page
from .paths import check_outputs, sources
from .read import iter_pages
from .recipe import Recipe, Restored
from .write import write

_EACH = "To restore pages each on its own, give a folder as OUT; or, from one file into a .tif or .pdf, add --each."

log = logging.getLogger("mrftext")


def restore_burst(
    recipe: Recipe, inputs: Sequence[Path], output: Path, maps: Path | None = None, *, max_pixels: int = MAX_PIXELS
) -> Restored:
    """Restore one image from every page of every file and folder in `inputs`, and write it to `output`."""
    files = [file for path in inputs for file in sources([path])]
    check_outputs([output, maps] if maps else [output], [*files, *recipe.files()])
    names, frames = _frames(files, max_pixels)
    result = recipe.restore(frames, max_pixels)
    dropped = result.facts["settings"]["dropped"]
    distinct = len({hashlib.sha256(frame.pixels.tobytes()).digest() for frame in frames})
    if len(inputs) == 1 and 2 * (len(frames) - len(dropped)) <= distinct:
        raise ValueError(f"The pages of {inputs[0]} are not views of one page, so they are no burst. {_EACH}")
    for n in dropped:
        log.warning("Left out frame %d, %s: it repeats another, or does not fit the rest.", n + 1, names[n])
    if not result.facts["converged"]:
        log.warning(UNCONVERGED, output)
    write(output, result.page)
    if maps and result.uncertainty:
        write_maps(maps, [result.uncertainty], ink=False)
    return result


def _frames(files: Sequence[Path], max_pixels: int) -> tuple[list[Path], list[Page]]:
    """Each frame's file, and the frames."""
    names: list[Path] = []
    pages: list[Page] = []
    for path in files:
        for page in iter_pages(path, max_pixels=max_pixels, colour=True):
            names.append(path)
            pages.append(page)
            size, first = ("{1} × {0}".format(*frame.pixels.shape) for frame in (page, pages[0]))
            if size != first:
                raise ValueError(
                    f"Frame {len(pages)}, in {path}, is {size} pixels, but the first is {first}. "
                    f"The frames of a burst have one size. {_EACH}"
                )
    scaled = burst_on_one_white([Scaled(page.pixels, page.white) for page in pages])
    return names, [dataclasses.replace(page, pixels=frame.pixels) for page, frame in zip(pages, scaled, strict=True)]
