"""The third pass: the table that picks a method from an energy's structure."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax

from ..energy.algebra import Energy
from ..energy.fields import Field, Real, Values
from ..energy.terms import Term
from ..inference import linear_cg
from ..inference.descent import descend
from ..inference.estimate import Budget, Estimate
from ..inference.lbfgs import lbfgs
from ..inference.line_search import lbfgsb, nonlinear_cg
from .analyse import term_degree
from .lower import lower_real

Minimiser = Callable[[Any, Values | None, Budget], Estimate]

_LBFGS: Mapping[str, Minimiser] = {
    "lbfgs": functools.partial(descend, lbfgs),
    "lbfgsb": functools.partial(descend, lbfgsb),
}
_SMOOTH: Mapping[str, Minimiser] = {**_LBFGS, "nonlinear_cg": functools.partial(descend, nonlinear_cg)}


@dataclass(frozen=True)
class Structure:
    """What the analysis found: the fields, and each term's degree in them."""

    fields: dict[str, Field]
    degrees: tuple[float, ...]

    @property
    def bounded(self) -> bool:
        return any(isinstance(field, Real) and field.bounds for field in self.fields.values())


@dataclass(frozen=True)
class Row:
    """One row of the table. The first minimiser is the default."""

    name: str
    reason: str
    applies: Callable[[Structure], bool]
    lower: Callable[[list[Term], Any], Any]
    minimisers: Mapping[str, Minimiser]


TABLE = (
    Row(
        "Real, bounded",
        "a field has bounds, so jaxopt's L-BFGS runs on the sites that they leave free",
        lambda structure: structure.bounded,
        lower_real,
        _LBFGS,
    ),
    Row(
        "Real, quadratic",
        "every term has degree 2 or less, so the minimum solves a linear system: jaxopt's conjugate gradients, "
        "preconditioned",
        lambda structure: max(structure.degrees) <= 2,
        lower_real,
        {"cg": linear_cg.minimise, **_SMOOTH},
    ),
    Row(
        "Real, general",
        "a term is not proved quadratic, so jaxopt's L-BFGS descends to a local minimum",
        lambda _: True,
        lower_real,
        _SMOOTH,
    ),
)


@dataclass(frozen=True)
class Plan:
    """A structure and the row of the table that it falls in."""

    structure: Structure
    row: Row

    def minimiser(self, method: str) -> Minimiser:
        if method != "auto" and method not in self.row.minimisers:
            raise ValueError(
                f"method={method!r} does not apply to this energy ({self.row.name}: {self.row.reason}). "
                f"Choose 'auto' or one of {list(self.row.minimisers)}."
            )
        return next(iter(self.row.minimisers.values())) if method == "auto" else self.row.minimisers[method]

    def lower(self, terms: list[Term]) -> Any:
        return self.row.lower(terms, self.structure.fields)


def plan(energy: Energy) -> Plan:
    """Analyse `energy` and find its row. Only shapes are used, so the values may be traced."""
    degrees: list[float] = []

    def analyse(energy: Energy) -> None:
        nodes = energy.refresh({name: field.default() for name, field in energy.fields.items()})
        degrees.extend(term_degree(term, energy.fields) for term in energy.hold(nodes))

    jax.eval_shape(analyse, energy)
    structure = Structure(energy.fields, tuple(degrees))
    return Plan(structure, next(row for row in TABLE if row.applies(structure)))
