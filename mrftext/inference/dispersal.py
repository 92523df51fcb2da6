"""Starts for chains over real fields, far enough apart that the chains agree only if they have mixed."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ..energy.fields import Real, Values
from .descent import approach, first_point
from .estimate import Budget, Estimate, Status
from .kernel import Dispersal
from .lbfgs import lbfgs
from .noise import normal
from .problems import RealProblem, select

NEAR = Budget(1e-4, 500)
"""A chain's start need only be near a minimum."""
ROUGHNESS = 0.25
"""The far point's noise, as a share of its distance. It parts modes that differ in their detail, not their level."""
INSET = 0.05
"""The far point stays inside a bound by this share of the way to the MAP's mean, since a barrier may stand there."""
RISE = 2.0
"""A Gaussian's energy over the temperature, two standard deviations out."""
NEGLIGIBLE, ENTROPY = 20.0, 2.0
"""A minimum has no mass if it lies above the MAP by this many times the temperature, and this many more a site."""
OCTAVES = 24
"""The shift of the level is sought between `2 ** -OCTAVES` and `2 ** OCTAVES`."""


class Start(NamedTuple):
    """`status` says whether the energy proved unbounded or not finite."""

    values: Values
    status: jax.Array


def dispersed_start(problem: RealProblem, temperature: jax.Array, dispersal: Dispersal) -> Start:
    """Even chains descend from far above the MAP and odd ones from far below, so each ends in its own side's mode.

    Each is then shifted as a whole, by about two standard deviations of the image's level. Under a stiff prior on
    differences, that level is what a chain is slowest to move.
    """
    pair, parity = jnp.divmod(dispersal.number, 2)
    side = 1.0 - 2 * parity
    keys = jax.random.split(jax.random.fold_in(dispersal.key, pair), len(problem.fields))

    def descend(start: Values, then_leave: jax.Array) -> tuple[Values, Estimate]:
        found = approach(lbfgs, problem, start, NEAR)
        fields = zip(problem.fields.items(), keys, strict=True)
        far = {name: _far(field, found.values[name], side / (1 + pair), key) for (name, field), key in fields}
        return select(then_leave, far, found.values), found

    # To the MAP, back from far away, and once more, since the way back is judged against the slope far away.
    # As a loop, the solver is compiled once.
    _, ends = jax.lax.scan(descend, first_point(problem, None), jnp.array([True, False, False]))
    best, back, own = (jax.tree.map(lambda each, n=n: each[n], ends) for n in range(3))
    sites = sum(value.size for value in best.values.values())
    likely = own.energy - best.energy <= (NEGLIGIBLE + ENTROPY * sites) * temperature
    values = select(likely & (own.status < Status.UNBOUNDED), own.values, best.values)
    for name in problem.fields:
        values = _shift_level(problem, values, name, side, temperature)
    failed = jnp.where(back.status == Status.UNBOUNDED, back.status, best.status)
    return Start(values, jnp.where(failed >= Status.UNBOUNDED, failed, Status.CONVERGED).astype(jnp.int32))


def _far(field: Real, best: jax.Array, side: jax.Array, key: jax.Array) -> jax.Array:
    """Beyond the range of `best`, by at least the range of an image, and as far as its mirror image in zero."""
    level = best.mean()
    reach = jnp.array([jnp.ptp(best), 1, 2 * jnp.abs(level)]).max()
    far = level + side * reach * (1 + ROUGHNESS * normal(key, best.shape))
    lower, upper = field.bounds or (-math.inf, math.inf)
    if lower > -math.inf:
        far = jnp.maximum(far, lower + INSET * (level - lower))
    if upper < math.inf:
        far = jnp.minimum(far, upper - INSET * (upper - level))
    return far


def _shift_level(problem: RealProblem, values: Values, name: str, side: jax.Array, temperature: jax.Array) -> Values:
    """`values` with one field shifted as far as `RISE` allows, by bisection on the shift's logarithm."""
    allowed = problem.energy(values) + RISE * temperature

    def moved(octave: jax.Array) -> Values:
        return problem.project(values | {name: values[name] + side * jnp.exp2(octave)})

    def bisect(_: jax.Array, ends: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        low, high = ends
        middle = (low + high) / 2
        fits = problem.energy(moved(middle)) <= allowed
        return jnp.where(fits, middle, low), jnp.where(fits, high, middle)

    halvings = math.ceil(math.log2(4 * OCTAVES))  # to half an octave
    low, _ = jax.lax.fori_loop(0, halvings, bisect, (jnp.array(-OCTAVES, float), jnp.array(OCTAVES, float)))
    return moved(low)
