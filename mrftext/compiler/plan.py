"""The third pass: the table that picks a method from an energy's structure."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax

from ..energy.algebra import Energy
from ..energy.fields import Field, Real, Spin, Values
from ..energy.terms import Term
from ..inference import annealing, cholesky, linear_cg, relaxation
from ..inference.blocks import BlockKernel, block_descent
from ..inference.descent import descend
from ..inference.draws import Draws, Request
from ..inference.estimate import Budget, Estimate
from ..inference.gibbs import ColourKernel
from ..inference.kernel import Kernel
from ..inference.lbfgs import lbfgs
from ..inference.line_search import lbfgsb, nonlinear_cg
from ..inference.nuts import NutsKernel
from ..inference.perturb import GaussianKernel, perturb_and_solve
from ..inference.spin_gibbs import SpinKernel
from ..inference.ties import TiedKernel
from .analyse import is_pairwise, term_degree
from .lower import lower_real
from .lower_blocks import lower_blocks
from .lower_discrete import lower_discrete
from .lower_spins import lower_spins

DISCRETE = (
    "No gradient passes through a discrete field: it would be zero almost everywhere. Wrap the parameters in "
    "jax.lax.stop_gradient, or differentiate posterior.energy at the result."
)

Minimiser = Callable[[Any, Values | None, Budget], Estimate]


class Sampler(NamedTuple):
    """A kernel for a problem and a length of warm-up; and, for a Gaussian, a way to draw about its mean."""

    kernel: Callable[[Any, int], Kernel]
    direct: Callable[[Any, Request, Values], Draws] | None = None


_LBFGS: Mapping[str, Minimiser] = {
    "lbfgs": functools.partial(descend, lbfgs),
    "lbfgsb": functools.partial(descend, lbfgsb),
}
_SMOOTH: Mapping[str, Minimiser] = {**_LBFGS, "nonlinear_cg": functools.partial(descend, nonlinear_cg)}


def _searches(kernel: Any) -> dict[str, Minimiser]:
    return {"anneal": functools.partial(annealing.anneal, kernel), "icm": functools.partial(annealing.descend, kernel)}


def _sweeps(kernel: Any) -> dict[str, Sampler]:
    return {
        "gibbs": Sampler(lambda problem, _: TiedKernel(kernel(problem, "gibbs"), problem)),
        "metropolis": Sampler(lambda problem, _: TiedKernel(kernel(problem, "metropolis"), problem)),
    }


_NUTS = {"nuts": Sampler(NutsKernel)}
_GAUSSIAN = {
    "perturb": Sampler(lambda problem, _: GaussianKernel(problem), perturb_and_solve),
    "cholesky": Sampler(lambda problem, _: GaussianKernel(problem), cholesky.factorise),
    **_NUTS,
}
_CG: Mapping[str, Minimiser] = {"cg": linear_cg.minimise, **_SMOOTH}
_WHY_CG = (
    "every term has degree 2 or less, so the minimum solves a linear system: jaxopt's conjugate gradients, "
    "preconditioned"
)
_WHY_NUTS = "NumPyro's NUTS needs only gradients; its chains start apart, and it is exact in the limit of long chains"


@dataclass(frozen=True)
class Structure:
    """What the analysis found: the fields, each term's degree in them, and whether all terms are pairwise."""

    fields: dict[str, Field]
    degrees: tuple[float, ...]
    pairwise: bool

    @property
    def real(self) -> bool:
        return all(isinstance(field, Real) for field in self.fields.values())

    @property
    def gaussian(self) -> bool:
        return self.real and not self.bounded and max(self.degrees) <= 2

    @property
    def sites(self) -> int:
        return sum(math.prod(field.shape) for field in self.fields.values())

    @property
    def bounded(self) -> bool:
        return any(isinstance(field, Real) and field.bounds for field in self.fields.values())


@dataclass(frozen=True)
class Row:
    """One row of the table. The first minimiser and the first sampler are the defaults, each with its reason."""

    name: str
    applies: Callable[[Structure], bool]
    lower: Callable[[Sequence[Term], Any], Any]
    minimisers: Mapping[str, Minimiser]
    map_reason: str
    samplers: Mapping[str, Sampler]
    sample_reason: str


