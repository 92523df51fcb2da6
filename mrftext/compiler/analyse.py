"""The first pass: the polynomial degree of each term, proved from its jaxpr.

A degree is an upper bound. Whatever is not known to be polynomial is `GENERAL`, so a mistake here can cost
speed but not correctness.
"""

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from ..energy.recording import CUSTOM_DERIVATIVES
from ..energy.stencils import Stencil
from ..energy.terms import Family, Term, Whole

GENERAL = math.inf

# Linear in all their operands together. Indices and predicates are integers, whose degree is 0 or GENERAL.
_LINEAR = frozenset(
    """add add_any sub neg copy name device_put sharding_constraint optimization_barrier real imag conj complex
    broadcast_in_dim reshape squeeze transpose rev slice concatenate stack unstack split tile pad
    reduce_sum cumsum reduce_window_sum fft select_n gather dynamic_slice dynamic_update_slice scatter
    scatter-add scatter-sub""".split()  # noqa: SIM905
)
_PRODUCTS = frozenset({"mul", "dot_general", "conv_general_dilated", "separable"})
# Calls with custom derivatives are missing on purpose: the derivative need not belong to the value.
_CALLS = frozenset({"jit", "closed_call", "remat2", "checkpoint"})
_SYMBOLS = {
    "eq": "the comparison ==",
    "ne": "the comparison !=",
    "lt": "the comparison <",
    "le": "the comparison <=",
    "gt": "the comparison >",
    "ge": "the comparison >=",
    "div": "a division by a field",
    "integer_pow": "a negative power",
    "pow": "a power that is traced, or is not a whole number",
}


class _Value(NamedTuple):
    """`cause` names the first operation that made the degree `GENERAL`."""

    degree: float
    literal: float | None = None  # kept for the exponent in `x ** 2.0`
    cause: str | None = None


def degree(function: Callable[..., Any], variables: Any, *constants: Any) -> float:
    """The total degree of `function(variables, *constants)` in `variables`. Only their shapes are used."""
    return _analyse(function, variables, *constants).degree


def term_degree(term: Term, names: Collection[str]) -> float:
    """The total degree of a term, whose derived nodes are held, in the fields `names`."""
    order = _analyse_term(term, names).degree
    return 2 * order if term.support is Whole.RESIDUAL else order


def general_cause(term: Term) -> str | None:
    """The operation that keeps a term from being proved polynomial, if there is one."""
    return _analyse_term(term, term.fields).cause


def _analyse(function: Callable[..., Any], variables: Any, *constants: Any) -> _Value:
    jaxpr = jax.make_jaxpr(function)(variables, *constants)
    count = len(jax.tree.leaves(variables))
    inputs = [_Value(1 if n < count else 0) for n in range(len(jaxpr.invars))]
    return _highest(_propagate(jaxpr, inputs))


def _analyse_term(term: Term, names: Collection[str]) -> _Value:
    others = {name: field.default() for name, field in term.fields.items() if name not in names}
    term = term.given(others)
    if isinstance(term.support, Stencil):
        return _highest([_analyse(f.local, [jnp.zeros(())] * len(f.slots), f.first_knowns()) for f in term.families()])
    return _analyse(term.output, {name: field.default() for name, field in term.fields.items()})


def _highest(values: Sequence[_Value]) -> _Value:
    return max(values, key=lambda value: value.degree, default=_Value(0))._replace(literal=None)


def is_pairwise(term: Term, order: float) -> bool:
    """Whether a term of this degree in a field of spins is a sum of fields and couplings between near sites."""
    if not isinstance(term.support, Stencil):
        return order <= 1
    return order <= 2 or all(len(family.slots) <= 2 for family in term.families())


def once_or_each(family: Family, function: Callable[[Any], Any]) -> Any:
    """`function(knowns)` for each clique of `family`; just once if the known grids play no part in it."""
    if degree(function, family.first_knowns()) == 0:
        return function(family.first_knowns())
    return family.each(lambda _, knowns: function(knowns), None)


def _propagate(jaxpr: Any, inputs: Sequence[_Value]) -> list[_Value]:
    values = dict(zip(jaxpr.invars[len(jaxpr.invars) - len(inputs) :], inputs, strict=True))

    def read(atom: Any) -> _Value:
        if isinstance(atom, core.Literal):
            return _Value(0, None if np.ndim(atom.val) or np.iscomplexobj(atom.val) else float(atom.val))
        return values.get(atom, _Value(0))

    for equation in jaxpr.eqns:
        operands = [read(atom) for atom in equation.invars]
        name = equation.primitive.name
        if name in _CALLS:
            results = _propagate(equation.params.get("jaxpr") or equation.params["call_jaxpr"], operands)
        elif name == "cond":
            branches = [_propagate(branch, operands[1:]) for branch in equation.params["branches"]]
            results = [_highest([operands[0], *each]) for each in zip(*branches, strict=True)]
        elif name == "scan":
            results = _scan(equation, operands)
        else:
            results = [_result(equation, operands)] * len(equation.outvars)
        values.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _scan(equation: Any, operands: Sequence[_Value]) -> list[_Value]:
    """The degrees that the loop's body keeps. A carry whose degree goes on growing is `GENERAL`."""
    first, count, _ = map(len, equation.params["ft_in"].unpack())  # the numbers of constants, carries and rows
    constants, carry, rows = operands[:first], operands[first : first + count], operands[first + count :]
    carry = [value._replace(literal=None) for value in carry]
    for passes in itertools.count():
        results = _propagate(equation.params["jaxpr"], [*constants, *carry, *rows])
        grown = [index for index in range(count) if results[index].degree > carry[index].degree]
        if not grown:
            break
        for index in grown:
            # Within `count` passes, a degree has had time to reach every other carry.
            runaway = passes >= count and results[index].degree < GENERAL
            carry[index] = _Value(GENERAL, cause="scan") if runaway else results[index]._replace(literal=None)
    return [*carry, *results[count:]]


def _result(equation: Any, operands: Sequence[_Value]) -> _Value:
    name, degrees = equation.primitive.name, [operand.degree for operand in operands]
    if name == "convert_element_type":
        dtype = equation.params["new_dtype"]
        if jnp.issubdtype(dtype, jnp.inexact) and dtype.itemsize >= 4:
            return operands[0]
    if not any(degrees):
        # What is read from a mutable reference may have been written from a variable.
        return _Value(GENERAL, cause=name) if equation.effects else _Value(0)
    if GENERAL in degrees:
        return _highest(operands)
    if name in _LINEAR:
        return _Value(max(degrees))
    if name in _PRODUCTS:
        return _Value(sum(degrees))
    if name == "div" and degrees[1] == 0:
        return _Value(degrees[0])
    power = {"square": 2, "integer_pow": equation.params.get("y"), "pow": operands[-1].literal}.get(name)
    if power is not None and power >= 1 and float(power).is_integer():
        return _Value(degrees[0] * power)
    return _Value(GENERAL, cause=_spoken_name(equation))


def _spoken_name(equation: Any) -> str:
    """The operation as the user would know it."""
    name = equation.primitive.name
    if name in CUSTOM_DERIVATIVES:
        body = equation.params["call_jaxpr"]
        return f"{body.debug_info.func_name}, which has a custom derivative"
    if name == "convert_element_type":
        return f"a conversion to {equation.params['new_dtype']}"
    return _SYMBOLS.get(name, name)
