"""Gradient descent on a pool of pages that is renewed as it goes. It can be stopped and resumed."""

import contextlib
import functools
import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from mrftext.disk import atomic
from mrftext.jobs.fitting import network_optimizer
from mrftext.learning.training import pace_at

from .stream import Pool

DECAY = 0.04
FIRST_CHUNKS = 16
REPORT_EVERY = 250


class Plan(NamedTuple):
    """Each step learns from `batch` items, out of the latest `pool` pages.

    A GPU takes them `together`, in half precision. A CPU is quicker with one at a time.
    """

    steps: int
    batch: int
    together: bool
    rate: float
    pool: int
    steps_per_chunk: int


class Lesson(NamedTuple):
    """`draw(key, page)` makes an item of a page, and `loss(weights, item)` is minimised."""

    draw: Callable
    loss: Callable


class OutOfTime(Exception):
    """The checkpoint holds all that was done."""


def steps_done(checkpoint):
    return int(np.load(checkpoint)["done"]) if checkpoint.exists() else 0


def descend(start, lesson, plan, source, checkpoint, deadline):
    """The weights after the plan's steps. `source` yields chunks of pages, and `deadline` is a `time.monotonic`."""
    optimizer, estimate, done = network_optimizer(plan.rate, DECAY), _estimator(lesson, plan), steps_done(checkpoint)
    state = jax.jit(lambda weights: (weights, optimizer.init(weights)))(start)
    if done:
        leaves = [leaf for name, leaf in np.load(checkpoint).items() if name != "done"]
        state = jax.tree.unflatten(jax.tree.structure(state), leaves)

    @jax.jit
    def update(state, gradient, pace):
        moves, inner = optimizer.update(gradient, state[1], state[0])
        moved = optax.apply_updates(state[0], optax.tree.scale(pace, moves)), inner
        return optax.tree.where(jnp.isfinite(optax.tree.norm(gradient)), moved, state)

    with contextlib.closing(source):
        pool, losses = Pool(plan.pool), []
        while done < plan.steps:
            if done % plan.steps_per_chunk == 0 or not pool.filled:
                for _ in range(1 if pool.filled else FIRST_CHUNKS):
                    pool.add(next(source))
            loss, gradient = estimate(state[0], pool.examples, pool.filled, done)
            state = update(state, gradient, np.float32(pace_at(done, plan.steps)))
            losses, done = [*losses, loss], done + 1
            late = time.monotonic() > deadline
            if late or done == plan.steps or done % REPORT_EVERY == 0:
                with atomic(checkpoint) as file:
                    np.savez(file, *jax.tree.leaves(state), done=done)
                print(f"{time.strftime('%X')} step {done}: loss {np.mean(jax.device_get(losses)):.4f}", flush=True)
                losses = []
            if late and done < plan.steps:
                raise OutOfTime
    return jax.device_get(state[0])


def _estimator(lesson, plan):
    """A function for the mean loss of one step's items, and its gradient."""

    @jax.jit
    def item(pages, filled, number):
        page_key, item_key = jax.random.split(jax.random.key(number))
        chosen = jax.random.randint(page_key, (), 0, filled)
        return lesson.draw(item_key, jax.tree.map(lambda each: each[chosen], pages))

    @jax.jit
    @jax.value_and_grad
    def together(weights, pages, filled, step):
        items = jax.vmap(item, (None, None, 0))(pages, filled, step * plan.batch + jnp.arange(plan.batch))
        return jax.vmap(lesson.loss, (None, 0))(optax.tree.cast(weights, jnp.bfloat16), items).mean()

    @functools.partial(jax.jit, donate_argnums=0)
    def add(total, weights, one):
        return optax.tree.add_scale(total, 1 / plan.batch, jax.value_and_grad(lesson.loss)(weights, one))

    def one_by_one(weights, pages, filled, step):
        total = jax.tree.map(lambda like: np.zeros(np.shape(like), np.float32), (0.0, weights))
        for number in range(step * plan.batch, (step + 1) * plan.batch):
            total = add(total, weights, item(pages, filled, number))
        return total

    return together if plan.together else one_by_one
