"""Super-resolving frames that are in files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..jobs.restore import Restoration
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
    pages = [page for path in frames for page in read(path)]
    if examples:
        settings["examples"] = [page.pixels for path in examples for page in read(path)]
    result = superres([page.pixels for page in pages], uncertainty=maps is not None, **settings)
    result.warn_if_short(output)
    zoom, dpi = result.settings["zoom"], pages[0].dpi
    dpi = dpi and (zoom * dpi[0], zoom * dpi[1])
    write(output, Page(result.image, dpi))
    if maps and result.uncertainty is not None:
        write_maps(maps, [Page(result.uncertainty, dpi)], ink=False)
    return result
