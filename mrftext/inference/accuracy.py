"""How near to the minimum a result must lie to be called converged, at any scale and offset."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ..energy.fields import Values, float_dtype
from .problems import largest

ROUNDING = 4
"""No solve is asked to come nearer than this many machine epsilons of the largest value."""
NOISE = 12
"""The gradient's rounding, magnified by the solve, can keep it this many away."""
NOISE_LIMIT = 100
"""Up to this many are accepted if that is small beside the result's spread, or is all the spread that there is."""
NOISE_SHARE = 0.02
"""What counts as small there."""
RMS_TO_LARGEST = 3
"""About how far the furthest site lies, over the RMS distance of all."""
SOFTEST = 1e-5
"""The least curvature, over the diagonal, that is looked for beneath the gradient that rounding leaves."""
CHECK_DEPTH = 0.03
"""A step measures the distance to the minimum only if its solve lowers the residual by this factor or more."""


def deepest_aim() -> float:
    """Below this relative residual, one run of CG lowers only its own running estimate."""
    return 0.1 * float(jnp.finfo(float_dtype()).eps)


def default_share() -> float:
    """The distance that is wanted, as a share of the result's spread."""
    return 1e-3 if float_dtype() == jnp.float32 else 1e-7


class Accuracy(NamedTuple):
    """The scales of a result.

    Attributes:
        spread: its standard deviation over the sites, which no offset changes.
        ulp: about one unit in the last place of its largest value.
        wanted: the distance from the minimum that a solver aims for.
    """

    spread: jax.Array
    ulp: jax.Array
    wanted: jax.Array

    @classmethod
    def about(cls, x: Values, start_size: ArrayLike = 0, share: ArrayLike | None = None) -> Accuracy:
        """The size of the start gives a scale to a minimum at zero."""
        spread = largest(jax.tree.map(jnp.std, x))
        ulp = jnp.finfo(float_dtype()).eps * jnp.maximum(largest(x), 1e-3 * start_size)
        share = default_share() if share is None else share
        return cls(spread, ulp, jnp.maximum(share * spread, ROUNDING * ulp))

    def tolerates(self, distance: jax.Array) -> jax.Array:
        """Whether `distance` will do, once rounding has stopped the solver."""
        blank = self.spread <= distance
        harmless = (distance <= NOISE_LIMIT * self.ulp) & (blank | (distance <= NOISE_SHARE * self.spread))
        return (distance <= jnp.maximum(self.wanted, NOISE * self.ulp)) | harmless

    def depth(self, pull: jax.Array, weakest: jax.Array, diagonal: Values) -> jax.Array:
        """By what factor a solve must lower its residual, so that what is left hides no distance that matters.

        `pull` is the size of the gradient over the Hessian's `diagonal`, and `weakest` the least share of a term.
        """
        # In the residual's norm, the rounding of the stiffest sites also covers the softest ones.
        evenness = 1 / (largest(diagonal) * largest(jax.tree.map(jnp.reciprocal, diagonal)))
        hidden = jnp.maximum(pull / weakest, jnp.minimum(pull, self.ulp) / (SOFTEST * evenness))
        return jnp.maximum(jnp.fmin(self.wanted / hidden, CHECK_DEPTH), deepest_aim())
