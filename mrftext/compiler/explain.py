"""A plan in words."""

from ..energy.algebra import Energy
from ..energy.stencils import Stencil
from ..energy.terms import Term
from .analyse import GENERAL
from .plan import plan


def explain(energy: Energy) -> str:
    """The fields, the structure found in each term, and the row of the table with its reason."""
    chosen = plan(energy)
    lines = ["Fields", *(f"  {field}" for field in energy.fields.values()), "Terms"]
    for term, degree in zip(energy.terms, chosen.structure.degrees, strict=True):
        lines.append(f"  {term.call.name}({', '.join(term.fields)}): {_support(term)}; {_degree(degree)}")
    if energy.rules:
        lines += ["Derived nodes", *(f"  {rule.name}" for rule in energy.rules)]
    row = chosen.row
    lines.append(f"Plan: {row.name}")
    for call, methods, reason in (("map", row.minimisers, row.map_reason), ("sample", row.samplers, row.sample_reason)):
        for default in list(methods)[:1]:
            lines.append(f"  {call}: method={default!r}, because {reason}")
            if others := list(methods)[1:]:
                lines.append(f"    also possible: {', '.join(others)}")
    if energy.rules:
        lines.append("  with derived nodes: refresh, solve, repeat")
    return "\n".join(lines)


def _support(term: Term) -> str:
    if not isinstance(term.support, Stencil):
        return f"{term.support.value} on whole grids"
    sizes = sorted({len(shape) for shape in term.support.shapes})
    count = len(term.support.shapes)
    sites = f"{' or '.join(map(str, sizes))} site{'s' * (sizes != [1])}"
    return f"cliques of {sites}" + f" in {count} shapes" * (count > 1)


def _degree(degree: float) -> str:
    return {0: "constant", 1: "linear", 2: "quadratic", GENERAL: "general"}.get(degree, f"degree {degree:g}")
