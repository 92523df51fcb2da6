"""A fault of the cluster stops the run, and is never put down to a page. Each cluster is in this process."""

import asyncio

import dask
import distributed
import numpy as np
import pytest
from distributed.core import Status

from mrftext.pages import cluster as cluster_module
from mrftext.pages import dispatch
from mrftext.pages.cluster import Outcome, Workers
from mrftext.pages.engines import on_dask
from mrftext.pages.page import Page
from mrftext.pages.recipe import Restored, Stopped


def pages(kinds):
    """Each page holds a letter that says what it does to a worker."""
    return ((number, Page(np.array(kind))) for number, kind in enumerate(kinds))


def copy(page):
    return Restored(page, None, {})


class OneWorker:
    """Stands for a cluster. As in Dask, a page that kills the worker takes the waiting pages with it.

    A page "k" kills it, "m" has it killed for memory, "a" fails to allocate, and "." is restored.
    """

    def __init__(self):
        self.memory_kills, self.tasks, self.doomed, self.sent = 0, {}, set(), 0

    def workers(self):
        return Workers(["worker"], [], all_stalled=False)

    def submit(self, _, page):
        self.sent += 1
        self.tasks[self.sent] = page
        return self.sent

    def next_outcome(self, _):
        key = next(iter(self.tasks))
        kind = self.tasks[key].pixels.item()
        if kind in "km" and key not in self.doomed:
            self.doomed |= set(self.tasks)
            self.memory_kills += kind == "m"
        page = self.tasks.pop(key)
        return Outcome(key, MemoryError() if kind == "a" else copy(page), killed=key in self.doomed)


@pytest.mark.parametrize(
    ("kinds", "expected", "message"),
    [
        (".k...", ".F...", None),
        ("k..k.k.k", "F..F.F.F", None),
        (".m...", ".-...", "short of memory, first at 1"),
        (".a.k.", ".-.F.", "short of memory, first at 1"),
        ("mmmmmm", "------", "are short of memory"),
        (".aaa...", ".------", "short of memory, first at 1"),
        ("kk", "--", "keep dying"),
        ("kkkk..", "------", "keep dying"),
    ],
)
def test_only_a_page_that_kills_workers_on_its_own_fails(kinds, expected, message):
    """In `expected`, "F" is a page that failed, and "-" one that is left for the next run."""
    found, stopped = ["-"] * len(kinds), None
    try:
        for number, result in dispatch.Dispatcher(OneWorker(), copy, pages(kinds)).results():
            found[number] = "." if isinstance(result, Restored) else "F"
    except Stopped as error:
        stopped = str(error)
    assert "".join(found) == expected
    assert message in stopped if message else stopped is None


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(cluster_module, "STALL_SECONDS", 0)
    monkeypatch.setattr(dispatch, "POLL_SECONDS", 0.01)
    place = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **place) as local:
        for worker in local.workers.values():
            worker.memory_manager.memory_pause_fraction = False  # The tests pause them, and Dask must not resume them.
        yield local


def pause_own_worker(page):
    """As Dask does to a worker that a page leaves near its memory limit."""
    worker = distributed.get_worker()
    if page.pixels.item() == "all" or worker.name == 0:
        worker.loop.add_callback(setattr, worker, "status", Status.paused)
    return copy(page)


def test_the_pages_of_a_paused_worker_go_to_the_others(cluster):
    results = dict(on_dask(cluster.scheduler_address, pause_own_worker, pages(["first"] * 8)))
    assert sorted(results) == list(range(8))
    assert cluster.workers[0].status == Status.paused


def test_the_run_stops_when_every_worker_is_paused(cluster):
    with pytest.raises(Stopped, match=r"paused every worker.*--memory-limit"):
        list(on_dask(cluster.scheduler_address, pause_own_worker, pages(["all"] * 40)))


def test_a_page_s_error_comes_back_even_if_it_cannot_be_pickled(cluster):
    def fail(page):
        if page.pixels.item() == "large":
            raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        raise LookupError(letter for letter in "a generator")

    ((_, error),) = on_dask(cluster.scheduler_address, fail, pages(["odd"]))
    assert str(error).startswith("LookupError: <generator")
    with pytest.raises(Stopped, match="short of memory"):
        list(on_dask(cluster.scheduler_address, fail, pages(["large"])))


def test_a_worker_without_our_code_stops_the_run(cluster):
    class Missing:
        def __reduce__(self):
            return load, ()

    def load():
        import threading

        if threading.current_thread() is not threading.main_thread():
            raise ModuleNotFoundError("mrftext")

    with pytest.raises(Stopped, match="could not run a task"):
        list(on_dask(cluster.scheduler_address, Missing(), pages("..")))


@pytest.mark.parametrize("stage", ["submit", "result"])
def test_a_broken_connection_stops_the_run(cluster, monkeypatch, stage):
    def broken(*_, **__):
        raise distributed.comm.CommClosedError

    monkeypatch.setattr(distributed.Client if stage == "submit" else distributed.Future, stage, broken)
    with pytest.raises(Stopped, match="was lost"):
        next(on_dask(cluster.scheduler_address, copy, pages("..")))


def test_a_scheduler_that_is_replaced_or_falls_silent_is_noticed(cluster, monkeypatch):
    async def never():
        await asyncio.Event().wait()

    with cluster_module.connected(cluster.scheduler_address) as connection, monkeypatch.context() as patch:
        assert len(connection.workers().running) == 2
        patch.setattr(cluster.scheduler, "id", "another")
        with pytest.raises(Stopped, match="another scheduler"):
            connection.workers()
        patch.setitem(cluster.scheduler.handlers, "identity", never)
        with dask.config.set({"distributed.comm.timeouts.connect": "50ms"}), pytest.raises(Stopped, match="was lost"):
            connection.workers()


def test_a_nanny_s_kills_for_memory_are_counted(cluster):
    with cluster_module.connected(cluster.scheduler_address) as connection:
        key = connection.submit(lambda: distributed.get_worker().log_event("worker-restart-memory", {}))
        assert connection.next_outcome(60).key == key
        assert connection.memory_kills == 1
