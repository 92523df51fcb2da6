"""One file on its way through a run, from its first page to its result."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from ..jobs.digests import sha256
from .maps import write_maps
from .page import Page
from .paths import Task
from .recipe import Restored
from .report import Line, Report
from .waiting import WaitingPages
from .write import check_writable, write


class Document:
    """A task whose input has been seen.

    Attributes:
        finished: The numbers, from 1, of the pages that this run or an interrupted one has restored.
        failed: Whether any page has failed, in which case nothing is written.
    """

    def __init__(self, task: Task, report: Report, stamp: Line, pages: int) -> None:
        self.task, self.report, self.stamp, self.pages = task, report, stamp, pages
        self.output, self.failed = task.output(pages), False
        for path in filter(None, (self.output, task.maps)):
            check_writable(path, pages=pages)
        key = json.dumps([report.relative(task.stem), stamp])
        self.waiting = WaitingPages(report.scratch / f"pages-{hashlib.sha256(key.encode()).hexdigest()[:32]}")
        self.finished = {number for number in range(1, pages + 1) if number in self.waiting}
        self._only: Restored | None = None

    def add(self, number: int, result: Restored) -> None:
        if self.pages == 1:
            self._only = result
        else:
            self.waiting.save(number, result)
        self.finished.add(number)

    def write(self, *, ink: bool) -> list[Line]:
        """Write the result and any map, a page at a time, and return their lines of the report."""
        facts: list[Line] = []

        def pages() -> Iterator[Page]:
            for result in self._results():
                facts.append(result.facts)
                yield result.page

        write(self.output, pages())
        if self.task.maps:
            write_maps(self.task.maps, filter(None, (result.uncertainty for result in self._results())), ink=ink)
        names, digests = _written(self.task, self.report, self.pages)
        source = {"input": os.path.abspath(self.task.source), "status": "done"}
        return [
            {**source, "page": number, "pages": self.pages, **names, **found, **self.stamp, **digests}
            for number, found in enumerate(facts, 1)
        ]

    def discard(self) -> None:
        self._only = None
        self.waiting.discard()

    def _results(self) -> Iterator[Restored]:
        if self._only:
            yield self._only
            return
        for number in range(1, self.pages + 1):
            yield self.waiting.load(number)


def is_done(task: Task, report: Report, stamp: Line, lines: list[Line]) -> bool:
    """Whether `lines` tell of every page, from this input and recipe, and the outputs are as they were written."""
    if not lines or lines[0].get("pages") != len(lines) or not stamp.items() <= lines[0].items():
        return False
    try:
        names, digests = _written(task, report, len(lines))
    except OSError:
        return False
    return (names | digests).items() <= lines[0].items()


def _written(task: Task, report: Report, pages: int) -> tuple[Line, Line]:
    paths: dict[str, Path | None] = {"output": task.output(pages), "uncertainty": task.maps}
    names = {key: path and report.relative(path) for key, path in paths.items()}
    return names, {f"{key}_sha256": path and sha256(path) for key, path in paths.items()}
