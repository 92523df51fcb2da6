"""Chambolle and Pock's primal-dual steps on the relaxation of attractive spins, within one window of the grid.

With spins anywhere in [-1, 1], the energy is `-sum h s + sum J |s - s'|` up to a constant. The dual variables are
flows `|p| <= J` between neighbours, and any such flows bound the energy from below.

The spins on the window's rim are held. So neighbours are plain slices, and each array of a step is one vectorised
loop that works in place.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..energy.stages import apart
from ..energy.stencils import Offset, back
from .windows import Pair, reach, trimmed

BALANCE = 4.0
"""Lengthens the primal steps and shortens the dual ones."""
OVERSHOOT = 1.5


class Grids(NamedTuple):
    """A value for each site and each pair: relaxed spins, and flows."""

    sites: jax.Array
    pairs: dict[Offset, jax.Array]


class Network(NamedTuple):
    """The fields, and each pair's `J` where its second spin is above its first, and where it is below.

    `falling` is `None` if it is the same as `rising`.
    """

    fields: jax.Array
    rising: dict[Offset, jax.Array]
    falling: dict[Offset, jax.Array] | None

    def strengths(self) -> dict[Offset, jax.Array]:
        if self.falling is None:
            return self.rising
        return jax.tree.map(lambda rising, falling: (rising + falling) / 2, self.rising, self.falling)

    def allowed(self, step: Offset, flow: jax.Array) -> jax.Array:
        return _clip(flow, (self.falling or self.rising)[step], self.rising[step])

    def cut(self, step: Offset, jump: jax.Array, margin: Pair) -> jax.Array:
        """What the pairs within the `margin` pay for the `jump` from their first spin to their second."""
        J = trimmed(self.rising[step], margin)
        if self.falling is not None:
            J = jnp.where(jump > 0, J, trimmed(self.falling[step], margin))
        return J * jnp.abs(jump)


def advance(network: Network, state: Grids, steps: Any, limit: jax.Array) -> Grids:
    """The step sizes are Pock and Chambolle's diagonal ones, for couplings that are at most `limit`."""
    rim = reach(network.rising)

    def weight(step: Offset) -> jax.Array:
        J = network.strengths()[step]
        return jnp.where(limit > J, J, limit)

    degrees = (trimmed(weight(step), rim) + trimmed(weight(step), rim, back(step)) for step in network.rising)
    rate = BALANCE / sum(degrees, 1e-30)

    def update(_: Any, carry: tuple[Grids, jax.Array]) -> tuple[Grids, jax.Array]:
        (s, flows), ahead = carry
        within = trimmed(s, rim)
        within = 2 * _clip(within + rate * _pull(network.fields, flows, rim), 1, 1) - within
        ahead = jax.lax.dynamic_update_slice(ahead, within, [2 * side for side in rim])
        here = trimmed(ahead, rim)
        aims = {
            step: network.allowed(step, flow + weight(step) * (trimmed(ahead, rim, step) - here) * (0.5 / BALANCE))
            for step, flow in flows.items()
        }
        flows = jax.tree.map(lambda p, aim: p + OVERSHOOT * (aim - p), flows, aims)
        return Grids(s + OVERSHOOT / 2 * (here - s), flows), ahead

    return jax.lax.fori_loop(0, steps, update, (state, jnp.pad(state.sites, [(side, side) for side in rim])))[0]


def duality_gap(network: Network, state: Grids, margin: Pair) -> jax.Array:
    """How far the thresholded spins lie above the flows' bound, within the `margin`: a sum in which nothing cancels."""

    def gaps(network: Network, spins: jax.Array, flows: dict[Offset, jax.Array]) -> jax.Array:
        here = trimmed(spins, margin)
        total = 2 * jnp.maximum(-here * _pull(network.fields, flows, margin), 0)
        for step, flow in flows.items():
            jump = trimmed(spins, margin, step) - here
            total += network.cut(step, jump, margin) - trimmed(flow, margin) * jump
        return total

    def allowed(step: Offset) -> jax.Array:
        return apart(lambda network, flow: network.allowed(step, flow), network, state.pairs[step])

    flows = {step: allowed(step) for step in state.pairs}
    return apart(gaps, network, apart(threshold, state.sites), flows).sum()


def violations(network: Network, relaxed: jax.Array, margin: Pair) -> jax.Array:
    """At each site within the `margin`, the sum of the field and the couplings that the thresholded spins oppose."""

    def opposed(network: Network, relaxed: jax.Array) -> jax.Array:
        spins = threshold(relaxed)
        here = trimmed(spins, margin)
        cuts = (network.cut(step, trimmed(spins, margin, step) - here, margin) / 2 for step in network.rising)
        return sum(cuts, jnp.maximum(-here * trimmed(network.fields, margin), 0))

    return apart(opposed, network, relaxed)


def threshold(s: jax.Array) -> jax.Array:
    return jnp.where(s > 0, 1, -1).astype(s.dtype)


def _pull(h: jax.Array, flows: dict[Offset, jax.Array], rim: Pair) -> jax.Array:
    """The field on each site once the flows have moved some of it."""
    return sum((trimmed(p, rim) - trimmed(p, rim, back(step)) for step, p in flows.items()), trimmed(h, rim))


def _clip(x: jax.Array, below: Any, above: Any) -> jax.Array:
    """`x` within `[-below, above]`. `jnp.clip` spends more on passing NaN through, and `-below` would be stored."""
    negated = -jnp.where(x < above, x, above)
    return -jnp.where(negated < below, negated, below)
