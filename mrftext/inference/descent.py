"""What the solvers for general and bounded energies share: scaling, the stopping rule and the verdict."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..energy.fields import Values, float_dtype
from .accuracy import Accuracy, default_share
from .estimate import Budget, Estimate, Status, first_status
from .newton import Candidate, check
from .noise import signs
from .problems import RealProblem, add, dot, largest, norm, positive, rms, select, times

ITERATIONS = 3000
PATIENCE = 40
"""Iterations without a lower energy or a smaller gradient, after which a solver has stalled."""
LONGEST_RUN = 500
"""By default a run is interrupted after this many iterations: it may have been scaled for a point far away."""
ROUNDS = 16
IDLE_ROUNDS = 3
"""Rounds in a row that bring the result no nearer, after which the solve has stalled."""
RESTART_TOLERANCE = 1e-2
"""By what factor each run after the first is to lower the gradient."""
SLACK = 3
"""The gradient over the least curvature overstates the distance, so it may be this many times what is wanted."""
CALLERS_SLACK = 30
"""The same for a caller's `tol`, which asks for a small gradient. It catches one that an offset or a barrier fooled."""


class Point(NamedTuple):
    """An iterate, with the scaled energy and gradient there.

    Attributes:
        reach: the solver's estimate of the inverse curvature; times the gradient, the distance still to go.
        compliance: one over the curvature along the last step, which is larger where the step found a soft direction.
        state: whatever else the solver keeps.
    """

    x: Values
    value: jax.Array
    gradient: Values
    reach: jax.Array
    compliance: jax.Array
    state: Any = None


Objective = Callable[[Values], tuple[jax.Array, Values]]
Method = Callable[[RealProblem, Objective, Point], tuple[Any, Callable[[Point], Point]]]
"""Given the scaled objective and the first point, a solver's first state and its step."""


class _Progress(NamedTuple):
    point: Point
    count: Any
    idle: Any
    lowest: jax.Array
    smallest: jax.Array
    steepest: jax.Array
    compliance: jax.Array
    residual: jax.Array


class _Run(NamedTuple):
    """Where one run of a solver ended, after `count` iterations.

    Attributes:
        softest: the least curvature that any of its steps met.
    """

    estimate: Estimate
    count: Any
    gradient: Values
    softest: jax.Array


class _Round(NamedTuple):
    """A run and the check of its result.

    Attributes:
        stiffness: the Hessian's diagonal there, by which the next run is scaled.
        best: the least `Check.excess` so far.
        idle: the rounds since that was last halved, or the energy last fell.
    """

    number: Any
    estimate: Estimate
    iterations: Any
    stiffness: Values
    best: jax.Array
    idle: Any
    finished: Any


def default_tolerance() -> float:
    return 1e-5 if float_dtype() == jnp.float32 else 1e-9


def descend(method: Method, problem: RealProblem, start: Values | None, budget: Budget) -> Estimate:
    """Run the solver, check its result by a Newton step, and run it again from there until the check passes.

    The check is skipped if the gradient is small even for the least curvature that any term, site or step showed.
    """
    tol = default_tolerance() if budget.tol is None else budget.tol
    iterations = ITERATIONS if budget.max_iterations is None else budget.max_iterations
    longest_run = LONGEST_RUN if budget.max_iterations is None else iterations
    share = default_share() * tol / default_tolerance()
    evaluate = jax.jit(jax.value_and_grad(problem.energy))
    first = first_point(problem, start)
    stiffness = problem.stiffness(first)
    slack = SLACK if budget.tol is None else CALLERS_SLACK
    far = jnp.array(jnp.inf, float_dtype())

    def advance(last: _Round) -> _Round:
        restarted, before = last.number > 0, last.estimate.values
        left = iterations - last.iterations
        aim = Budget(jnp.where(restarted, RESTART_TOLERANCE, tol), jnp.minimum(left, longest_run))
        run = _scaled_run(method, problem, before, last.stiffness, aim, given=None if start is None else ~restarted)
        found = run.estimate
        interrupted = (found.status == Status.OUT_OF_ITERATIONS) & (run.count < left)
        stalled = (found.status == Status.STALLED) & (restarted | (budget.tol is None))
        accuracy = Accuracy.about(found.values, largest(first), share)
        slope, reach = problem.projected(found.values, run.gradient), slack * accuracy.wanted
        estimated = rms(slope) / jnp.minimum(run.softest, stiffness.least)
        plainly_near = ~restarted & (estimated <= reach) & _turns_within(problem, evaluate, found.values, slope, reach)
        wanted = (found.converged & ~plainly_near) | stalled | interrupted
        candidate = Candidate(found.values, found.energy, run.gradient, before, stiffness.weakest)
        result = check(problem, evaluate, candidate, accuracy, wanted)

        fell = last.estimate.energy - result.energy > tol * jnp.abs(result.energy)
        idle = jnp.where((result.excess < last.best / 2) | fell, 0, last.idle + 1)
        exhausted = (idle >= IDLE_ROUNDS) | (last.number + 1 >= ROUNDS)
        passed = (result.excess <= 1) | (result.at_rest & restarted)
        status = jnp.where(passed, Status.CONVERGED, Status.STALLED)
        checked = Estimate.of(result.x, result.energy, tol * result.excess, status)
        return _Round(
            number=last.number + 1,
            estimate=select(wanted, checked, found),
            iterations=last.iterations + run.count,
            stiffness=result.diagonal,
            best=jnp.fmin(result.excess, last.best),
            idle=idle,
            finished=~wanted | passed | exhausted,
        )

    unsolved = Estimate.of(first, far, far, Status.OUT_OF_ITERATIONS)
    begin = _Round(0, unsolved, jnp.int32(0), stiffness.diagonal, far, 0, False)
    return jax.lax.while_loop(lambda last: ~last.finished, advance, begin).estimate


