"""The report of a folder: one line of JSON for each page. It is also how a run knows what is done."""

import json
import os
import shutil
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..disk import atomic, writing
from .report_lines import DAMAGED, FORMAT, ForeignLine, Line, decode, encode

__all__ = ["FORMAT", "Line", "Report"]


class Report:
    """The latest lines about each result. They are appended as files finish, and put in order on closing.

    Attributes:
        scratch: A hidden folder beside the report, for the finished pages of unfinished files.
        interrupted: Whether an earlier run left that folder behind.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.scratch = path, path.with_name(f".{path.name}.work")
        self.interrupted = self.scratch.exists()
        self._lines: dict[str, list[bytes]] = {}

    def relative(self, path: Path) -> str:
        """Outputs are named from the report's folder, so that they can be moved along with it."""
        try:
            name = os.path.relpath(path, self.path.parent)
        except ValueError:  # On Windows, no relative path leads to another drive.
            name = os.path.abspath(path)
        return Path(name).as_posix()

    def path_of(self, name: str) -> Path:
        """The inverse of `relative`."""
        return Path(os.path.normpath(self.path.parent / name))

    def lines(self, name: str) -> list[Line]:
        return [json.loads(line) for line in self._lines.get(name, [])]

    def first_line(self, name: str) -> Line:
        """It tells what holds for the whole file. It is empty if nothing is known of that result."""
        texts = self._lines.get(name)
        return json.loads(texts[0]) if texts else {}

    def claims(self, name: str) -> set[str]:
        """The files that are known to be that result's own."""
        line = self.first_line(name)
        files = [line.get("output"), line.get("uncertainty"), *line.get("claimed", ())]
        return set(filter(None, files))

    def record(self, name: str, lines: Sequence[Line], *, durable: bool = False) -> None:
        """Replace what is known of one result. With `durable`, wait until that would outlast a power cut."""
        encoded = [encode(name, line) for line in lines]
        if encoded == self._lines.get(name):
            return
        self._lines[name] = encoded
        with writing(self.path), self.path.open("ab") as file:
            file.writelines(encoded)
            if durable:
                file.flush()
                os.fsync(file.fileno())

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Take the report for this run alone, and read what earlier runs left in it."""
        self.scratch.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.scratch / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise RuntimeError(
                f"Another run is writing to {self.path}. Wait for it, or choose another output."
            ) from None
        try:
            if self.path.exists():
                self._load()
            else:  # Without their report, waiting pages are not trusted.
                self.discard_waiting()
            self._rewrite()
            try:
                yield
            finally:
                self._rewrite()
                if not self._lines and not any(self.scratch.glob("pages-*")):
                    self.path.unlink()
        finally:
            lock.release()
            if not any(self.scratch.glob("pages-*")):
                with suppress(OSError):
                    (self.scratch / "lock").unlink(missing_ok=True)
                    self.scratch.rmdir()

    def discard_waiting(self, keep: Container[Path] = ()) -> None:
        """Delete the folders of waiting pages, apart from those in `keep`."""
        for folder in self.scratch.glob("pages-*"):
            if folder not in keep:
                shutil.rmtree(folder, ignore_errors=True)

    def _load(self) -> None:
        with self.path.open("rb") as file:
            for number, text in enumerate(file, 1):
                try:
                    lines = decode(text)
                except ForeignLine:
                    raise ValueError(
                        f"Line {number} of {self.path} is not from an mrftext report in format {FORMAT}. "
                        "Name another report with --report, and another output folder if this one holds results."
                    ) from None
                for line in lines:
                    self._remember(line)

    def _remember(self, line: Line) -> None:
        name = line["name"]
        if line.get("error") == DAMAGED:  # An earlier line may name files that this one no longer does.
            line["claimed"] = sorted({*line.get("claimed", ()), *self.claims(name)})
        if line.get("page", 1) == 1:
            self._lines[name] = []
        gone = line["input"] and not os.path.lexists(line["input"])
        if line["status"] == "done" or not gone:  # A bad file that is gone is forgotten.
            self._lines.setdefault(name, []).append(encode(name, line))

    def _rewrite(self) -> None:
        with atomic(self.path) as file, writing(self.path):
            for name in sorted(self._lines):
                file.writelines(self._lines[name])
