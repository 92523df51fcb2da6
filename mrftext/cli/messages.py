"""What a command prints beside its result: progress, warnings and errors."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Stages(logging.Handler):
    """Shows the jobs' stages: on a terminal beside a clock, elsewhere a line each."""

    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self.progress, self.task = progress, progress.add_task("Starting", total=None)

    def emit(self, record: logging.LogRecord) -> None:
        if console.is_terminal and record.levelno <= logging.INFO:
            self.progress.update(self.task, description=record.getMessage())
        elif record.levelno >= logging.INFO:
            console.print(record.getMessage())


@contextmanager
def working() -> Iterator[None]:
    """Show progress and warnings, and end with one line and status 1 on an error that a user can mend."""
    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    log = logging.getLogger("mrftext")
    log.setLevel(logging.DEBUG)
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    log.addHandler(handler := _Stages(progress))
    try:
        with progress, warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: console.print(f"Warning: {message}", style="yellow")
            yield
    except (ValueError, OSError, RuntimeError, MemoryError) as error:
        console.print(f"Error: {error}", style="red")
        raise typer.Exit(1) from error
    finally:
        log.removeHandler(handler)
