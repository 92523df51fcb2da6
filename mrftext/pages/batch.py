"""Running a job on every page of many files."""

import functools
import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..disk import destination, remove_unfinished
from ..jobs.digests import sha256
from ..jobs.limits import MAX_PIXELS
from .document import Document, is_done
from .engines import describe, locally, on_dask
from .page import Page
from .paths import Task, check_outputs, is_folder, tasks
from .read import count_pages, iter_pages
from .recipe import Recipe, Restored, restore_page
from .report import Line, Report

REPORT = "report.jsonl"
UNCONVERGED = "%s: inference did not converge, or its chains did not mix, in the model's number of steps."

log = logging.getLogger("mrftext")


@dataclass
class Summary:
    """A run's report if it keeps one, the outputs that it wrote or found done, and the inputs that failed."""

    report: Path | None
    written: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)
    failed: list[Path] = field(default_factory=list)


def restore_files(
    recipe: Recipe,
    inputs: Sequence[Path],
    output: Path,
    maps: Path | None = None,
    *,
    suffix: str = ".png",
    report: Path | None = None,
    scheduler: str | None = None,
    max_pixels: int = MAX_PIXELS,
) -> Summary:
    """Restore each page of each file on its own. Of several files, one that fails is named and skipped.

    Args:
        inputs: Files and folders.
        output: A folder, or for one input file a file.
        maps: Likewise, for the uncertainty. It is given exactly when the recipe asks for that.
        suffix: The format of results in a folder. Several pages go into a TIFF if it cannot hold them.
        report: By default `report.jsonl` in the output folder; an output file has none, and is always made anew.
        scheduler: The address of a Dask scheduler, whose workers then restore the pages.
    """
    if recipe.uncertainty != (maps is not None):
        raise ValueError("Give a place for the uncertainty exactly when the recipe asks for it.")
    recipe, todo = recipe.absolute(), [_settled(task, max_pixels) for task in tasks(inputs, output, maps, suffix)]
    report = report or (output / REPORT if is_folder(output) else None)
    outputs = [path for task in todo for path in task.places]
    check_outputs(outputs, [*(task.source for task in todo), *recipe.files()], report)
    with tempfile.TemporaryDirectory() as private:
        run = _Run(recipe, todo, Report(report or Path(private, REPORT)), Summary(report), max_pixels)
        with run.report.opened():
            for task in todo:
                run.check_owner(task, [path for path in task.places if path not in (output, maps)])
            if run.report.interrupted:
                for folder in {destination(path).parent for path in (run.report.path, *outputs)}:
                    remove_unfinished(folder)
            run.restore(scheduler)
    return run.summary


def _settled(task: Task, max_pixels: int) -> Task:
    """Where a file is in the way, it matters which of the outputs this task will write."""
    if len(task.outputs) > 1 and any(map(os.path.lexists, task.outputs)):
        with suppress(ValueError, OSError):  # a bad file is reported in its turn
            return task._replace(outputs=(task.output(count_pages(task.source, max_pixels=max_pixels)),))
    return task


class _Place(NamedTuple):
    """Which page of which file, numbered from 1."""

    document: Document
    number: int

    def __str__(self) -> str:
        source, pages = self.document.task.source, self.document.pages
        return f"{source}, page {self.number} of {pages}" if pages > 1 else str(source)


