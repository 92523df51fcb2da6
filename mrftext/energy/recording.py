"""A user's function as it computed when it was declared.

A function may read globals, closure cells and attributes, and those may change. So each declaration traces it afresh
and keeps the jaxpr. Two declarations share a compiled program only if their jaxprs compute the same.
"""

import functools
import hashlib
import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from .static import unwrapped

Signature = tuple[tuple[tuple[int, ...], Any], ...]
"""The shape and dtype of each array among a call's arguments."""

CUSTOM_DERIVATIVES = frozenset({"custom_jvp_call", "custom_vjp_call"})
"""The primitives whose `call_jaxpr` gives the value. Their other parameters are closures, new in every trace."""


class Trace(NamedTuple):
    """A function's jaxpr for one signature, and the shapes that it returns."""

    jaxpr: core.Jaxpr
    shapes: Any


class Recording:
    """`function`, replayed from its `traces`. For any other signature, as at another precision, it runs itself."""

    def __init__(self, function: Callable[..., Any], traces: Mapping[Signature, Trace] | None = None) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__name__ = name_of(function)
        self.function = function
        self._traces = {signature: _with_own_constants(trace) for signature, trace in (traces or {}).items()}
        self._computation = [_describe(trace.jaxpr) for trace in self._traces.values()]

    def __call__(self, /, *grids: Any, **parameters: Any) -> Any:
        trace = self._traces.get(signature_of(grids, parameters)) if self._traces else None
        if trace is None:
            # GPUs and TPUs round the factors of a float32 product to a few bits unless told not to.
            with jax.default_matmul_precision("highest"):
                return self.function(*grids, **unwrapped(parameters))
        results = core.jaxpr_as_fun(trace.jaxpr)(*jax.tree.leaves((grids, parameters)))
        return jax.tree.unflatten(jax.tree.structure(trace.shapes), results)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Recording):
            return NotImplemented
        return self.function == other.function and self._computation == other._computation

    def __hash__(self) -> int:
        return hash(self.function)

    def __reduce__(self) -> tuple[Any, ...]:
        """A jaxpr cannot be pickled, so another process runs the function itself."""
        return Recording, (self.function,)

    def __deepcopy__(self, _: object) -> Recording:
        return self


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", None) or repr(function)


def signature_of(grids: Any, parameters: Any) -> Signature:
    leaves = jax.tree.leaves((grids, parameters))
    arrays = (leaf if hasattr(leaf, "dtype") else jax.typeof(leaf) for leaf in leaves)
    return tuple((array.shape, array.dtype) for array in arrays)


def _with_own_constants(trace: Trace) -> Trace:
    """NumPy arrays that the function closed over can be changed in place later."""

    def own(constant: Any) -> Any:
        if isinstance(constant, jax.Array) or not hasattr(constant, "__array__"):
            return constant
        return np.array(constant, jax.typeof(constant).dtype)

    return trace._replace(jaxpr=trace.jaxpr.replace(consts=[own(c) for c in trace.jaxpr.consts]))


def _describe(value: Any) -> Hashable:
    """Part of a jaxpr, in a form that is equal for two parts only if they compute the same."""
    if isinstance(value, core.Jaxpr):
        return _describe_equations(value), _describe(value.consts)
    if isinstance(value, tuple | list):
        return tuple(map(_describe, value))
    if isinstance(value, jax.core.Tracer):
        return id(value)  # the recording keeps it alive
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        with jax.ensure_compile_time_eval():
            return _describe(jax.random.key_data(value))
    if isinstance(value, float) or hasattr(type(value), "__array__"):
        array = np.asarray(value)
        return array.shape, array.dtype, hashlib.sha256(array.tobytes()).digest()
    return value


# JAX keeps the jaxprs of jitted helpers, which can be long, so each of those is described once.
_described: weakref.WeakKeyDictionary[core.Jaxpr, Hashable] = weakref.WeakKeyDictionary()


def _describe_equations(jaxpr: core.Jaxpr) -> Hashable:
    if jaxpr in _described:
        return _described[jaxpr]
    numbers: dict[core.Var, int] = {}

    def atom(variable: Any) -> Hashable:
        if isinstance(variable, core.Literal):
            return _describe(variable.val), variable.aval
        return numbers.setdefault(variable, len(numbers)), variable.aval

    lines: list[Hashable] = [tuple(map(atom, [*jaxpr.constvars, *jaxpr.invars]))]
    for equation in jaxpr.eqns:
        names = ["call_jaxpr"] if equation.primitive.name in CUSTOM_DERIVATIVES else sorted(equation.params)
        options = _describe([equation.params[name] for name in names])
        lines.append((equation.primitive, options, *map(atom, [*equation.invars, *equation.outvars])))
    lines.append(tuple(map(atom, jaxpr.outvars)))
    _described[jaxpr] = tuple(lines)
    return _described[jaxpr]
