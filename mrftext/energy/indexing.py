"""Running a clique's function on its values one by one, in place of small arrays of them.

Mapped over an image, an array of a few numbers would be written out for every clique, as would its derivatives,
and would leave the inner loops only those few numbers to work on. That costs several times the arithmetic.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

UNROLLED = 25
"""Arithmetic on an array of up to this many numbers is done on each."""

_ELEMENTWISE = frozenset(
    """add sub mul div neg abs sign max min pow integer_pow square sqrt rsqrt exp expm1 log log1p tanh logistic sin cos
    eq ne lt le gt ge and or not select_n convert_element_type""".split()  # noqa: SIM905
)
_REDUCTIONS = {
    "reduce_sum": jax.lax.add,
    "reduce_prod": jax.lax.mul,
    "reduce_max": jax.lax.max,
    "reduce_min": jax.lax.min,
    "reduce_and": jax.lax.bitwise_and,
    "reduce_or": jax.lax.bitwise_or,
}


class _Loose(NamedTuple):
    """The array that has `pieces[n]` wherever `places` has `n`. Pieces may have trailing axes of their own."""

    pieces: Sequence[Any]
    places: np.ndarray

    @classmethod
    def of(cls, value: Any) -> _Loose:
        """`value` as single numbers."""
        if isinstance(value, _Loose) and not jnp.ndim(value.pieces[0]):
            return value
        pieces, places = value if isinstance(value, _Loose) else ([value], np.array(0))
        shape = jnp.shape(pieces[0])
        placed = [pieces[int(n)] for n in places.flat]
        numbers = [piece[index] if index else piece for piece in placed for index in np.ndindex(shape)]
        return cls.laid(numbers, places.shape + shape)

    @classmethod
    def laid(cls, pieces: Sequence[Any], shape: Sequence[int]) -> _Loose:
        return cls(pieces, np.arange(len(pieces)).reshape(shape))


def call_stacked(
    function: Callable[..., jax.Array], pieces: Sequence[Sequence[jax.Array]], layouts: Sequence[tuple[int, ...]]
) -> jax.Array:
    """`function` of one array for each list of `pieces`, stacked in its layout."""
    arguments = list(map(_Loose.laid, pieces, layouts, strict=True))
    return _whole(_run(jax.make_jaxpr(function)(*map(_whole, arguments)), arguments)[0])


def _whole(value: Any) -> Any:
    if not isinstance(value, _Loose):
        return value
    pieces = [value.pieces[n] for n in value.places.flat]
    return jnp.stack(pieces).reshape(value.places.shape + jnp.shape(pieces[0])) if value.places.ndim else pieces[0]


def _run(jaxpr: core.Jaxpr, arguments: Sequence[Any]) -> list[Any]:
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*jaxpr.consts, *arguments], strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else values[atom]

    for equation in jaxpr.eqns:
        operands = list(map(read, equation.invars))
        loose = any(isinstance(operand, _Loose) and operand.places.ndim for operand in operands)
        if loose and equation.primitive.name == "jit":
            results = _run(equation.params["jaxpr"], operands)
        elif loose and (result := _piecewise(equation, operands)) is not None:
            results = [result]
        else:
            read_once = list(dict.fromkeys(atom for atom in equation.invars if isinstance(atom, core.Var)))
            names = jaxpr.debug_info.with_unknown_names()
            alone = core.Jaxpr([], read_once, equation.outvars, [equation], equation.effects, names)
            results = core.jaxpr_as_fun(alone)(*(_whole(values[atom]) for atom in read_once))
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _piecewise(equation: Any, operands: Sequence[Any]) -> _Loose | None:
    """The equation's result from the operands' pieces; `None` if it is better run on whole arrays."""
    name, options = equation.primitive.name, equation.params
    sizes = [atom.aval.size for atom in (*equation.invars, *equation.outvars)]
    if not equation.outvars or not min(sizes):
        return None
    shape = equation.outvars[0].aval.shape
    if isinstance(operands[0], _Loose) and (moved := _rearranged(equation, operands[0])) is not None:
        return moved
    if max(sizes) > UNROLLED:
        return None
    if name in _ELEMENTWISE:
        columns = (
            [each.pieces[n] for n in np.broadcast_to(each.places, shape).flat] for each in map(_Loose.of, operands)
        )
        return _Loose.laid([equation.primitive.bind(*row, **options) for row in zip(*columns, strict=True)], shape)
    if name in _REDUCTIONS:
        pieces, places = _Loose.of(operands[0])
        rows = _last(places, options["axes"])
        return _Loose.laid([functools.reduce(_REDUCTIONS[name], (pieces[n] for n in row)) for row in rows], shape)
    dtypes = {atom.aval.dtype for atom in (*equation.invars, *equation.outvars)}
    if name == "dot_general" and not options["dimension_numbers"][1][0] and len(dtypes) == 1:
        a, b = map(_Loose.of, operands)
        left, right = map(_last, (a.places, b.places), options["dimension_numbers"][0], strict=True)
        products = ([a.pieces[m] * b.pieces[n] for m, n in zip(i, j, strict=True)] for i in left for j in right)
        return _Loose.laid([functools.reduce(jnp.add, each) for each in products], shape)
    return None


def _last(places: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """A row for each index of the other axes, along which `axes` run."""
    moved = np.moveaxis(places, axes, range(-len(axes), 0))
    return moved.reshape(-1, int(np.prod([places.shape[axis] for axis in axes])))


def _rearranged(equation: Any, value: _Loose) -> _Loose | None:
    """The result of an equation that only moves whole pieces about."""
    name, options, (pieces, places) = equation.primitive.name, equation.params, value
    trailing, shape = jnp.shape(pieces[0]), equation.outvars[0].aval.shape
    leading = shape[: len(shape) - len(trailing)]
    if shape[len(leading) :] != trailing:
        return None
    if name == "slice":
        steps = options["strides"] or [1] * len(shape)
        return _Loose(
            pieces,
            places[
                tuple(map(slice, options["start_indices"], options["limit_indices"], steps, strict=True))[: places.ndim]
            ],
        )
    if name == "squeeze" or (name == "reshape" and options["dimensions"] is None):
        return _Loose(pieces, places.reshape(leading))
    if trailing:
        return None
    if name == "transpose":
        return _Loose(pieces, places.transpose(options["permutation"]))
    if name == "rev":
        return _Loose(pieces, np.flip(places, options["dimensions"]))
    if name == "broadcast_in_dim" and np.prod(shape) <= UNROLLED:
        new = tuple(axis for axis in range(len(shape)) if axis not in options["broadcast_dimensions"])
        return _Loose(pieces, np.broadcast_to(np.expand_dims(places, new), shape))
    return None
