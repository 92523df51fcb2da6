"""Handing pages to Dask's workers, and telling a bad page from a bad cluster.

Dask counts a worker's death against every task that the worker held, even one that was only waiting. So a page that
Dask gives up is tried again with no other in flight. If workers still die, the page fails only if none was killed for
its memory, and if the cluster has shown that it can restore other pages. Otherwise the page is left for the next run.
"""

import collections
import itertools
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace

from .cluster import MORE_MEMORY, Cluster
from .page import Page
from .recipe import Restored, Stopped

POLL_SECONDS = 0.5
"""How often the workers' state is asked for. They report it no more often than this."""
_PAGES_A_WORKER = 2
"""One being solved and one waiting. No more are read, so memory does not grow with the archive."""
_LOSSES_IN_A_ROW = 3
"""So many lost pages, with none restored between them, are taken for the cluster's fault."""
_RESUME = "Then run the command again to resume."


@dataclass(frozen=True)
class _Trial[Label]:
    """A page on the cluster, whether it is the only one there, and the count of memory kills when it was sent."""

    label: Label
    page: Page
    alone: bool = False
    memory_kills: int = 0


class Dispatcher[Label]:
    """One run of `task`, which returns a page's result or its error, on a stream of pages."""

    def __init__(
        self, cluster: Cluster, task: Callable[[Page], Restored | Exception], pages: Iterator[tuple[Label, Page]]
    ) -> None:
        self._cluster = cluster
        self._task = task
        self._pages = pages
        self._in_flight: dict[str, _Trial[Label]] = {}
        self._suspects: collections.deque[_Trial[Label]] = collections.deque()
        self._killers: list[Label] = []
        self._too_large: list[Label] = []
        self._losses_in_a_row = 0
        self._has_restored = False
        self._workers = cluster.workers()
        self._polled = time.monotonic()

    def results(self) -> Generator[tuple[Label, Restored | Exception]]:
        """Each page's label, with its result or its error, in the order of finishing."""
        while self._send():
            outcome = self._cluster.next_outcome(POLL_SECONDS)
            if outcome is None:
                continue
            trial = self._in_flight.pop(outcome.key)
            if isinstance(outcome.value, Stopped):
                raise outcome.value
            if outcome.killed or isinstance(outcome.value, MemoryError):
                self._lose(trial, killed=outcome.killed)
            else:
                self._has_restored |= isinstance(outcome.value, Restored)
                self._losses_in_a_row = 0
                yield trial.label, outcome.value
            while self._killers and self._has_restored:
                error = RuntimeError("each worker that was given this page died; their logs may say why")
                yield self._killers.pop(), error
        if self._killers or self._too_large:
            raise self._stopped()

    def _send(self) -> bool:
        """Give the workers what they have room for, and say whether any page is in flight."""
        if time.monotonic() - self._polled >= POLL_SECONDS:
            self._poll()
        if self._suspects and not self._in_flight:
            self._submit(self._suspects.popleft())
        if not self._suspects and not any(trial.alone for trial in self._in_flight.values()):
            room = _PAGES_A_WORKER * max(len(self._workers.running), 1) - len(self._in_flight)
            for label, page in itertools.islice(self._pages, max(room, 0)):
                self._submit(_Trial(label, page))
        if self._in_flight and self._workers.all_stalled:
            raise Stopped(f"Dask has paused every worker for lack of memory. {MORE_MEMORY} {_RESUME}")
        return bool(self._in_flight)

    def _poll(self) -> None:
        """Learn the workers' state, and move pages off the stalled ones, where Dask would leave them."""
        self._workers = self._cluster.workers()
        self._polled = time.monotonic()
        if self._workers.stalled and self._workers.running:
            for key in self._cluster.keys_on(self._workers.stalled):
                self._cluster.withdraw(key)
                self._submit(self._in_flight.pop(key))

    def _submit(self, trial: _Trial[Label]) -> None:
        key = self._cluster.submit(self._task, trial.page)
        self._in_flight[key] = replace(trial, memory_kills=self._cluster.memory_kills)

    def _lose(self, trial: _Trial[Label], *, killed: bool) -> None:
        """Set aside a page for which workers died, or could not allocate memory."""
        for_memory = not killed or self._cluster.memory_kills > trial.memory_kills
        if for_memory and not self._has_restored:
            raise Stopped(f"The workers are short of memory. {MORE_MEMORY} {_RESUME}")
        if killed and not trial.alone:
            self._suspects.append(replace(trial, alone=True))
            return
        (self._too_large if for_memory else self._killers).append(trial.label)
        self._losses_in_a_row += 1
        if self._losses_in_a_row >= _LOSSES_IN_A_ROW:
            raise self._stopped()

    def _stopped(self) -> Stopped:
        if self._too_large:
            return Stopped(f"The workers ran short of memory, first at {self._too_large[0]}. {MORE_MEMORY} {_RESUME}")
        return Stopped(
            "The workers keep dying, and their logs may say why. If their machines are short of memory, start fewer "
            f"workers on each. {_RESUME}"
        )
