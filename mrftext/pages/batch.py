"""Running a job on every page of many files."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ..jobs.restore import Restoration, log
from .maps import write_maps
from .page import Page
from .paths import Task, tasks
from .read import iter_pages
from .write import check_writable, write

Job = Callable[[np.ndarray], Restoration]


def restore_files(job: Job, inputs: Sequence[Path], output: Path, maps: Path | None = None) -> tuple[list[Path], int]:
    """Restore each file. Of several, one that fails is named and skipped. Returns what was written, and failures."""
    todo, written = tasks(inputs, output, maps), []
    for number, task in enumerate(todo, 1):
        log.info("%s (%d of %d)", task.source, number, len(todo))
        try:
            written.append(_restore_file(job, task))
        except (ValueError, OSError, RuntimeError) as error:
            if len(todo) == 1:
                raise
            log.error("Skipped %s: %s", task.source, error)
    return written, len(todo) - len(written)


def _restore_file(job: Job, task: Task) -> Path:
    pages = iter_pages(task.source)
    first = list(itertools.islice(pages, 2))
    output = task.outputs[-1 if len(first) > 1 else 0]
    maps: list[Page] = []
    for path in filter(None, (output, task.maps)):
        check_writable(path, pages=len(first))

    def results() -> Iterator[Page]:
        for page in itertools.chain(first, pages):
            result = job(page.pixels)
            result.warn_if_short(task.source)
            if result.uncertainty is not None:
                maps.append(Page(result.uncertainty, page.dpi))
            yield Page(result.image > 0.5, page.dpi)

    write(output, results())
    if task.maps:
        write_maps(task.maps, maps, ink=True)
    return output