TABLE = (
    Row(
        "Real, bounded",
        lambda structure: structure.real and structure.bounded,
        lower_real,
        _LBFGS,
        "a field has bounds, so jaxopt's L-BFGS runs on the sites that they leave free",
        _NUTS,
        _WHY_NUTS,
    ),
    Row(
        "Real, quadratic, small",
        lambda structure: structure.gaussian and structure.sites <= cholesky.QUICKEST,
        lower_real,
        _CG,
        _WHY_CG,
        {"cholesky": _GAUSSIAN["cholesky"], **_GAUSSIAN},
        "a Gaussian this small can be factorised, which gives exact moments and exact independent draws",
    ),
    Row(
        "Real, quadratic",
        lambda structure: structure.gaussian,
        lower_real,
        _CG,
        _WHY_CG,
        _GAUSSIAN,
        "the posterior is Gaussian, so each solve of a randomly perturbed energy is an exact independent draw",
    ),
    Row(
        "Real, general",
        lambda structure: structure.real,
        lower_real,
        _SMOOTH,
        "a term is not proved quadratic, so jaxopt's L-BFGS descends to a local minimum",
        _NUTS,
        _WHY_NUTS,
    ),
    Row(
        "Real and discrete",
        lambda structure: any(isinstance(field, Real) for field in structure.fields.values()),
        lambda terms, fields: lower_blocks(plan_terms, terms, fields),
        {"blocks": block_descent},
        "each block has a quicker method of its own; descent over them in turn finds a local minimum",
        {"blocks": Sampler(BlockKernel)},
        "block Gibbs draws each block by its own method, and is exact in the limit of long chains",
    ),
    Row(
        "Spin, pairwise",
        lambda structure: structure.pairwise and [type(field) for field in structure.fields.values()] == [Spin],
        lower_spins,
        {"exact": relaxation.minimise, "relaxation": relaxation.relax, **_searches(SpinKernel)},
        "if the couplings attract, which is tested at run time, the convex relaxation gives the global minimum and "
        "its duality gap; if not, annealing gives a result that is not certified",
        _sweeps(SpinKernel),
        "the cliques reduce to fields and couplings, so colour-block Gibbs runs on the tuned kernel",
    ),
    Row(
        "Spin or Labels, general",
        lambda _: True,
        lower_discrete,
        _searches(ColourKernel),
        "no exact method applies, so annealing and then local descent give a result that is not certified",
        _sweeps(ColourKernel),
        "sites of one colour share no clique, so colour-block Gibbs draws them at once",
    ),
)


@dataclass(frozen=True)
class Plan:
    """A structure and the row of the table that it falls in."""

    structure: Structure
    row: Row

    def minimiser(self, method: str) -> Minimiser:
        return self._choose(self.row.minimisers, method)

    def sampler(self, method: str) -> Sampler:
        return self._choose(self.row.samplers, method)

    def lower(self, terms: Sequence[Term]) -> Any:
        return self.row.lower(terms, self.structure.fields)

    def _choose(self, methods: Mapping[str, Any], method: str) -> Any:
        if method != "auto" and method not in methods:
            raise ValueError(
                f"method={method!r} does not apply to this energy ({self.row.name}). "
                f"Choose 'auto' or one of {list(methods)}."
            )
        return next(iter(methods.values())) if method == "auto" else methods[method]


def plan(energy: Energy) -> Plan:
    """Analyse `energy` and find its row. Only shapes are used, so the values may be traced."""
    found: list[Plan] = []

    def analyse(energy: Energy) -> None:
        nodes = energy.refresh({name: field.default() for name, field in energy.fields.items()})
        found.append(plan_terms(energy.hold(nodes), energy.fields))

    jax.eval_shape(analyse, energy)
    return found[0]


def plan_terms(terms: Sequence[Term], fields: dict[str, Field]) -> Plan:
    """The plan for terms in which nothing but `fields` is unknown."""
    degrees = tuple(term_degree(term, fields) for term in terms)
    structure = Structure(fields, degrees, all(map(is_pairwise, terms, degrees, strict=True)))
    return Plan(structure, next(row for row in TABLE if row.applies(structure)))
