"""Calling one function on a stream of pages: in this process, or on the workers of a Dask scheduler."""

import functools
from collections.abc import Callable, Generator, Iterator

from .page import Page
from .recipe import Restored, Stopped

Work = Callable[[Page], Restored]

_OUT_OF_MEMORY = "RESOURCE_EXHAUSTED"
"""XLA's word for a failed allocation. It has no type of error for that."""


def locally[Label](work: Work, pages: Iterator[tuple[Label, Page]]) -> Generator[tuple[Label, Restored | Exception]]:
    """Each page's label, with its result or its error."""
    for label, page in pages:
        result = _attempt(work, page)
        if isinstance(result, Stopped):
            raise result
        yield label, result


def on_dask[Label](
    address: str, work: Work, pages: Iterator[tuple[Label, Page]]
) -> Generator[tuple[Label, Restored | Exception]]:
    """As `locally`, in the order of finishing. A fault of the cluster raises `Stopped`, and is no page's error."""
    try:
        from .cluster import connected
        from .dispatch import Dispatcher
    except ImportError as error:
        raise Stopped('--scheduler needs Dask: install mrftext with its extra, as in pip install ".[dask]".') from error

    with connected(address) as cluster:
        yield from Dispatcher(cluster, functools.partial(_attempt_on_worker, work), pages).results()


def describe(error: Exception) -> str:
    """An error's message, after its type unless it is of a type whose messages are written for users."""
    if isinstance(error, ValueError | OSError | RuntimeError):
        return str(error)
    return f"{type(error).__name__}: {error}"


def _attempt(work: Work, page: Page) -> Restored | Exception:
    try:
        return work(page)
    except Exception as error:  # Whatever one odd page does to a model, the rest of the archive goes on.
        return error


def _attempt_on_worker(work: Work, page: Page) -> Restored | Exception:
    """An error comes back in a standard type, since the command may be unable to unpickle one of the model's own."""
    result = _attempt(work, page)
    if isinstance(result, Restored):
        return result
    if _OUT_OF_MEMORY in str(result):
        return MemoryError(str(result))
    for kind in Stopped, MemoryError, ValueError, OSError:
        if isinstance(result, kind):
            return kind(str(result))
    return RuntimeError(describe(result))
