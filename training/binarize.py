"""Training both networks of `learned_binarize`, in batches."""

import contextlib
import functools
import time
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

import mrftext as mrf
from mrftext.compiler.plan import plan
from mrftext.disk import atomic
from mrftext.jobs.fitting import network_optimizer
from mrftext.learning.objectives import local_fields
from mrftext.learning.training import pace_at
from mrftext.models import learned_binarize as model

from . import pages, sources, variants
from .stream import Pool, chunks

DECAY = 0.04
LEVELS = [(16, 1, 1), (32, 1, 1), (64, 1, 1), (64, 1, 1)]
LAYOUT_LEVELS = [(24, 1, 1), (32, 1, 1), (48, 1, 1), (64, 1, 1), (64, 1, 0)]
FIRST_CHUNKS = 16
VARIANT_SHARE, LAYOUT_SHARE = 0.15, 0.5
"""Their weights in the loss."""
FLOOR = 0.02
"""A window's loss is the root of its cross-entropy plus this, so that a few hopeless ones do not drown the rest."""
REPORT_EVERY = 500


class Plan(NamedTuple):
    """Each step learns from `batch` windows of this `side`, out of the latest `pool` pages."""

    steps: int
    batch: int
    side: int
    rate: float
    pool: int
    steps_per_chunk: int


PLANS = {"cpu": Plan(40_000, 6, 144, 1e-3, 1024, 14), "gpu": Plan(40_000, 32, 256, 2e-3, 4096, 4)}


def fresh():
    return {
        "unet": mrf.new_unet(9, 1, variants.COUNT, LEVELS),
        "layout": mrf.new_unet(6, 0, 2, LAYOUT_LEVELS, seed=1),
        "second": variants.fresh_second_pass(),
    }


def losses(network, example, corner, side):
    """Of the layout of one page, and of each energy on the window of it at `corner`."""
    shares = model.layout(example.overview, network["layout"])
    true_shares, on_page = example.shares / 255, example.overview[-1] > 0
    clipped = 1e-4 + (1 - 2e-4) * shares
    surprise = -true_shares * jnp.log(clipped) - (1 - true_shares) * jnp.log1p(-clipped)
    found = {"layout": jnp.mean(surprise, where=on_page)}

    def cut(grid):
        return jax.lax.dynamic_slice(grid, (*corner, 0)[: grid.ndim], (side, side, *grid.shape[2:]))

    # As `Overview.enlarge` does, but only for the window.
    places = [(start + jnp.arange(side) + 0.5) / example.cell - 0.5 for start in corner]
    last = pages.SIDE / example.cell - 1
    down, across = (jax.nn.relu(1 - abs(at.clip(0, last)[:, None] - jnp.arange(len(on_page)))) for at in places)
    hints = 255 * down @ jax.lax.stop_gradient(shares) @ across.T
    planes = model.planes(None, jnp.dstack([cut(example.layers), *hints]), example.contrast, False)
    outputs = mrf.unet(network["unet"], planes, [jnp.log(example.contrast / 0.4)]).astype(float)
    truth, weight = jnp.where(cut(example.ink), 1.0, -1.0), cut(example.weight) / pages.UNIT_WEIGHT

    def fields_of(own):
        energy = variants.energy(own)
        return local_fields(plan(energy).lower(energy.terms))

    fields = {name: fields_of(outputs[part]) for name, part in variants.OUTPUTS.items()}
    first = outputs[variants.OUTPUTS[variants.SHIPPED]], jnp.sign(fields[variants.SHIPPED])
    fields[variants.SECOND_PASS] = fields_of(variants.corrected(network["second"], *first, planes))
    for name, local in fields.items():
        found[name] = jnp.sqrt(jnp.mean(weight * jax.nn.softplus(-2 * local * truth)) + FLOOR)
    return found


def batch_loss(network, examples, filled, key, sizes):
    page_key, corner_key = jax.random.split(key)
    chosen = jax.random.randint(page_key, (sizes.batch,), 0, filled)
    room = pages.SIDE - sizes.side
    corners = jax.random.randint(corner_key, (sizes.batch, 2), -sizes.side // 4, room + sizes.side // 4).clip(0, room)
    if jax.default_backend() != "cpu":
        network = jax.tree.map(lambda weights: weights.astype(jnp.bfloat16), network)
    batch = jax.tree.map(lambda each: each[chosen], examples)
    means = jax.tree.map(jnp.mean, jax.vmap(functools.partial(losses, network, side=sizes.side))(batch, corners))
    shares = dict.fromkeys(means, VARIANT_SHARE) | {variants.SHIPPED: 1.0, "layout": LAYOUT_SHARE}
    return sum(shares[name] * mean for name, mean in means.items()), means


def learn(data, checkpoint, sizes, start, minutes, workers):
    """The weights of all the variants; or `None` if the `minutes` ran out first."""
    deadline, steps = time.monotonic() + 60 * minutes, sizes.steps
    saved = dict(np.load(checkpoint)) if checkpoint.exists() else {}
    done = int(saved.pop("done", 0))
    sources.manuscripts(data)
    source = chunks(functools.partial(pages.example, data), done // sizes.steps_per_chunk, workers)
    optimizer = network_optimizer(sizes.rate, DECAY)
    state = jax.jit(lambda network: (network, optimizer.init(network)))(start)
    state = jax.tree.unflatten(jax.tree.structure(state), saved.values()) if saved else state

    @jax.jit
    def update(state, examples, filled, step, pace):
        key = jax.random.fold_in(jax.random.key(0), step)
        gradient, means = jax.grad(batch_loss, has_aux=True)(state[0], examples, filled, key, sizes)
        moves, inner = optimizer.update(gradient, state[1], state[0])
        moved = optax.apply_updates(state[0], optax.tree.scale(pace, moves)), inner
        return optax.tree.where(jnp.isfinite(optax.tree.norm(gradient)), moved, state), means

    with contextlib.closing(source):
        pool, recent = Pool(source, sizes.pool), []
        for _ in range(FIRST_CHUNKS):
            pool.renew()
        while done < steps:
            if done % sizes.steps_per_chunk == 0:
                pool.renew()
            state, means = update(state, pool.examples, pool.filled, done, np.float32(pace_at(done, steps)))
            recent, done = [*recent[-50:], means], done + 1
            late = time.monotonic() > deadline
            if late or done == steps or done % REPORT_EVERY == 0:
                _save(checkpoint, state, done)
                shown = (f"{name} {np.mean([each[name] for each in jax.device_get(recent)]):.4f}" for name in means)
                print(f"{time.strftime('%X')} step {done}:", ", ".join(shown), flush=True)
            if late and done < steps:
                return None
    return jax.device_get(state[0])


def _save(checkpoint, state, done):
    with atomic(checkpoint) as file:
        np.savez(file, *jax.tree.leaves(state), done=done)
