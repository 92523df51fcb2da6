"""Checking that a descent has ended near a minimum, whatever the energy's scale, offset and conditioning.

Secants show whether each site alone is at rest. A Newton step shows whether all of them together are: a weak term
moves an image far on a gradient that is lost among the others.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..energy.fields import Values
from .accuracy import NOISE, RMS_TO_LARGEST, Accuracy
from .problems import (
    RealProblem,
    add,
    dot,
    largest,
    norm,
    positive,
    rms,
    select,
    times,
    weakest_share,
    without_free_level,
)
from .spectrum import Krylov, conjugate_gradients

ITERATIONS = 2000
"""For the linear solve of one Newton step."""
BACKTRACKS = 8
PULL_SHARE = 0.1
"""The sites' own distances from rest, in RMS, must be below this share of the distance that is wanted."""
ENERGY_SLACK = 1e-3
"""A step that raises the energy by more than this share has left the basin, whatever the slopes say."""
COLOURS = 4
"""Sites of one colour are two rows or columns apart, so most cliques hold only one of them."""

Evaluate = Callable[[Values], tuple[jax.Array, Values]]


class Check(NamedTuple):
    """The point after the Newton step, and what was found before it.

    Attributes:
        diagonal: the Hessian's, by secants.
        excess: the distance to the minimum over the distance that is wanted; the check is passed at 1 or less.
        at_rest: whether neither the run nor the step could move the point by more than rounding explains.
    """

    x: Values
    energy: jax.Array
    diagonal: Values
    excess: jax.Array
    at_rest: jax.Array


class Candidate(NamedTuple):
    """Where a run from `before` ended. `weakest` is the least share of a term in the Hessian."""

    x: Values
    energy: jax.Array
    gradient: Values
    before: Values
    weakest: jax.Array


def check(problem: RealProblem, evaluate: Evaluate, found: Candidate, accuracy: Accuracy, wanted: jax.Array) -> Check:
    """If the check is not `wanted`, the result means nothing."""
    x, gradient = found.x, found.gradient

    def measure() -> Check:
        slope = problem.projected(x, gradient)
        reach = jnp.maximum(accuracy.wanted, NOISE * accuracy.ulp)
        secants = _secants(problem, evaluate, x, gradient, reach)
        pull = jax.tree.map(lambda g, secant: jnp.where(g == 0, 0, -g / secant), slope, secants)
        if problem.bounded:
            pull = jax.tree.map(lambda p, x, low, high: jnp.clip(p, low - x, high - x), pull, x, *problem.box())
        # A site beside a barrier loses nearly all its gradient in one secant step, so its pull is about `reach`.
        allowed = jnp.maximum(PULL_SHARE * accuracy.wanted, 2 * accuracy.ulp)
        local = jnp.maximum(largest(pull) / (reach / 2), rms(pull) / allowed)

        diagonal = jax.tree.map(lambda secant: positive(jnp.where(jnp.isfinite(secant), secant, 0)), secants)
        step, solved = _newton_step(problem, found, diagonal, accuracy, rms(pull), wanted)
        after, lower = _line_search(problem, evaluate, found, step)
        distance = jnp.where(solved, _distance(problem.project(add(x, step)), x), jnp.inf)
        moved = jnp.maximum(_distance(after, x), _distance(x, found.before))
        return Check(
            x=after,
            energy=lower,
            diagonal=diagonal,
            excess=jnp.where(norm(slope) == 0, 0, jnp.maximum(local, distance / accuracy.wanted)),
            at_rest=(local <= 1) & solved & accuracy.tolerates(RMS_TO_LARGEST * moved),
        )

    def skip() -> Check:
        return Check(x, found.energy, x, jnp.zeros_like(found.energy), jnp.array(False))

    return jax.lax.cond(wanted, measure, skip)


def _distance(a: Values, b: Values) -> jax.Array:
    return rms(jax.tree.map(operator.sub, a, b))


