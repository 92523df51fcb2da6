"""Proving from its jaxpr that a clique's energy stays the same when all its spins are turned over."""

import enum
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from ..energy.terms import Family

# The result changes sign if all the operands do.
_ODD = frozenset(
    """add sub neg sign tanh sin broadcast_in_dim reshape squeeze slice concatenate stack
    reduce_sum""".split()  # noqa: SIM905
)


class Parity(enum.Enum):
    """What becomes of a value when the spins are turned over."""

    EVEN = "it stays"
    ODD = "it changes sign"
    UNKNOWN = "anything"


def is_even(family: Family) -> bool:
    """Whether the cliques are proved to favour neither all up nor all down. False says nothing."""
    spins = [jnp.zeros(())] * len(family.slots)
    jaxpr = jax.make_jaxpr(family.local)(spins, family.first_knowns())
    inputs = [Parity.ODD if n < len(spins) else Parity.EVEN for n in range(len(jaxpr.invars))]
    return _propagate(jaxpr, inputs) == [Parity.EVEN]


def _propagate(jaxpr: Any, inputs: Sequence[Parity]) -> list[Parity]:
    parities = dict(zip(jaxpr.invars, inputs, strict=True))

    def read(atom: Any) -> Parity:
        return Parity.EVEN if isinstance(atom, core.Literal) else parities.get(atom, Parity.EVEN)

    for equation in jaxpr.eqns:
        operands = [read(atom) for atom in equation.invars]
        if equation.primitive.name == "jit":
            results = _propagate(equation.params["jaxpr"], operands)
        else:
            results = [_result(equation, operands)] * len(equation.outvars)
        parities.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _result(equation: Any, operands: Sequence[Parity]) -> Parity:
    name = equation.primitive.name
    if Parity.UNKNOWN in operands or equation.effects:
        return Parity.UNKNOWN
    if Parity.ODD not in operands:
        return Parity.EVEN
    if name in ("mul", "div", "dot_general"):
        return Parity.EVEN if operands[0] is operands[1] else Parity.ODD
    if name == "select_n" and operands[0] is Parity.EVEN and Parity.EVEN not in operands[1:]:
        return Parity.ODD
    if Parity.EVEN in operands:
        return Parity.UNKNOWN
    if name in ("eq", "ne", "abs", "square", "cos"):
        return Parity.EVEN
    if name == "integer_pow":
        return Parity.ODD if equation.params["y"] % 2 else Parity.EVEN
    if name == "convert_element_type" and equation.params["new_dtype"].kind in "fi":
        return Parity.ODD
    return Parity.ODD if name in _ODD else Parity.UNKNOWN
