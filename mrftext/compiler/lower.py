"""The second pass: from terms to the problems that solvers take."""

from collections.abc import Sequence
from functools import partial

from ..energy.algebra import total
from ..energy.fields import Real
from ..energy.terms import Term
from ..inference.problems import RealProblem
from .curvature import curvature, stiffness
from .noise import noise


def lower_real(terms: Sequence[Term], fields: dict[str, Real]) -> RealProblem:
    """The problem in `fields`, for terms in which nothing else is unknown."""
    return RealProblem(
        fields, partial(total, terms), partial(curvature, terms), partial(stiffness, terms), partial(noise, terms)
    )
