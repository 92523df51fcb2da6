"""Progress, warnings and errors, on standard error."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from ..jobs.compilation_cache import mending
from .messages import printable

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Stages(logging.Handler):
    """Shows a run's files and a page's stages: on a terminal beside a bar and a clock, elsewhere a line each."""

    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self.progress, self.many = progress, False
        self.files, self.stage = progress.add_task("", visible=False), progress.add_task("Starting", total=None)

    def emit(self, record: logging.LogRecord) -> None:
        message, (done, total) = printable(record.getMessage()), getattr(record, "progress", (0, 0))
        self.many |= total > 1 or done > 0
        if record.levelno > logging.INFO:
            console.print(message)
        elif total and console.is_terminal:
            self.progress.update(self.files, description=message, completed=done, total=total, visible=True)
        elif console.is_terminal:
            self.progress.update(self.stage, description=message)
        elif record.levelno == logging.INFO and (total or not self.many):
            console.print(message)


@contextmanager
def watched(shown: bool) -> Iterator[None]:
    spinner = SpinnerColumn("line" if console.options.ascii_only else "dots")
    columns = (spinner, BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    log = logging.getLogger("mrftext")
    log.setLevel(logging.DEBUG)
    progress = Progress(*columns, console=console, transient=True, disable=not (shown and console.is_terminal))
    log.addHandler(handler := _Stages(progress))
    try:
        with progress, warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: console.print(
                printable(f"Warning: {message}"), style="yellow"
            )
            with mending():
                yield
    except (ValueError, OSError, RuntimeError, MemoryError) as error:
        console.print(printable(f"Error: {error}"), style="red")
        raise typer.Exit(1) from error
    finally:
        log.removeHandler(handler)
