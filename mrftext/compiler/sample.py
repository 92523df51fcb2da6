"""Running a plan for draws, with the uncertainty of any derived nodes."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ..energy.algebra import Energy
from ..energy.calls import Node
from ..energy.fields import Values
from ..energy.gradients import no_gradient
from ..energy.terms import Term
from ..inference import cholesky, linear_cg
from ..inference.chains import WARMUP, run_chains
from ..inference.devices import local_mesh
from ..inference.draws import Draws, Request, independent, stream
from ..inference.estimate import Budget, Estimate, Status
from ..inference.kernel import Dispersal, Kernel
from ..inference.perturb import perturbation, softness, tilted
from .minimise import first_values, minimise, refresh_loop
from .plan import DISCRETE, Plan, plan

RERUNS = 24
_CHAIN = (
    "No gradient passes through a Markov chain, or through draws with derived nodes: only through Gaussian draws. "
    "Wrap the parameters in jax.lax.stop_gradient."
)


def sample(energy: Energy, request: Request, refreshes: Any, method: str) -> Draws:
    """Draws from the posterior, on all local devices; see `Posterior.sample`."""
    return _sample(energy, dataclasses.replace(request, mesh=local_mesh((energy, request))), refreshes, method)


@functools.partial(jax.jit, static_argnames="method")
def _sample(energy: Energy, request: Request, refreshes: Any, method: str) -> Draws:
    chosen = plan(energy)
    sampler = chosen.sampler(method)
    if sampler.direct and len(request.temperature) > 1:
        raise ValueError("Independent draws have one temperature: a schedule is for Markov chains.")
    if sampler.direct and not energy.rules:
        if sampler.direct is cholesky.factorise:  # the work is in the factorisation, which every device would repeat
            request = dataclasses.replace(request, mesh=None)
        best = minimise(energy, _first_start(request) or None, Budget(), None, "auto")
        draws = sampler.direct(chosen.lower(energy.terms), request, best.values)
        return dataclasses.replace(draws, status=jnp.maximum(draws.status, best.status))

    energy, request = no_gradient(_CHAIN if chosen.structure.real else DISCRETE, (energy, request))
    if sampler.direct:
        return _reruns(chosen, energy, request, refreshes)
    warmup = WARMUP if request.warmup is None else request.warmup
    if not energy.rules:
        return run_chains(sampler.kernel(chosen.lower(energy.terms), warmup), request)
    return run_chains(_Refreshing(energy, lambda terms: sampler.kernel(chosen.lower(terms), warmup)), request)


def _first_start(request: Request) -> Values:
    return {name: value.reshape(-1, *value.shape[-2:])[0] for name, value in request.init.items()}


def _reruns(chosen: Plan, energy: Energy, request: Request, refreshes: Any) -> Draws:
    """Each draw runs the whole refresh loop on a perturbed energy. They are measured from the unperturbed result."""
    start = first_values(energy, _first_start(request))
    root = jnp.sqrt(request.temperature[0])

    # Nodes that draw at random stand for the spread of the terms that read nodes, which then get no noise.
    stood_for = [energy.random and any(isinstance(g, Node) for g in term.call.inputs()) for term in energy.terms]

    def rerun(key: jax.Array) -> tuple[Values, Any]:
        noise_key, node_key = jax.random.split(key)

        def solve(terms: Sequence[Term], values: Values) -> Estimate:
            noisy = chosen.lower([term for term, quiet in zip(terms, stood_for, strict=True) if not quiet])
            eta, _ = perturbation(noisy.curvature(values), noisy.noise(values), noise_key)
            problem = tilted(chosen.lower(terms), jax.tree.map(lambda e: root * e, eta))
            return linear_cg.minimise(problem, values, Budget(1e-5))

        found, _ = refresh_loop(solve, energy, start, refreshes, node_key)
        deviation = jax.tree.map(lambda x, centre: (x - centre) / root, found.values, best.values)
        return deviation, (jax.tree.map(jnp.square, deviation), (~found.converged).astype(root.dtype))

    best = minimise(energy, start, Budget(1e-5), refreshes, "auto")
    count = (request.samples or RERUNS) * (request.chains or 1)
    (variance, short), kept = stream(rerun, request, count, sites=None)
    proper = softness(chosen.lower(energy.hold(energy.refresh(best.values))).curvature(best.values)) > 0
    status = jnp.maximum(best.status, jnp.where(proper, jnp.where(short > 0, Status.INEXACT, 0), Status.IMPROPER))
    return independent(request, best.values, variance, kept, count, status)


@dataclasses.dataclass
class _Refreshing(Kernel):
    """A chain whose derived nodes are recomputed from its own state before each step."""

    energy: Energy
    make: Callable[[Sequence[Term]], Kernel]

    def __post_init__(self) -> None:
        self.fields = self.energy.fields

    def start(self, key: jax.Array, init: Values, temperature: jax.Array) -> Any:
        nodes = self.energy.refresh(first_values(self.energy, init))
        return self.make(self.energy.hold(nodes)).start(key, init, temperature), nodes

    def dispersed(self, key: jax.Array, init: Values, temperature: jax.Array, dispersal: Dispersal) -> Any:
        nodes = self.energy.refresh(first_values(self.energy, init))
        return self.make(self.energy.hold(nodes)).dispersed(key, init, temperature, dispersal), nodes

    def step(self, key: jax.Array, state: Any, temperature: jax.Array) -> Any:
        node_key, key = jax.random.split(key)
        nodes = self.energy.refresh(self.values(state), state[1], key=node_key)
        return self.make(self.energy.hold(nodes, state[1])).step(key, state[0], temperature), nodes

    def values(self, state: Any) -> Values:
        return self.make(self.energy.hold(state[1])).values(state[0])

    def status(self, state: Any) -> jax.Array:
        return self.make(self.energy.hold(state[1])).status(state[0])

    def divergences(self, state: Any) -> jax.Array:
        return self.make(self.energy.hold(state[1])).divergences(state[0])
