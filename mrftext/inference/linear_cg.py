"""Quadratic energies: jaxopt's conjugate gradients, preconditioned, with iterative refinement.

A small gradient does not show that the minimum is near: the data may carry a large offset, or a weak term may be all
that holds some direction. So by default the distance is bounded, or else measured by solving for a further correction.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..energy.fields import Values, float_dtype
from ._jaxopt import jaxopt
from .accuracy import CHECK_DEPTH, RMS_TO_LARGEST, Accuracy, deepest_aim
from .estimate import Budget, Estimate, Status, first_status
from .preconditioner import Preconditioner, preconditioner
from .problems import (
    Curvature,
    RealProblem,
    add,
    dot,
    everywhere,
    largest,
    norm,
    rms,
    select,
    times,
    without_free_level,
)
from .spectrum import probe

ITERATIONS = 5000
ROUNDS = 8
"""CG's running residual drifts from the true one, so it is restarted from the true one this often at most."""
GIVE_WAY = 10
"""How far above the default tolerance the rounding of a gradient of many terms may leave the residual."""
LONE_SITE = 10
ROUGH = 1e-2
RUNAWAY = 1e4
"""A fall of this many times what the diagonal promises is more than a failed solve of a bounded energy would find."""

ValueAndGradient = Callable[[Values], tuple[jax.Array, Values]]


def default_tolerance() -> float:
    return 1e-6 if float_dtype() == jnp.float32 else 1e-11


def minimise(problem: RealProblem, start: Values | None, budget: Budget) -> Estimate:
    """Minimise a quadratic energy until `|grad E(x)| <= tol |grad E(0)|` and, by default, the minimum is near."""
    zero = {name: field.default() for name, field in problem.fields.items()}
    curvature = problem.curvature(zero)
    guess = problem.guess(zero) if start is None else None
    value_and_gradient = jax.value_and_grad(problem.energy)
    at_zero = _Point(zero, *value_and_gradient(zero))
    estimate, broke_down = _iterate(value_and_gradient, curvature, at_zero, budget, start, guess)

    spectrum = probe(curvature, wanted=broke_down)
    unbounded = spectrum.negative & jnp.isfinite(largest(curvature.diagonal))
    unbounded |= jax.lax.cond(
        broke_down, lambda: _falls_away(problem, curvature, at_zero, spectrum.softest), lambda: jnp.array(False)
    )
    if curvature.local:  # a slope at a site with no curvature
        held = jax.tree.map(lambda d, g: (d != 0) | ~(jnp.abs(g) > 0), curvature.diagonal, at_zero.gradient)
        unbounded |= ~everywhere(held) & (estimate.status != Status.NOT_FINITE)
    status = jnp.where(unbounded, Status.UNBOUNDED, estimate.status)
    return Estimate.of(estimate.values, estimate.energy, estimate.residual, status, certified=spectrum.convex)


def solve(curvature: Curvature, right: Values, budget: Budget) -> Estimate:
    """Solve `H x = right`."""

    def value_and_gradient(x: Values) -> tuple[jax.Array, Values]:
        gradient = jax.tree.map(operator.sub, curvature.apply(x), right)
        return (dot(x, gradient) - dot(x, right)) / 2, gradient

    at_zero = _Point(jax.tree.map(jnp.zeros_like, right), jnp.zeros((), float_dtype()), times(-1, right))
    return _iterate(value_and_gradient, curvature, at_zero, budget)[0]


def inverse(curvature: Curvature, right: Values) -> Values:
    """`H^-1 right` as a linear map that JAX can transpose. NaN if the solve does not converge."""

    def checked(_: Any, right: Values) -> Values:
        solution = solve(curvature, right, Budget())
        return jax.tree.map(lambda v: jnp.where(solution.converged, v, jnp.nan), solution.values)

    return jax.lax.custom_linear_solve(curvature.apply, right, checked, symmetric=True)


def rough_inverse(curvature: Curvature, right: Values) -> Values:
    """`H^-1 right` to about `ROUGH` of itself, where only the weakest term holds it too. Zero if CG breaks down."""
    aim = jnp.maximum(ROUGH * curvature.weakest, deepest_aim())
    size = norm(right)
    step = run(curvature, preconditioner(curvature), times(1 / size, right), aim, ITERATIONS)
    return select(jnp.isfinite(norm(step)), times(size, step), jax.tree.map(jnp.zeros_like, right))


