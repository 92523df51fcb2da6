"""One figure for how much a page needs checking, from sums that add up over tiles."""

import jax
import jax.numpy as jnp
import numpy as np

from ..compiler.plan import plan
from ..energy.algebra import Energy
from ..energy.fields import Values
from ..imaging.camera import Camera
from ..inference.discrete import SpinProblem

LEAST_INK = 0.01
LEAST_CONTRAST = 0.25
"""Floors under the share of ink and the range of greys, so that a blank page is not in doubt."""


@jax.jit
def flip_chance(energy: Energy, values: Values, temperature: jax.Array) -> jax.Array | None:
    """The probability of each spin's other state, given its neighbours. `None` unless the spins are pairwise."""
    problem = plan(energy).lower(energy.hold(energy.refresh(values)))
    if not isinstance(problem, SpinProblem):
        return None
    s = values[problem.name]
    return jax.nn.sigmoid(-2 * s * problem.felt(s) / jnp.ravel(temperature)[-1])


@jax.jit
def squared_misfit(x: jax.Array, frames: jax.Array, camera: Camera) -> jax.Array:
    """On the grid of `x`: the mean square of what `x` leaves unexplained in the frame pixels that see each pixel."""
    predicted, spread = jax.vjp(camera, x)
    (total,), (weight,) = spread((predicted - frames) ** 2), spread(jnp.ones_like(predicted))
    return total / jnp.maximum(weight, 1e-12)


def of_ink(wrong: float, ink: np.ndarray) -> float:
    """From the expected share of wrong pixels on the page."""
    return min(wrong / max(np.count_nonzero(ink) / ink.size, LEAST_INK), 1.0)


def of_grey(squared_error: float, image: np.ndarray) -> float:
    """From the mean squared error on the page."""
    return min(squared_error**0.5 / max(float(np.ptp(image)), LEAST_CONTRAST), 1.0)
