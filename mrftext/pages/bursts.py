"""Super-resolving frames that are in files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..jobs.restore import Restoration, log
from ..jobs.superresolution import superres
from .maps import write_maps
from .page import Page
from .paths import check_outputs
from .read import read
from .write import write


def superres_files(
    frames: Sequence[Path], output: Path, examples: Sequence[Path] = (), maps: Path | None = None, **settings: Any
) -> Restoration:
    """Restore one image from every page of every file in `frames`, and write it to `output`."""
    check_outputs([output, maps] if maps else [output], [*frames, *examples])
    sources, pages = zip(*((path, page) for path in frames for page in read(path, colour=True)), strict=True)
    if examples:
        settings["examples"] = [page.pixels for path in examples for page in read(path)]
    result = superres([page.pixels for page in pages], uncertainty=maps is not None, **settings)
    for n in result.settings["dropped"]:
        log.warning("Left out frame %d, %s: it repeats another, or does not fit the rest.", n + 1, sources[n])
    result.warn_if_short(output)
    zoom, dpi = result.settings["zoom"], pages[0].dpi
    dpi = dpi and (zoom * dpi[0], zoom * dpi[1])
    write(output, Page(np.rint(255 * result.image).astype(np.uint8), dpi))
    if maps and result.uncertainty is not None:
        write_maps(maps, [Page(result.uncertainty, dpi)], ink=False)
    return result
