"""A plan in words."""

from collections.abc import Iterator

import jax

from ..energy.algebra import Energy
from ..energy.stencils import Stencil
from ..energy.terms import Term
from .analyse import GENERAL, general_cause
from .lower_blocks import blocks_of, given_others
from .plan import Plan, Row, plan, plan_terms


def explain(energy: Energy) -> str:
    """The fields, the structure found in each term, and the row of the table with its reason."""
    chosen = plan(energy)
    lines = ["Fields", *(f"  {field}" for field in energy.fields.values()), "Terms"]
    for term, degree, cause in zip(energy.terms, chosen.structure.degrees, _causes(energy), strict=True):
        reason = f", because of {cause}" if cause else ""
        lines.append(f"  {term.call.name}({', '.join(term.fields)}): {_support(term)}; {_degree(degree)}{reason}")
    if energy.rules:
        lines += ["Derived nodes", *(f"  {rule.name}" for rule in energy.rules)]
    lines += [f"Plan: {chosen.row.name}", *_methods(chosen.row)]
    if "blocks" in chosen.row.minimisers:
        values = {name: field.default() for name, field in energy.fields.items()}
        terms = energy.hold(energy.refresh(values))
        for block in blocks_of(energy.fields):
            row = plan_terms(given_others(terms, block, values), block).row
            lines.append(f"  block {', '.join(block)}: {row.name}")
    if energy.rules:
        lines += ["With derived nodes", "  map: refresh, solve, repeat", f"  sample: {_with_nodes(energy, chosen)}"]
    return "\n".join(lines)


def _causes(energy: Energy) -> list[str | None]:
    """For each term, the operation that made it general. Only shapes are used."""
    found: list[str | None] = []

    def analyse(energy: Energy) -> None:
        nodes = energy.refresh({name: field.default() for name, field in energy.fields.items()})
        found.extend(map(general_cause, energy.hold(nodes)))

    jax.eval_shape(analyse, energy)
    return found


def _methods(row: Row) -> Iterator[str]:
    for call, methods, reason in (("map", row.minimisers, row.map_reason), ("sample", row.samplers, row.sample_reason)):
        default, *others = methods
        yield f"  {call}: method={default!r}, because {reason}"
        if others:
            yield f"    also possible: {', '.join(others)}"


def _with_nodes(energy: Energy, chosen: Plan) -> str:
    if not chosen.structure.gaussian:
        return "an approximation: the nodes are recomputed from each chain's state before every step"
    noisy = "the terms that read no node, and the nodes draw at random" if energy.random else "every term"
    return f"an approximation: each draw reruns all the refreshes with noise in {noisy}; the spread is about the MAP"


def _support(term: Term) -> str:
    if not isinstance(term.support, Stencil):
        return f"{term.support.value} on whole grids"
    sizes = sorted({len(shape) for shape in term.support.shapes})
    count = len(term.support.shapes)
    sites = f"{' or '.join(map(str, sizes))} site{'s' * (sizes != [1])}"
    return f"cliques of {sites}" + f" in {count} shapes" * (count > 1)


def _degree(degree: float) -> str:
    return {0: "constant", 1: "linear", 2: "quadratic", GENERAL: "general"}.get(degree, f"degree {degree:g}")
