"""Running Markov chains while streaming their moments, so that memory does not grow with their length.

The draws are summed in a few long batches. The batches' means give the effective sample size, and those of each
chain's two halves the split R-hat.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..energy.fields import Real, Values, float_dtype
from .devices import sharded
from .diagnostics import Sums, level_has_mixed, summarise
from .draws import Draws, Request
from .estimate import Status
from .kernel import Course, Dispersal, Kernel

SAMPLES, WARMUP, CHAINS = 500, 200, 2
MOST_BATCHES = 32


class _Chain(NamedTuple):
    """What one chain leaves: the sums for each field's sites, and for each real field's mean over them."""

    sums: dict[str, Sums]
    levels: dict[str, Sums]
    kept: Values | None
    status: jax.Array
    divergences: jax.Array


def run_chains(kernel: Kernel, request: Request) -> Draws:
    samples = SAMPLES if request.samples is None else request.samples
    warmup = WARMUP if request.warmup is None else request.warmup
    chains = CHAINS if request.chains is None else request.chains
    batches = min(2 * max(math.isqrt(samples) // 3, 1), MOST_BATCHES, samples)

    def chain(key: jax.Array, number: jax.Array, own: Values) -> _Chain:
        init = {name: kernel.fields[name].project(value) for name, value in (request.init | own).items()}
        start_key, key = jax.random.split(key)
        if chains == 1:
            state = kernel.start(start_key, init, request.temperature[0])
        else:
            dispersal = Dispersal(jax.random.fold_in(request.key, chains), number, chains)
            state = kernel.dispersed(start_key, init, request.temperature[0], dispersal)
        return _run(kernel, key, state, request, warmup, samples, batches)

    starts = {name: value for name, value in request.init.items() if value.ndim == 3}
    run = sharded(jax.vmap(chain), request.mesh if chains > 1 else None)
    ends = run(jax.random.split(request.key, chains), jnp.arange(chains), starts)
    found = {name: summarise(field, ends.sums[name], samples, batches) for name, field in kernel.fields.items()}
    verdicts = [summary.mixed for summary in found.values()]
    verdicts += [level_has_mixed(sums) for sums in ends.levels.values()]
    # Under a schedule there is no one distribution to settle in.
    settled = jnp.array(verdicts).all() | (len(request.temperature) > warmup + 1)
    worst = ends.status.max()
    # Divergences are a cause of poor mixing, and have a cure of their own.
    status = jnp.where(settled | (worst == Status.DIVERGED), worst, jnp.maximum(worst, Status.NOT_MIXED))
    return Draws(
        mean={name: summary.mean for name, summary in found.items()},
        std={name: summary.std for name, summary in found.items()},
        probability={name: summary.probability for name, summary in found.items() if summary.probability is not None},
        samples=ends.kept,
        r_hat={name: summary.r_hat for name, summary in found.items()},
        ess={name: summary.ess for name, summary in found.items()},
        divergences=ends.divergences.sum(),
        status=status.astype(jnp.int32),
    )


def _run(
    kernel: Kernel, key: jax.Array, state: Any, request: Request, warmup: int, samples: int, batches: int
) -> _Chain:
    real_names = [name for name, field in kernel.fields.items() if isinstance(field, Real)]

    def statistics(state: Any) -> dict[tuple[str, str], Any]:
        sites = kernel.tally(state)
        levels = {("level", name): sites[name].mean() for name in real_names}
        return {("sites", name): value for name, value in sites.items()} | levels

    tallies, counter = jax.eval_shape(statistics, state), np.min_scalar_type(math.ceil(samples / batches))
    zeros = jax.tree.map(lambda t: jnp.zeros(t.shape, float_dtype()), tallies)
    # Within a batch, events are counted in the narrowest type that holds them.
    nothing = jax.tree.map(lambda t: jnp.zeros(t.shape, counter if t.dtype == bool else float_dtype()), tallies)
    # The warm-up is batch 0, with no weight: so the step is compiled once.
    ends = jnp.array([0, *(warmup + samples * n // batches for n in range(batches + 1))])
    kept = None
    if request.thinning:
        count = math.ceil(samples / request.thinning)
        kept = {name: jnp.zeros((count, *field.shape), field.dtype) for name, field in kernel.fields.items()}

    reals = {(kind, name): zero for (kind, name), zero in zeros.items() if name in real_names}

    def temperature(n: jax.Array) -> jax.Array:
        return jax.lax.dynamic_index_in_dim(request.temperature, n, keepdims=False)  # the last one holds

    def note(n: jax.Array, state: Any, notes: Any) -> Any:
        total, origin, second, kept = notes
        if kept is not None:
            slot = jnp.maximum(n - warmup, 0) // request.thinning
            kept = jax.tree.map(lambda all, one: all.at[slot].set(one), kept, kernel.values(state))
        tally = statistics(state)
        origin = {name: jnp.where(n <= warmup, tally[name], origin[name]) for name in reals}
        tally |= {name: tally[name] - origin[name] for name in reals}
        second = {name: second[name] + tally[name] ** 2 for name in reals}
        return jax.tree.map(jnp.add, total, tally), origin, second, kept

    def batch(n: jax.Array, carry: Any) -> Any:
        state, sums, kept = carry
        notes = nothing, sums.origin, reals, kept
        state, notes = kernel.run(Course(key, temperature, note), ends[n], ends[n + 1], state, notes)
        total, origin, second, kept = notes
        total = jax.tree.map(lambda t: t.astype(float_dtype()), total)
        weight, length = (n > 0) / samples, jnp.maximum(ends[n + 1] - ends[n], 1)
        early = samples * (batches // 2) // batches
        side = (n > 0) * jnp.where(2 * n <= batches, 0.5 / max(early, 1), -0.5 / (samples - early)) * (early > 0)
        sums = Sums(
            jax.tree.map(lambda s, t: s + weight * t, sums.mean, total),
            jax.tree.map(lambda s, t: s + side * t, sums.contrast, total),
            jax.tree.map(lambda s, t: s + weight / length * t * t, sums.square, total),
            origin,
            jax.tree.map(lambda s, t: s + weight * t, sums.second, second),
        )
        return state, sums, kept

    first = state, Sums(zeros, zeros, zeros, reals, reals), kept
    state, sums, kept = jax.lax.fori_loop(int(warmup == 0), batches + 1, batch, first)
    found = {entry: [part[entry] for part in sums if entry in part] for entry in tallies}
    return _Chain(
        sums={name: Sums(*map(kernel.to_grid, found["sites", name])) for name in kernel.fields},
        levels={name: Sums(*found["level", name]) for name in real_names},
        kept=kept,
        status=kernel.status(state),
        divergences=kernel.divergences(state),
    )
