"""Tracing a function when it is declared, with errors that name the mistake."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from .calls import Call, PerClique
from .errors import DeclarationError
from .fields import float_dtype
from .gradients import no_gradient
from .recording import Recording, Trace, signature_of
from .static import Static

Arguments = tuple[jax.ShapeDtypeStruct, ...]
"""The shapes of the grids as a function gets them."""

_BUILT_IN = "mrftext.factors."
_PLAIN_DATA = (str, int, float, type(None))


def record(call: Call, uses: Sequence[Arguments], *, random: bool = False) -> tuple[Call, list[Any]]:
    """The call with its function fixed as it computes now, and the shapes that it returns for each of `uses`.

    If `random`, it is also recorded with a `key`.
    """
    if _reads_only_its_arguments(call):
        leaves, structure = jax.tree.flatten(Call(call.function, (), call.parameters))
        shapes = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
        return call, [_remembered_shapes(structure, shapes, arguments, float_dtype()) for arguments in uses]

    variants = [call.parameters]
    if random:
        variants.append(call.parameters | {"key": jax.eval_shape(jax.random.key, 0)})
    traces = {
        signature_of(arguments, parameters): _trace(Call(call.function, (), parameters), arguments)
        for parameters in variants
        for arguments in dict.fromkeys(uses)
    }
    recorded = Call(Recording(call.original, traces), call.grids, call.parameters)
    return recorded, [traces[signature_of(arguments, call.parameters)].shapes for arguments in uses]


def whole_grids(call: Call) -> Arguments:
    """The arguments of a function of whole grids."""
    if any(isinstance(grid, PerClique) for grid in call.grids):
        raise DeclarationError(f"{call.name} works on whole grids: pass them one by one, without per_clique.")
    return tuple(jax.ShapeDtypeStruct(grid.shape, grid.dtype) for grid in call.grids)


def _reads_only_its_arguments(call: Call) -> bool:
    """True of a built-in factor, unless it was handed a user's function or object. It need not be traced again."""
    if not str(getattr(call.original, "__module__", None)).startswith(_BUILT_IN):
        return False
    leaves = jax.tree.leaves(call.parameters, is_leaf=lambda leaf: isinstance(leaf, Static))
    return all(isinstance(leaf.value, _PLAIN_DATA) for leaf in leaves if isinstance(leaf, Static))


@functools.lru_cache(maxsize=1024)
def _remembered_shapes(structure: Any, leaves: Arguments, arguments: Arguments, _precision: np.dtype) -> Any:
    return _trace(jax.tree.unflatten(structure, leaves), arguments).shapes


def _trace(call: Call, arguments: Arguments) -> Trace:
    def run(grids: Arguments, parameters: dict[str, Any]) -> Any:
        return call.function(*grids, **parameters)

    try:
        jaxpr, shapes = jax.make_jaxpr(run, return_shape=True)(arguments, call.parameters)
    except jax.errors.TracerBoolConversionError as error:
        raise DeclarationError(
            f"{call.name} uses a Python `if`, `and`, `or`, `min` or `max` on a traced value. Use jnp.where, &, |, "
            "jnp.minimum or jnp.maximum; or, if the value is a parameter, list its name in `static=`."
        ) from error
    except jax.errors.JAXTypeError as error:
        raise DeclarationError(
            f"{call.name} turns a traced value into a Python or NumPy one. Use jax.numpy in place of numpy, math, "
            "int and float; or, if the value is a parameter, list its name in `static=`."
        ) from error
    except ValueError as error:
        raise DeclarationError(f"{call.name} failed on shapes {[a.shape for a in arguments]}: {error}") from error
    except (TypeError, IndexError) as error:
        raise DeclarationError(
            f"{call.name} failed on arguments of shape {[a.shape for a in arguments]} and parameters "
            f"{sorted(call.parameters)}: {error}\nGrids are passed by position and parameters by keyword. Numbers "
            "arrive as traced floats: list in `static=` those that set a shape or a count."
        ) from error
    _check_indices(call.name, jaxpr)
    if hidden := [value for value in jaxpr.consts if isinstance(value, jax.core.Tracer)]:
        no_gradient(f"{call.name} closes over a value that is being differentiated: pass it by keyword.", hidden)
    return Trace(jaxpr, shapes)


def _check_indices(name: str, jaxpr: Any) -> None:
    """JAX reads `x[2]` of a pair as `x[1]`, without a word."""
    written = {}  # an index that is out of range is wrapped as if it might be negative, then clamped
    for equation in jaxpr.eqns:
        if equation.primitive.name == "jit":
            _check_indices(name, equation.params["jaxpr"])
        if equation.primitive.name == "select_n":
            written[equation.outvars[0]] = equation.invars[1]
        if equation.primitive.name == "dynamic_slice":
            array, *starts = equation.invars
            for size, start in zip(array.aval.shape, starts, strict=False):
                index = start if isinstance(start, core.Literal) else written.get(start)
                if isinstance(index, core.Literal) and not -size <= index.val < size:
                    raise DeclarationError(
                        f"{name} reads index {int(index.val)} of an array of shape {array.aval.shape}. A clique "
                        "gets one value per offset of its stencil, counted from 0."
                    )