def _turns_within(problem: RealProblem, evaluate: Objective, x: Values, slope: Values, reach: jax.Array) -> jax.Array:
    """Whether the energy stops falling within an RMS distance `reach` down the `slope`.

    A run that began at a barrier has seen only the barrier's curvature, which says nothing of that where it ended.
    """
    moved = problem.project(add(x, times(jnp.where(rms(slope) > 0, -reach / rms(slope), 0), slope)))
    return dot(evaluate(moved)[1], jax.tree.map(jnp.subtract, moved, x)) >= 0


def approach(method: Method, problem: RealProblem, start: Values | None, budget: Budget) -> Estimate:
    """One unchecked run to the given `tol` and `max_iterations`, for a caller that only wants to be near."""
    first = first_point(problem, start)
    return _scaled_run(method, problem, first, problem.stiffness(first).diagonal, budget, given=None).estimate


def first_point(problem: RealProblem, start: Values | None) -> Values:
    centre = _centre(problem)
    if start is None:
        return centre
    return {n: jnp.where((start[n] == f.default()).all(), centre[n], start[n]) for n, f in problem.fields.items()}


def _centre(problem: RealProblem) -> Values:
    """A flat start is a stationary point of many energies, and a kink of others."""
    return {name: f.project(f.default() + 1e-4 * signs(f.shape, 3)) for name, f in problem.fields.items()}


def _scaled_run(
    method: Method, problem: RealProblem, x: Values, stiffness: Values, budget: Budget, *, given: jax.Array | None
) -> _Run:
    """Minimise in variables that are scaled so that all sites are about equally stiff."""
    logs = jax.tree.map(lambda d: jnp.log2(positive(d)) / 2, stiffness)
    typical = sum(log.sum() for log in logs.values()) / sum(log.size for log in logs.values())
    # Powers of two scale exactly, and leave sites alone that differ little.
    units = jax.tree.map(lambda log: _power_of_two(jnp.exp2(jnp.nan_to_num(log - typical))), logs)
    scaled = dataclasses.replace(problem, energy=lambda u: problem.energy(_over(u, units)), units=units)
    x, centre = (jax.tree.map(jnp.multiply, point, units) for point in (x, _centre(problem)))
    run = _run(method, scaled, x, centre, budget, given=given)
    return _Run(
        estimate=dataclasses.replace(run.estimate, values=_over(run.estimate.values, units)),
        count=run.count,
        gradient=jax.tree.map(jnp.multiply, run.gradient, units),
        softest=run.softest / largest(jax.tree.map(jnp.reciprocal, units)) ** 2,
    )


def _power_of_two(x: jax.Array) -> jax.Array:
    return jax.lax.reduce_precision(x, jnp.finfo(x.dtype).nexp, mantissa_bits=0)


def _over(values: Values, units: Any) -> Values:
    return jax.tree.map(jnp.divide, values, units)


