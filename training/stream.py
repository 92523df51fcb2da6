"""A pool of examples on the device, which other processes keep renewing."""

import collections
import functools
import itertools
from concurrent.futures import ProcessPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

CHUNK = 8
"""Examples are made and moved this many at a time."""
AHEAD = 4
"""Each worker has this many chunks waiting for it."""


def _chunk(example, number):
    return jax.tree.map(lambda *each: np.stack(each), *map(example, range(CHUNK * number, CHUNK * (number + 1))))


def chunks(example, first, workers):
    """Stacks of `example(n)` in order, from chunk number `first`."""
    processes = ProcessPoolExecutor(workers)
    jobs = (processes.submit(_chunk, example, number) for number in itertools.count(first))
    waiting = collections.deque(itertools.islice(jobs, AHEAD * workers))
    try:
        for job in jobs:
            waiting.append(job)
            yield waiting.popleft().result()
    finally:
        processes.shutdown(cancel_futures=True)


class Pool:
    """The latest `size` examples. The first `filled` of `examples` are valid."""

    def __init__(self, size):
        self.size, self.added, self.examples = size, 0, None

    @property
    def filled(self):
        return min(self.added, self.size)

    def add(self, chunk):
        if self.examples is None:
            self.examples = jax.tree.map(lambda each: jnp.zeros((self.size, *each.shape[1:]), each.dtype), chunk)
        self.examples = _replace(self.examples, chunk, self.added % self.size)
        self.added += CHUNK


@functools.partial(jax.jit, donate_argnums=0)
def _replace(examples, chunk, place):
    return jax.tree.map(lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, place, 0), examples, chunk)
