"""Where the relaxation's steps are spent.

Most of a page settles at once. So a CPU works window by window, in its cache, and returns only to the windows that
hold the duality gap. Steps on the whole grid finish what windows cannot, and are all that an accelerator takes.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from .primal_dual import Grids, Network, advance, duality_gap
from .windows import Windows

STEPS = 16
"""Between two looks at the gap; half as many at first, since a strong field needs no more."""
LEFT = 0.7
"""The share of the allowed gap that a round leaves in the windows that it passes over."""
PATIENCE = 4.0
"""Windows are given up if the work of this many whole rounds does not lower the gap by a quarter."""


class Progress(NamedTuple):
    """`steps` is the most that any site can have taken."""

    state: Grids
    gap: jax.Array
    steps: jax.Array


class Goal(NamedTuple):
    """Where to stop; and the `limit` above which a coupling no longer shortens the steps."""

    gap: jax.Array
    steps: jax.Array
    limit: jax.Array

    def unmet(self, gap: jax.Array, steps: jax.Array) -> jax.Array:
        return (gap > self.gap) & (steps < self.steps)

    def next_steps(self, done: jax.Array, most: Any) -> jax.Array:
        return jnp.minimum(jnp.where(done == 0, STEPS // 2, most), self.steps - done)


def close_gap(windows: Windows, network: Network, progress: Progress, goal: Goal) -> Progress:
    """Step until either part of the goal is reached. The gap that is returned is exact."""
    # On a CPU the members of a batch gain nothing from each other, and apart each can stop in its own time.
    on_cpu = jax.custom_batching.sequential_vmap(functools.partial(_in_cache, windows))
    elsewhere = functools.partial(_all_at_once, windows)
    return jax.lax.platform_dependent(network, progress, goal, cpu=on_cpu, default=elsewhere)


def _in_cache(windows: Windows, network: Network, progress: Progress, goal: Goal) -> Progress:
    if len(windows) == 1:
        return _all_at_once(windows, network, progress, goal)
    progress = _by_windows(windows, network, progress, goal)
    stalled = goal.unmet(progress.gap, progress.steps)
    return jax.lax.cond(stalled, lambda: _all_at_once(windows, network, progress, goal), lambda: progress)


@functools.partial(jax.jit, static_argnames="windows")
def _all_at_once(windows: Windows, network: Network, progress: Progress, goal: Goal) -> Progress:
    def once(loop: tuple[Progress, Any]) -> tuple[Progress, Any]:
        state, _, done = loop[0]
        steps = goal.next_steps(done, STEPS + done // 16)
        state = advance(network, state, steps, goal.limit)
        gap = duality_gap(network, state, windows.halo)
        return Progress(state, gap, done + steps), goal.unmet(gap, done + steps)

    return jax.lax.while_loop(lambda loop: loop[1], once, (progress, True))[0]


class _Round(NamedTuple):
    """Each window's part of the gap is only an estimate while it is `stale`. `idle` is the work since the `least`."""

    state: Grids
    steps: jax.Array
    gaps: jax.Array
    stale: jax.Array
    least: jax.Array
    idle: jax.Array


def _by_windows(windows: Windows, network: Network, progress: Progress, goal: Goal) -> Progress:
    """Rounds of steps in the windows with the largest gaps. When those look small, a round of no steps checks them."""

    def wanted(last: _Round) -> jax.Array:
        return goal.unmet(last.gaps.sum(), last.steps) & (last.idle < PATIENCE)

    def once(last: _Round) -> _Round:
        stepping, gap = wanted(last), last.gaps.sum()
        ranked = jnp.sort(last.gaps)
        cutoff = jnp.min(ranked, where=jnp.cumsum(ranked) > LEFT * goal.gap, initial=jnp.inf)
        chosen = jnp.where(stepping, last.gaps >= cutoff, last.stale)
        order, count = jnp.argsort(~chosen), chosen.sum()
        steps = jnp.where(stepping, goal.next_steps(last.steps, STEPS), 0)

        def visit(n: jax.Array, carry: tuple[Grids, jax.Array]) -> tuple[Grids, jax.Array]:
            (state, gaps), number = carry, order[n]
            local, part = jax.tree.map(lambda grid: windows.read(grid, number), (network, state))
            part = advance(local, part, steps, goal.limit)
            state = jax.tree.map(lambda grid, new: windows.write(grid, new, number), state, part)
            return state, jax.lax.dynamic_update_index_in_dim(gaps, duality_gap(local, part, windows.halo), number, 0)

        state, gaps = jax.lax.fori_loop(0, count, visit, (last.state, last.gaps))
        better = stepping & (gap < 0.75 * last.least)
        # Even a round in one window counts, since it draws on the budget of steps.
        idle = jnp.where(better, 0, last.idle + stepping * (0.1 + count.astype(gap.dtype) / len(windows)))
        stale = stepping & (last.stale | windows.beside(chosen))
        return _Round(state, last.steps + steps, gaps, stale, jnp.where(better, gap, last.least), idle)

    far = jnp.full_like(progress.gap, jnp.inf)
    gaps = jnp.full(len(windows), jnp.where(progress.steps == 0, far, 0))
    first = _Round(progress.state, progress.steps, gaps, jnp.ones(len(windows), bool), far, jnp.zeros_like(far))
    last = jax.lax.while_loop(lambda last: wanted(last) | last.stale.any(), once, first)
    return Progress(last.state, last.gaps.sum(), last.steps)
