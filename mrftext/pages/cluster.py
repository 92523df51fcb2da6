"""The connection to a Dask scheduler, and what it tells of its workers. Whatever goes wrong here stops the run."""

import logging
import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import dask
import distributed
from dask.utils import format_bytes

from .recipe import Stopped

MORE_MEMORY = "Start the workers with a larger --memory-limit (0 for none), or fewer of them on each machine."
STALL_SECONDS = 10.0
"""How long a paused worker may stay idle. It holds no data of ours to spill, so only collecting garbage can help it."""
_CLOSING_SECONDS = 5.0
"""Dask would wait a minute to take leave of a scheduler that does not answer."""
_MEMORY_KILL = "worker-restart-memory"
"""The topic under which a nanny says that it has killed its worker for passing the memory limit."""

log = logging.getLogger("mrftext")


class Workers(NamedTuple):
    """The state of the workers.

    Attributes:
        running: The addresses of those that take tasks.
        stalled: The addresses of those that Dask has paused for lack of memory, and that are not recovering.
        all_stalled: Whether there are workers, and every one is stalled.
    """

    running: list[str]
    stalled: list[str]
    all_stalled: bool


class Outcome(NamedTuple):
    """A task's value, unless `killed` says that Dask gave it up because too many workers died with it."""

    key: str
    value: Any
    killed: bool


class _Arrival(NamedTuple):
    key: str
    value: Any = None
    error: BaseException | None = None


class Cluster:
    """A client whose calls all return in bounded time.

    Attributes:
        memory_kills: How many workers have been killed for passing their memory limit, since the connection was made.
    """

    def __init__(self, address: str, client: distributed.Client) -> None:
        self.address = address
        self.memory_kills = 0
        self._client = client
        self._futures: dict[str, distributed.Future] = {}
        self._arrivals: queue.SimpleQueue[_Arrival] = queue.SimpleQueue()
        self._idle_since: dict[str, float] = {}
        self._was_empty = False
        self._warned: set[str] = set()
        self._scheduler_id = self._ask("identity")["id"]
        with _guarded(address):
            client.subscribe_topic(_MEMORY_KILL, self._count_memory_kill)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> str:
        """Start a task, and return its key. The function must return its errors: one that it raises stops the run."""
        key = f"page-{uuid.uuid4().hex}"
        with _guarded(self.address):
            future = self._client.submit(function, *arguments, key=key)
        self._futures[key] = future
        # Fetching waits for ever if the value is lost and no worker can make it again, so it has a thread of its own.
        threading.Thread(target=self._fetch, args=[key, future], daemon=True).start()
        return key

    def withdraw(self, key: str) -> None:
        self._futures.pop(key).release()

    def next_outcome(self, timeout: float) -> Outcome | None:
        """That of the next task to end, if one does within `timeout` seconds."""
        try:
            key, value, error = self._arrivals.get(timeout=timeout)
        except queue.Empty:
            return None
        if key not in self._futures:  # It was withdrawn.
            return None
        self.withdraw(key)
        killed = isinstance(error, distributed.KilledWorker)
        if error and not killed:
            raise _failure(self.address, error) from error
        return Outcome(key, value, killed)

    def workers(self) -> Workers:
        """Ask the scheduler, which also shows that it is still there. Trouble that can stop the run is warned of."""
        identity = self._ask("identity")
        if identity["id"] != self._scheduler_id:
            raise _failure(self.address, ConnectionError("another scheduler has taken its address"))
        workers = identity["workers"]
        if not workers and not self._was_empty:
            log.warning("Waiting for a worker to join %s.", self.address)
        self._was_empty = not workers
        if self.memory_kills:
            self._warn_once(f"Dask has killed a worker for passing its memory limit. {MORE_MEMORY}")
        now = time.monotonic()
        idle = [address for address, worker in workers.items() if _is_paused_and_idle(worker)]
        self._idle_since = {address: self._idle_since.get(address, now) for address in idle}
        stalled = [address for address in idle if now - self._idle_since[address] >= STALL_SECONDS]
        for address in stalled:
            limit = format_bytes(workers[address]["memory_limit"])
            self._warn_once(f"Dask has paused the worker {address}, near its memory limit of {limit}.")
        running = [address for address, worker in workers.items() if worker["status"] == "running"]
        return Workers(running, stalled, all_stalled=0 < len(stalled) == len(workers))

    def keys_on(self, addresses: list[str]) -> list[str]:
        """Our tasks that have been given to those workers."""
        processing = self._ask("processing")
        return [key for address in addresses for key in processing.get(address, ()) if key in self._futures]

    def _ask(self, question: str) -> dict[str, Any]:
        """The client's own methods for these questions have no time limit, or hide a lost scheduler."""
        limit = dask.config.get("distributed.comm.timeouts.connect")
        with _guarded(self.address):
            return self._client.sync(getattr(self._client.scheduler, question), callback_timeout=limit)

    def _fetch(self, key: str, future: distributed.Future) -> None:
        try:
            self._arrivals.put(_Arrival(key, value=future.result()))
        except BaseException as error:  # Cancellation is no `Exception`, and must not be lost with this thread.
            self._arrivals.put(_Arrival(key, error=error))

    def _count_memory_kill(self, _event: object) -> None:
        self.memory_kills += 1

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    # A page travels inside its task, where Dask expects only code: scattered data would die with its worker.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        try:
            client = distributed.Client(address, set_as_default=False)
        except OSError as error:
            raise Stopped(f"No scheduler answers at {address}. Start one there, or leave out --scheduler.") from error
        try:
            yield Cluster(address, client)
        finally:
            _close(client)


def _close(client: distributed.Client) -> None:
    """Without the tracebacks that Dask logs when closing interrupts its attempts to reconnect."""

    def drop(_record: logging.LogRecord) -> bool:
        return False

    dask_log = logging.getLogger("distributed.client")
    dask_log.addFilter(drop)
    try:
        with suppress(OSError):  # which includes running out of time
            client.close(timeout=_CLOSING_SECONDS)
    finally:
        dask_log.removeFilter(drop)


def _is_paused_and_idle(worker: dict[str, Any]) -> bool:
    executing = worker["metrics"].get("task_counts", {}).get("executing", 0)
    return worker["status"] == "paused" and not executing


@contextmanager
def _guarded(address: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A lost connection shows as errors of many types.
        raise _failure(address, error) from error


def _failure(address: str, error: BaseException) -> Stopped:
    cause = " ".join(f"{type(error).__name__}: {error}".split())
    return Stopped(
        f"The scheduler at {address} was lost, or could not run a task ({cause}). "
        "Check that it is up and that every machine has this mrftext, then run the command again to resume."
    )
