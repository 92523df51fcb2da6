"""Calling one function on a stream of pages: in this process, or on the workers of a Dask scheduler."""

import itertools
import logging
import uuid
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from .page import Page
from .recipe import Restored, Stopped

Label = TypeVar("Label")
Work = Callable[[Page], Restored]

_PAGES_A_WORKER = 2
"""One being solved and one waiting. No more are read, so memory does not grow with the archive."""

log = logging.getLogger("mrftext")


def locally(work: Work, pages: Iterator[tuple[Label, Page]]) -> Generator[tuple[Label, Restored | Exception]]:
    """Each page's label, with its result or its error."""
    for label, page in pages:
        yield label, _attempt(work, page)


def on_dask(
    address: str, work: Work, pages: Iterator[tuple[Label, Page]]
) -> Generator[tuple[Label, Restored | Exception]]:
    """As `locally`, in the order of finishing. Dask gives the pages of a worker that dies to the others."""
    try:
        import dask
        import distributed
    except ImportError as error:
        raise Stopped('--scheduler needs Dask: install mrftext with its extra, as in pip install ".[dask]".') from error

    # A page travels inside its task, where Dask expects only code: scattered data would die with its worker.
    settings = {"distributed.admin.large-graph-warning-threshold": "1TB"}
    with dask.config.set(settings), distributed.Client(address) as client:
        if not client.nthreads():
            log.warning("Waiting for a worker to join %s.", address)
        running: dict[distributed.Future, Label] = {}
        try:
            while True:
                room = _PAGES_A_WORKER * max(len(client.nthreads()), 1) - len(running)
                for label, page in itertools.islice(pages, max(room, 0)):
                    running[client.submit(work, page, key=f"page-{uuid.uuid4().hex}")] = label
                if not running:
                    return
                for future in distributed.wait(list(running), return_when="FIRST_COMPLETED").done:
                    yield running.pop(future), _attempt(future.result)
        except CancelledError as error:
            raise Stopped(f"The scheduler at {address} was lost. Run the command again to resume.") from error


def _attempt(function: Callable[..., Restored], *arguments: Any) -> Restored | Exception:
    try:
        return function(*arguments)
    except (Stopped, CancelledError):
        raise
    except Exception as error:  # Whatever one odd page does to a model, the rest of the archive goes on.
        return error
