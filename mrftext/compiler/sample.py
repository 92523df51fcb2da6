"""Running a plan for draws."""

import functools

import jax

from ..energy.algebra import Energy
from ..energy.gradients import no_gradient
from ..inference.chains import run_chains
from ..inference.draws import Draws, Request
from .plan import DISCRETE, plan


@functools.partial(jax.jit, static_argnames="method")
def sample(energy: Energy, request: Request, method: str) -> Draws:
    """Draws from the posterior; see `Posterior.sample`."""
    chosen = plan(energy)
    energy, request = no_gradient(DISCRETE, (energy, request))
    return run_chains(chosen.sampler(method)(chosen.lower(energy.terms)), request)