def run(curvature: Curvature, precondition: Preconditioner, right: Values, tol: Any, iterations: Any) -> Values:
    """One run of CG, unchecked. It spends a product on its start, even on zero, so it is given a better one."""
    options = {"init": precondition.cautious(right), "M": precondition.apply, "tol": tol, "maxiter": iterations}
    return jaxopt.linear_solve.solve_cg(curvature.apply, right, **options)


class _Point(NamedTuple):
    x: Values
    energy: jax.Array
    gradient: Values


class _Round(NamedTuple):
    """The state after `count` runs of CG.

    Attributes:
        correction: the largest change of a site that the last run asked for.
        distance: how far the furthest site may lie from the minimum; infinite if that is not known.
        finished: whether the last run reached its aim before its iterations ran out.
        gaining: whether it halved the residual or the correction.
    """

    count: Any
    point: _Point
    residual: jax.Array
    correction: jax.Array
    distance: jax.Array
    finished: Any
    gaining: Any


def _iterate(
    value_and_gradient: ValueAndGradient,
    curvature: Curvature,
    at_zero: _Point,
    budget: Budget,
    start: Values | None = None,
    guess: Values | None = None,
) -> tuple[Estimate, jax.Array]:
    """From `start`; without one, from the better of zero and `guess`. The flag says that CG broke down."""
    refining = budget.tol is None
    tol = default_tolerance() if refining else budget.tol
    iterations = ITERATIONS if budget.max_iterations is None else budget.max_iterations
    precondition = preconditioner(curvature)
    eps = jnp.finfo(float_dtype()).eps
    far = jnp.array(jnp.inf, float_dtype())

    def scaled(gradient: Values) -> Values:
        return jax.tree.map(operator.truediv, gradient, curvature.scales())

    def sizes(gradient: Values) -> jax.Array:
        # A few heavily weighted sites can hide all the others in the plain norm. Unless the caller asked for
        # that norm, the gradient must be small relative to each site's own curvature too.
        return jnp.array([norm(gradient), norm(scaled(gradient))] if refining else [norm(gradient)])

    begin = at_zero
    if start is not None:
        begin = _Point(start, *value_and_gradient(start))
    elif guess is not None:
        at_guess = _Point(guess, *value_and_gradient(guess))
        begin = select(at_guess.energy < at_zero.energy, at_guess, at_zero)
    reference = sizes(at_zero.gradient)
    reference = jnp.where(reference > 0, reference, sizes(begin.gradient))
    start_size = 0 if start is None else largest(start)

    def measure(gradient: Values) -> jax.Array:
        return jnp.max(sizes(gradient) / jnp.where(reference > 0, reference, 1))

    def bound(gradient: Values) -> jax.Array:
        estimate = jax.tree.map(jnp.minimum, curvature.holds, precondition.softest())
        return _bound(gradient, jax.tree.map(jnp.maximum, curvature.margins, estimate))

    def at_floor(point: _Point) -> jax.Array:
        """Rounding x alone leaves this much gradient, however long the solver runs."""
        return norm(scaled(point.gradient)) <= 8 * eps * norm(point.x)

    def ran_away(point: _Point) -> jax.Array:
        """So far out that rounding x hides the first gradient, and yet not at rest along the line from zero."""
        lost = (eps * norm(point.x) > norm(scaled(at_zero.gradient))) & (largest(point.x) > 2 * start_size)
        return lost & ~(jnp.abs(dot(point.gradient, point.x)) <= jnp.abs(dot(at_zero.gradient, point.x)) / 2)

    def done(state: _Round) -> jax.Array:
        if not refining:
            return state.residual <= tol
        small = (state.residual <= tol) | ((state.count > 1) & at_floor(state.point))
        return small & (state.distance <= Accuracy.about(state.point.x, start_size).wanted)

    def unfinished(state: _Round) -> jax.Array:
        allowed = state.count < ROUNDS
        if budget.max_iterations is not None:
            allowed &= jnp.where(state.count == 0, iterations > 0, refining & state.finished)
        # The first round may go wholly to a few heavy sites.
        return ~done(state) & allowed & ((state.count < 2) | state.gaining) & jnp.isfinite(state.residual)

    def plan_check(point: _Point) -> tuple[Values, jax.Array]:
        """The gradient that a check solves for, and its relative tolerance."""
        gradient = without_free_level(point.gradient, curvature.level)
        accuracy = Accuracy.about(point.x, start_size)
        return gradient, accuracy.depth(largest(scaled(gradient)), curvature.weakest, curvature.scales())

    def improve(state: _Round) -> _Round:
        before = state.point
        aim = 0.8 * tol / state.residual
        gradient, checking = before.gradient, (state.count > 0) | (state.residual <= tol)
        if refining:
            gradient, depth = jax.lax.cond(checking, plan_check, lambda point: (point.gradient, far), before)
            aim = jnp.minimum(aim, depth)
        aim = jnp.maximum(aim, deepest_aim())
        size = norm(gradient)  # a right-hand side of length 1 keeps CG's products in range
        downhill = times(jnp.where(size > 0, -1 / size, 0), gradient)
        step = run(curvature, precondition, downhill, aim, iterations)
        x = add(before.x, times(size, step))
        after = _Point(x, *value_and_gradient(x))
        residual = measure(after.gradient)
        gaining = residual < state.residual / 2
        if not refining:
            return state._replace(count=state.count + 1, point=after, residual=residual, gaining=gaining)

        def reached_aim() -> jax.Array:
            left = norm(jax.tree.map(operator.sub, curvature.apply(step), downhill))
            return left <= jnp.maximum(3 * aim, CHECK_DEPTH / 3)

        finished = jax.lax.cond(checking, reached_aim, lambda: (residual <= GIVE_WAY * tol) | at_floor(after))
        correction = size * largest(step)
        distance = jnp.fmin(bound(after.gradient), jnp.where(checking & finished, correction, jnp.inf))
        gaining |= correction < state.correction / 2
        return _Round(state.count + 1, after, residual, correction, distance, finished, gaining)

    distance = bound(begin.gradient) if refining and start is not None else far
    first = _Round(0, begin, measure(begin.gradient), far, distance, False, True)
    last = jax.lax.while_loop(unfinished, improve, first)

    converged = done(last)
    stalled = at_floor(last.point)
    if refining:
        small = stalled | (last.residual <= GIVE_WAY * tol)
        near = Accuracy.about(last.point.x, start_size).tolerates(last.distance)
        converged |= small & near
        stalled |= last.finished
    sound = jnp.isfinite(last.residual + last.point.energy)
    converged &= sound & ~ran_away(last.point)
    # Part of the way through, a sound solve's residual can be above its first.
    rise = 1 if budget.max_iterations is None else 100
    broke_down = ~(last.residual <= rise * jnp.maximum(first.residual, 1)) | ~jnp.isfinite(last.point.energy)
    broke_down |= last.finished | (budget.max_iterations is None)
    status = first_status(
        (~jnp.isfinite(first.residual + begin.energy), Status.NOT_FINITE),
        (converged, Status.CONVERGED),
        (stalled | ~jnp.isfinite(last.residual), Status.STALLED),
        otherwise=Status.OUT_OF_ITERATIONS,
    )
    # A solve that broke down leaves its start, which is at least a number.
    x, energy, residual = select(
        sound, (last.point.x, last.point.energy, last.residual), (begin.x, begin.energy, first.residual)
    )
    return Estimate.of(x, energy, residual, status), broke_down & ~converged & (status != Status.NOT_FINITE)


def _bound(gradient: Values, softest: Values) -> jax.Array:
    """How far the gradient can leave a site from the minimum, given the least curvature around each."""
    distances = jax.tree.map(lambda g, least: jnp.where(least > 0, g / least, jnp.inf), gradient, softest)
    # A gradient at one site alone is resisted by far more than the least curvature.
    return jnp.maximum(RMS_TO_LARGEST * rms(distances), largest(distances) / LONE_SITE)


def _falls_away(problem: RealProblem, curvature: Curvature, at_zero: _Point, softest: Values) -> jax.Array:
    """Whether the energy is seen to fall hugely along the `softest` direction.

    A solve can also fail by ill-conditioning. Then the energy does not: a sum of squares falls by its value at most.
    """
    promised = dot(at_zero.gradient, jax.tree.map(operator.truediv, at_zero.gradient, curvature.scales()))
    fall = RUNAWAY * promised + 2 * jnp.abs(at_zero.energy)
    length = -2 * fall / dot(at_zero.gradient, softest)
    return problem.energy(times(length, softest)) < at_zero.energy - fall