def _secants(problem: RealProblem, evaluate: Evaluate, x: Values, gradient: Values, reach: jax.Array) -> Values:
    """At each site, the change of its gradient per unit length as it moves `reach` downhill; infinite at a wall."""

    def probe(number: jax.Array, secants: Values) -> Values:
        field, turn = jnp.divmod(number, 2 * COLOURS)
        colour, direction = turn // 2, 1 - 2 * (turn % 2)
        moving = {name: (n == field) & (_colouring(x[name].shape) == colour) for n, name in enumerate(x)}
        moved = problem.project({name: x[name] + jnp.where(moving[name], direction * reach, 0) for name in x})
        changed = evaluate(moved)[1]

        def update(name: str) -> jax.Array:
            secant = jnp.abs((changed[name] - gradient[name]) / (moved[name] - x[name]))
            downhill = moving[name] & (direction * gradient[name] <= 0) & (moved[name] != x[name])
            return jnp.where(downhill, jnp.where(jnp.isnan(secant), jnp.inf, secant), secants[name])

        return {name: update(name) for name in x}

    return jax.lax.fori_loop(0, 2 * COLOURS * len(x), probe, jax.tree.map(jnp.zeros_like, x))


def _colouring(shape: tuple[int, ...]) -> jax.Array:
    return 2 * (jnp.arange(shape[0])[:, None] % 2) + jnp.arange(shape[1]) % 2


def _newton_step(
    problem: RealProblem,
    found: Candidate,
    diagonal: Values,
    accuracy: Accuracy,
    pull: jax.Array,
    wanted: jax.Array,
) -> tuple[Values, jax.Array]:
    """The step on the sites that the bounds leave free, and whether its solve finished.

    Where there is no second derivative, as through a callback or at a cusp, the step is zero: the secants alone judge.
    """
    x, gradient = found.x, found.gradient
    zero = jax.tree.map(jnp.zeros_like, x)
    try:
        _, hessian = jax.linearize(jax.grad(problem.energy), x)
    except TypeError, ValueError, NotImplementedError:  # JAX's ways of saying that an operation has no JVP rule
        return zero, jnp.array(True)
    free = problem.free(x, gradient)
    scales = jax.tree.map(lambda free, d: jnp.where(free, jax.lax.rsqrt(d), 0), free, diagonal)

    def scaled(v: Values) -> Values:
        return jax.tree.map(operator.mul, scales, v)

    def product(v: Values) -> Values:
        return scaled(hessian(scaled(v)))

    level = jax.tree.map(jnp.mean, hessian(jax.tree.map(jnp.ones_like, x)))
    weakest = jnp.minimum(found.weakest, weakest_share([value.mean() for value in diagonal.values()], level.values()))
    right = scaled(times(-1, without_free_level(problem.projected(x, gradient), level)))
    size = norm(right)  # a right-hand side of length 1 keeps CG's products in range

    def short(state: Krylov) -> jax.Array:
        return state.square > accuracy.depth(pull, jnp.minimum(weakest, state.least), diagonal) ** 2

    # Under vmap every member runs this, so those that do not want it are given no iterations.
    iterations = jnp.where(wanted, ITERATIONS, 0)
    end = conjugate_gradients(product, times(1 / size, right), lambda state: short(state) & (state.count < iterations))
    step = scaled(times(size, end.x))
    return select(jnp.isfinite(norm(step)), step, zero), end.count < ITERATIONS


class _Trial(NamedTuple):
    count: Any
    x: Values
    energy: jax.Array
    accepted: Any


def _line_search(problem: RealProblem, evaluate: Evaluate, found: Candidate, step: Values) -> tuple[Values, jax.Array]:
    """The point along `step`, and its energy. The slopes at both ends judge it, since rounding hides the decrease."""
    x, energy, gradient = found.x, found.energy, found.gradient

    def shorten(last: _Trial) -> _Trial:
        point = problem.project(add(x, times(0.25**last.count, step)))
        move = jax.tree.map(operator.sub, point, x)
        value, end_gradient = evaluate(point)
        falls = dot(end_gradient, move) <= -dot(gradient, move)
        return _Trial(last.count + 1, point, value, falls & (value <= energy + ENERGY_SLACK * jnp.abs(energy)))

    last = jax.lax.while_loop(
        lambda last: ~last.accepted & (last.count < BACKTRACKS), shorten, _Trial(0, x, energy, False)
    )
    return select(last.accepted, (last.x, last.energy), (x, energy))