class _Run:
    def __init__(self, recipe: Recipe, todo: list[Task], report: Report, summary: Summary, max_pixels: int) -> None:
        self.recipe, self.todo, self.report, self.summary = recipe, todo, report, summary
        self.max_pixels, self.digest = max_pixels, recipe.digest()
        self.unfinished: set[Path] = set()

    def check_owner(self, task: Task, chosen: Sequence[Path]) -> None:
        """Refuse to replace a stranger at one of the names `chosen` for the user, or the result of another file."""
        name = self.report.relative(task.stem)
        claims = self.report.claims(name)
        for path in chosen:
            if os.path.lexists(path) and self.report.relative(path) not in claims:
                raise ValueError(
                    f"{path} is not a result that {self.report.path} knows of, and that of {task.source} would "
                    "replace it. Choose another output folder, or delete that file."
                )
        line = self.report.first_line(name)
        earlier = [line["output"]] if "output" in line else sorted(claims)
        results = [path for path in map(self.report.path_of, earlier) if path.exists()]
        if results and _is_of_another_file(line, task.source):
            raise ValueError(
                f"{results[0]} is the result of {line['input']}, and that of {task.source} would replace it. "
                "Choose another output folder, or delete that result."
            )

    def restore(self, scheduler: str | None) -> None:
        work = functools.partial(restore_page, self.recipe, self.digest, self.max_pixels)
        engine = functools.partial(on_dask, scheduler) if scheduler else locally
        with closing(engine(work, self._pages())) as results:
            for (document, number), result in results:
                self._receive(document, number, result)
        self.report.discard_waiting(keep=self.unfinished)

    def _pages(self) -> Iterator[tuple[_Place, Page]]:
        """The pages that are still to do, each decoded when the engine has room for it."""
        colour = self.recipe.job != "denoise"
        for index, task in enumerate(self.todo, 1):
            document = None
            try:
                if (document := self._open(task)) is None:
                    continue
                skip = set(document.finished)
                numbers = [number for number in range(1, document.pages + 1) if number not in skip]
                pages = iter_pages(task.source, max_pixels=self.max_pixels, colour=colour, skip=skip)
                for number, page in zip(numbers, pages, strict=True):
                    if document.failed:
                        break
                    progress = (index - 1 + (number - 1) / document.pages, len(self.todo))
                    place = _Place(document, number)
                    log.info("%s (file %d of %d)", place, index, len(self.todo), extra={"progress": progress})
                    yield place, page
                if not numbers:
                    self._finish(document)
            except Exception as error:  # As in `_receive`: here too a file may be written.
                self._fail(task, document, error)

    def _open(self, task: Task) -> Document | None:
        """`None` if the task is done already."""
        name = self.report.relative(task.stem)
        stamp: Line = {"input_sha256": sha256(task.source), "recipe": self.digest}
        if is_done(task, self.report, stamp, lines := self.report.lines(name)):
            self.report.record(name, [line | {"input": os.path.abspath(task.source)} for line in lines])
            self.summary.kept.append(task.output(len(lines)))
            return None
        return Document(task, self.report, stamp, count_pages(task.source, max_pixels=self.max_pixels))

    def _receive(self, document: Document, number: int, result: Restored | Exception) -> None:
        if isinstance(result, Exception):
            self._fail(document.task, document, result, f"page {number}: " * (document.pages > 1))
            return
        if not result.facts["converged"]:
            log.warning(UNCONVERGED, _Place(document, number))
        try:
            document.add(number, result)
            if len(document.finished) == document.pages and not document.failed:
                self._finish(document)
        except Exception as error:  # Encoders fail in many ways, as when a TIFF passes 4 GiB.
            self._fail(document.task, document, error)

    def _finish(self, document: Document) -> None:
        written = [path for path in (document.output, document.task.maps) if path]
        self._note(document.task, {"status": "writing"}, written)  # or a kill just here would leave a stranger
        lines = document.write(ink=self.recipe.job != "superres")
        self.report.record(self.report.relative(document.task.stem), lines)
        document.discard()
        self.summary.written.append(document.output)

    def _fail(self, task: Task, document: Document | None, error: Exception, where: str = "") -> None:
        if document:
            if document.failed:
                return
            document.failed = True
            self.unfinished.add(document.waiting.folder)
        message = where + describe(error)
        self._note(task, {"status": "failed", "error": message})
        if len(self.todo) == 1:
            raise error
        self.summary.failed.append(task.source)
        log.error("Skipped %s: %s", task.source, message)

    def _note(self, task: Task, line: Line, written: Sequence[Path] = ()) -> None:
        """Record that a task is not done, without forgetting which files are its own."""
        name = self.report.relative(task.stem)
        claimed = sorted(self.report.claims(name) | set(map(self.report.relative, written)))
        line = {"input": os.path.abspath(task.source), **line, "claimed": claimed}
        self.report.record(name, [line], durable=bool(written))


def _is_of_another_file(line: Line, source: Path) -> bool:
    """Whether a line of the report is about a file that is neither `source` nor a copy of it."""
    if line["input"] == os.path.abspath(source) or not os.path.isfile(source):
        return False
    if line["status"] == "done":
        return line["input_sha256"] != sha256(source)
    return os.path.isfile(line["input"]) and sha256(Path(line["input"])) != sha256(source)
