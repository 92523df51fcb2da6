"""Training `learned_binarize`: first its layout network on whole pages, then its second network on windows of them."""

import functools
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp

import mrftext as mrf
from mrftext.compiler.plan import plan
from mrftext.learning.objectives import local_fields
from mrftext.models import learned_binarize as model

from . import pages
from .descent import Lesson, Plan, descend, steps_done
from .stream import chunks

LEVELS = [(16, 1, 1), (32, 1, 1), (64, 1, 1), (64, 1, 1)]
LAYOUT_LEVELS = [(24, 1, 1), (32, 1, 1), (48, 1, 1), (64, 1, 1), (64, 1, 0)]
FLOOR = 0.06
"""A window's loss is the root of its cross-entropy plus this, so that a few hopeless ones do not drown the rest."""
LEAST_SHARE = 1e-4
COARSE_CELL, SOLID = 16, 0.55
"""With cells this large, a training page has too few of them for the layout network to judge its solid areas as it does
on a real page. So there the second network is given their truth, or it would learn to distrust the first."""


class Course(NamedTuple):
    """The plans for both networks, and the side of the second's windows."""

    layout: Plan
    windows: Plan
    side: int


COURSES = {
    "cpu": Course(Plan(8000, 8, False, 1e-3, 1024, 3), Plan(40_000, 8, False, 1e-3, 1024, 7), 144),
    "gpu": Course(Plan(10_000, 32, True, 2e-3, 4096, 2), Plan(40_000, 32, True, 2e-3, 4096, 4), 256),
}


class Run(NamedTuple):
    """Where the data and the checkpoints are, how many processes make pages, and the `time.monotonic` to stop at."""

    data: Path
    work: Path
    workers: int
    deadline: float

    def pages(self, checkpoint, plan):
        first = steps_done(checkpoint) // plan.steps_per_chunk
        return chunks(functools.partial(pages.example, self.data), first, self.workers)


class Window(NamedTuple):
    """What the second network reads of a part of a page; the true spins; and how much each counts."""

    planes: list
    conditions: list
    truth: jax.Array
    weight: jax.Array


def layout_loss(weights, example):
    shares = LEAST_SHARE + (1 - 2 * LEAST_SHARE) * model.layout(example.overview, weights)
    true_shares, on_page = example.shares / 255, example.overview[-1] > 0
    surprise = -true_shares * jnp.log(shares) - (1 - true_shares) * jnp.log1p(-shares)
    return jnp.mean(surprise, where=on_page)


@jax.jit
@functools.partial(jax.vmap, in_axes=(0, None))
def with_layout(example, weights):
    """The example, with the `shares` that the second network is to read."""
    said, true = 255 * model.layout(example.overview, weights), example.shares
    solid = (example.cell >= COARSE_CELL) & (jnp.maximum(said, true) > 255 * SOLID)
    return example._replace(shares=jnp.where(solid, true, said))


def window_of(key, example, side):
    """At a random place, and more often at the page's edges."""
    room, beyond = pages.SIDE - side, side // 4
    corner = jax.random.randint(key, (2,), -beyond, room + beyond).clip(0, room)

    def cut(grid):
        return jax.lax.dynamic_slice(grid, (*corner, 0)[: grid.ndim], (side, side, *grid.shape[2:]))

    # As `Overview.enlarge` does, but only for the window.
    places = [(start + jnp.arange(side) + 0.5) / example.cell - 0.5 for start in corner]
    last, cells = pages.SIDE / example.cell - 1, jnp.arange(example.shares.shape[-1])
    down, across = (jax.nn.relu(1 - abs(at.clip(0, last)[:, None] - cells)) for at in places)
    depth = jnp.dstack([cut(example.layers), *(down @ example.shares @ across.T)])
    planes = model.planes(None, depth, example.contrast, False)
    truth, weight = jnp.where(cut(example.ink), 1.0, -1.0), cut(example.weight) / pages.UNIT_WEIGHT
    return Window(planes, model.conditions(example.contrast), truth, weight)


def fields_of(energy):
    """Half the log odds of ink at each site, by mean field."""
    return local_fields(plan(energy).lower(energy.terms))


def misfit(fields, window):
    return jnp.sqrt(jnp.mean(window.weight * jax.nn.softplus(-2 * fields * window.truth)) + FLOOR)


def window_loss(network, window):
    outputs = mrf.unet(network["unet"], window.planes, window.conditions).astype(float)
    return misfit(fields_of(model.ising(*model.as_terms(outputs))), window)


def fresh(run, course):
    """A trained layout network, and a second network that is not trained yet."""
    checkpoint, lesson = run.work / "layout.npz", Lesson(lambda key, example: example, layout_loss)
    start, source = mrf.new_unet(6, 0, 2, LAYOUT_LEVELS, seed=1), run.pages(checkpoint, course.layout)
    layout = descend(start, lesson, course.layout, source, checkpoint, run.deadline)
    return {"layout": layout, "unet": mrf.new_unet(9, 1, 3, LEVELS)}


def learn(run, course, start, loss=window_loss):
    """The weights `start`, with all but their layout network trained further."""
    checkpoint, lesson = run.work / "windows.npz", Lesson(functools.partial(window_of, side=course.side), loss)
    others = {name: weights for name, weights in start.items() if name != "layout"}
    source = (with_layout(chunk, start["layout"]) for chunk in run.pages(checkpoint, course.windows))
    return start | descend(others, lesson, course.windows, source, checkpoint, run.deadline)
