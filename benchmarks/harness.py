"""Timing, memory, tables and the data that the benchmarks share."""

import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import jax


@dataclass
class Timing:
    """`warm` is the median seconds of the later calls; `compile` is how much longer the first took."""

    warm: float
    compile: float
    result: Any


def measure(function, seconds=1.0, least=3):
    """Call `function` once cold, then at least `least` times and for at least `seconds`."""

    def once():
        began = time.perf_counter()
        result = jax.block_until_ready(function())
        return time.perf_counter() - began, result

    cold, result = once()
    times = []
    while len(times) < least or sum(times) < seconds:
        times.append(once()[0])
    warm = statistics.median(times)
    return Timing(warm, max(cold - warm, 0), result)


def _with_peak(function, arguments):
    return function(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10


def isolated(function, *arguments):
    """`function(*arguments)` in a fresh process: its result, and that process's peak memory in MiB (Linux)."""
    # A fork server starts small; a child of this process would inherit its peak.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_with_peak, function, arguments).result()


def duration(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def table(title, header, rows):
    """Print a Markdown table, a row as soon as it is measured."""
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