def _run(
    method: Method, problem: RealProblem, x: Values, centre: Values, budget: Budget, *, given: jax.Array | None
) -> _Run:
    """Step until the projected gradient is below `tol` times the largest seen, and the minimum is near.

    The energy is divided by its curvature along the first gradient, so that a unit step is about right
    and no constant in a solver depends on the energy's units.
    """
    tol, iterations = budget.tol, budget.max_iterations
    evaluate = jax.jit(jax.value_and_grad(problem.energy))
    energy, gradient = evaluate(x)
    downhill = problem.projected(x, gradient)
    slope = norm(downhill)
    unit = _secant_curvature(evaluate, problem, x, gradient, downhill)

    def objective(x: Values) -> tuple[jax.Array, Values]:
        return jax.tree.map(lambda part: part / unit, evaluate(x))

    steepest = slope / unit
    if given is not None:  # a start near the minimum has no large gradient to compare with
        halfway = norm(objective(jax.tree.map(lambda a, b: (a + b) / 2, x, centre))[1])
        steepest = jnp.maximum(steepest, jnp.where(given & jnp.isfinite(halfway), halfway, 0))

    one = jnp.ones_like(energy)
    point = Point(x, energy / unit, jax.tree.map(lambda g: g / unit, gradient), one, one)
    state, step = method(problem, objective, point)
    extent = jnp.maximum(norm(x), norm(centre))
    least = 1e-3 * jnp.maximum(norm(_over(x, problem.units)), norm(_over(centre, problem.units)))

    def residual(point: Point, slope: jax.Array, steepest: jax.Array) -> jax.Array:
        # The gradient alone can mislead: one that was huge at a poor start makes any later one look small.
        remaining = norm(_over(problem.projected(point.x, point.gradient), problem.units))
        distance = point.reach * remaining / jnp.maximum(norm(_over(point.x, problem.units)), least)
        return jnp.where(slope == 0, 0, jnp.maximum(slope / steepest, distance / 2))

    def unfinished(p: _Progress) -> jax.Array:
        return (p.residual > tol) & (p.count < iterations) & (p.idle < PATIENCE) & ~_ran_away(p.point, extent)

    def advance(p: _Progress) -> _Progress:
        point = step(p.point)
        slope = norm(problem.projected(point.x, point.gradient))
        steepest = jnp.maximum(p.steepest, slope)
        idle = jnp.where((point.value < p.lowest) | (slope < p.smallest), 0, p.idle + 1)
        lowest, smallest = jnp.minimum(point.value, p.lowest), jnp.minimum(slope, p.smallest)
        compliance = jnp.fmax(p.compliance, point.compliance)
        return _Progress(
            point, p.count + 1, idle, lowest, smallest, steepest, compliance, residual(point, slope, steepest)
        )

    first = residual(point, slope / unit, steepest)
    end = jax.lax.while_loop(
        unfinished,
        advance,
        _Progress(point._replace(state=state), 0, 0, point.value, slope / unit, steepest, point.reach, first),
    )
    stalled = end.idle >= PATIENCE
    status = first_status(
        (~jnp.isfinite(energy + slope), Status.NOT_FINITE),
        (_ran_away(end.point, extent), Status.UNBOUNDED),
        (~jnp.isfinite(end.point.value + end.residual), Status.NOT_FINITE),
        (end.residual <= tol, Status.CONVERGED),
        (stalled, Status.STALLED),
        otherwise=Status.OUT_OF_ITERATIONS,
    )
    estimate = Estimate.of(end.point.x, end.point.value * unit, end.residual, status)
    return _Run(estimate, end.count, times(unit, end.point.gradient), unit / end.compliance)


def _ran_away(point: Point, extent: jax.Array) -> jax.Array:
    return (point.value == -jnp.inf) | (norm(point.x) > 1e10 * jnp.maximum(extent, 1))


def _secant_curvature(
    evaluate: Objective, problem: RealProblem, x: Values, gradient: Values, downhill: Values
) -> jax.Array:
    """The change of the gradient per unit length, over a short step downhill."""
    sites = sum(value.size for value in x.values())
    length = 0.01 * jnp.maximum(norm(x), sites**0.5)
    slope = jnp.where(norm(downhill) > 0, norm(downhill), 1)
    moved = problem.project(jax.tree.map(lambda x, g: x - length / slope * g, x, downhill))
    change = jax.tree.map(jnp.subtract, evaluate(moved)[1], gradient)
    curvature = jnp.sqrt(dot(change, change)) / length
    # On a straight or flat stretch, the first step is made at most a hundred of these short ones.
    least = slope / (100 * length)
    return jnp.where(jnp.isfinite(curvature), jnp.maximum(curvature, least), slope / length)
