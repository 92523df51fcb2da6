"""Running a plan for the MAP estimate: refresh, solve, repeat; and the derivative of the result."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from ..energy.algebra import Energy, Nodes, total
from ..energy.calls import Node
from ..energy.fields import Values, float_dtype
from ..energy.gradients import no_gradient
from ..energy.terms import Term
from ..inference.estimate import Budget, Estimate, Status
from ..inference.implicit import minimiser_tangent
from ..inference.problems import dot, norm
from .plan import DISCRETE, Plan, plan

REFRESHES = 200
"""The most refreshes when the caller gives no number."""
SETTLED = 1e-5
"""The relative change of the estimate at which refreshing stops."""
JITTER = 1e-2
"""A relative change below which it also stops once the change no longer shrinks, as with discrete nodes."""


class _Inputs(NamedTuple):
    """What a refresh starts from: an estimate, the nodes of the refresh before, and whether there was none."""

    values: Values
    earlier: Nodes | None = None
    first: Any = True

    def hold(self, energy: Energy, key: Any = None) -> tuple[list[Term], Nodes]:
        nodes = energy.refresh(self.values, self.earlier, self.first, key)
        return energy.hold(nodes, self.earlier, self.first), nodes


class _Loop(NamedTuple):
    count: Any
    estimate: Estimate
    nodes: Nodes
    inputs: _Inputs
    changes: jax.Array  # the latest: a node read through `previous` acts that many refreshes late
    least: jax.Array
    idle: Any


@functools.partial(jax.jit, static_argnames="method")
def minimise(energy: Energy, init: Values | None, budget: Budget, refreshes: Any, method: str) -> Estimate:
    """The MAP estimate; see `Posterior.map`."""
    chosen = plan(energy)
    minimiser = chosen.minimiser(method)
    fixed, init, budget = jax.lax.stop_gradient((energy, init, budget))
    start = first_values(energy, init or {})

    def solve(terms: Sequence[Term], values: Values | None) -> Estimate:
        return minimiser(chosen.lower(terms), values, budget)

    if energy.rules:
        estimate, inputs = refresh_loop(solve, fixed, start, refreshes)
    else:
        given = {name: start[name] for name in init or ()} if "blocks" in chosen.row.minimisers else start
        estimate, inputs = solve(fixed.terms, given if init else None), _Inputs(start)
    if not chosen.structure.real:
        no_gradient(DISCRETE, energy)
        return estimate
    leaves, structure = jax.tree.flatten(energy)
    values, value = _differentiable(chosen, structure, leaves, estimate, inputs)
    return dataclasses.replace(estimate, values=values, energy=value)


def first_values(energy: Energy, init: Values) -> Values:
    return {name: f.project(init[name]) if name in init else f.default() for name, f in energy.fields.items()}


def refresh_loop(
    solve: Callable[[Sequence[Term], Values], Estimate], energy: Energy, start: Values, refreshes: Any, key: Any = None
) -> tuple[Estimate, _Inputs]:
    """Refresh, solve, repeat. Random nodes get the same `key` each time, so that the loop can settle."""

    def settled(loop: _Loop) -> jax.Array:
        return (loop.changes.max() <= SETTLED) | ((loop.idle >= 3) & (loop.changes.max() <= JITTER))

    def unfinished(loop: _Loop) -> jax.Array:
        wanted = loop.count < refreshes if refreshes is not None else (loop.count < REFRESHES) & ~settled(loop)
        return wanted & (loop.estimate.status < Status.UNBOUNDED)

    def advance(loop: _Loop) -> _Loop:
        inputs = _Inputs(loop.estimate.values, loop.nodes, loop.count == 0)
        terms, nodes = inputs.hold(energy, key)
        estimate = solve(terms, inputs.values)
        earlier, before, after = jax.tree.map(
            lambda v: v.astype(float_dtype()), (loop.inputs.values, inputs.values, estimate.values)
        )
        last, move = jax.tree.map(jnp.subtract, before, earlier), jax.tree.map(jnp.subtract, after, before)
        change = jnp.where(norm(move) > 0, norm(move) / jnp.maximum(norm(after), norm(before)), 0)
        changes = jnp.append(loop.changes[1:], change)
        drifting = dot(last, move) > 0.5 * norm(last) * norm(move)
        idle = jnp.where((changes.max() < loop.least) | drifting, 0, loop.idle + 1)
        return _Loop(loop.count + 1, estimate, nodes, inputs, changes, jnp.minimum(changes.max(), loop.least), idle)

    # The first refresh runs inside the loop too, so that the nodes' functions are compiled once.
    nodes = jax.tree.map(jnp.zeros_like, jax.eval_shape(energy.refresh, start))
    far = jnp.array(jnp.inf, float_dtype())
    calls = [*energy.rules, *(term.call for term in energy.terms)]
    lag = sum(any(isinstance(grid, Node) and grid.previous for grid in call.inputs()) for call in calls)
    unsolved = Estimate.of(start, far, far, Status.CONVERGED)
    first = _Loop(0, unsolved, nodes, _Inputs(start, nodes, True), jnp.full(lag + 1, far), far, 0)
    loop = jax.lax.while_loop(unfinished, advance, first)
    last = loop.estimate
    if refreshes is None:
        status = jnp.maximum(last.status, jnp.where(settled(loop), Status.CONVERGED, Status.UNSETTLED))
        last = Estimate.of(last.values, last.energy, last.residual, status, last.certified, last.gap)
    return last, loop.inputs


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _differentiable(
    chosen: Plan, structure: Any, leaves: list[Any], estimate: Estimate, inputs: _Inputs
) -> tuple[Values, jax.Array]:
    """The estimate's values and energy, as functions of the energy's leaves."""
    return estimate.values, estimate.energy


@functools.partial(_differentiable.defjvp, symbolic_zeros=True)
def _derivative(chosen: Plan, structure: Any, primals: Any, tangents: Any) -> Any:
    leaves, estimate, inputs = primals
    directions = {n: tangent for n, tangent in enumerate(tangents[0]) if not isinstance(tangent, SymbolicZero)}
    moving = {n: leaves[n] for n in directions}

    def terms(moved: dict[int, Any]) -> list[Term]:
        return inputs.hold(jax.tree.unflatten(structure, [moved.get(n, leaf) for n, leaf in enumerate(leaves)]))[0]

    def energy(x: Values, moved: dict[int, Any]) -> jax.Array:
        return total(terms(moved), x)

    # Calling it again lets a second derivative see that the estimate moves.
    values, value = _differentiable(chosen, structure, leaves, estimate, inputs)
    at = dataclasses.replace(estimate, values=values)
    moves = minimiser_tangent(chosen.lower(terms(moving)), energy, at, moving, directions)
    # At a minimum the energy does not feel the estimate's own movement.
    _, rise = jax.jvp(functools.partial(energy, values), (moving,), (directions,))
    return (values, value), (moves, rise * jnp.where(estimate.converged, 1, jnp.nan))
