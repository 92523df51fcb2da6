"""Super-resolving frames that are in files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..jobs.restore import Restoration
from ..jobs.superresolution import superres
from .page import Page
from .paths import check_outputs
from .read import read
from .write import write


def superres_files(frames: Sequence[Path], output: Path, examples: Sequence[Path] = (), **settings: Any) -> Restoration:
    """Restore one image from every page of every file in `frames`, and write it to `output`."""
    check_outputs([output], [*frames, *examples])
    pages = [page for path in frames for page in read(path)]
    if examples:
        settings["examples"] = [page.pixels for path in examples for page in read(path)]
    result = superres([page.pixels for page in pages], **settings)
    result.warn_if_short(output)
    zoom, dpi = result.settings["zoom"], pages[0].dpi
    write(output, Page(result.image, dpi and (zoom * dpi[0], zoom * dpi[1])))
    return result
