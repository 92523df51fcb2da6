"""A user's function bound to its grids and parameters: what factors and derived nodes have in common."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from .errors import DeclarationError
from .fields import Discrete, Field, float_dtype
from .recording import Recording, name_of
from .static import Static

_NUMBERS = (int, float, np.number)
_ARRAYS = (np.ndarray, jax.Array)


@dataclass(frozen=True, eq=False)
class Node:
    """One output of `mrf.derived`: a grid that is recomputed between solves.

    Attributes:
        rule: the call that computes it; inside a flattened energy, that call's number.
        output: its position among the call's results.
        previous: whether it stands for the value of the refresh before.
    """

    rule: Any
    output: int
    shape: tuple[int, ...]
    dtype: np.dtype
    previous: bool = False


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class PerClique:
    """One grid per clique shape, each read at its shape's first offset."""

    grids: tuple[Any, ...]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Call:
    """`function(*grids, **parameters)`, not yet evaluated."""

    function: Callable[..., Any] = field(metadata={"static": True})
    grids: tuple[Any, ...]
    parameters: dict[str, Any]

    @property
    def name(self) -> str:
        return name_of(self.function)

    @property
    def original(self) -> Callable[..., Any]:
        """The function as it was declared."""
        return self.function.function if isinstance(self.function, Recording) else self.function

    @property
    def random(self) -> bool:
        """Whether the function has a parameter `key=None` that is left for a sampler to fill."""
        try:
            parameter = inspect.signature(self.original, annotation_format=Format.FORWARDREF).parameters.get("key")
        except ValueError:  # some built-in functions have no signature
            return False
        return parameter is not None and parameter.default is None and "key" not in self.parameters

    def inputs(self) -> Iterator[Any]:
        """Every field, node and known array among the grids."""
        for grid in self.grids:
            yield from grid.grids if isinstance(grid, PerClique) else (grid,)

    def map_inputs(self, change: Callable[[Any], Any]) -> Call:
        """The same call with `change` applied to each of its inputs."""
        grids = (PerClique(tuple(map(change, g.grids))) if isinstance(g, PerClique) else change(g) for g in self.grids)
        return Call(self.function, tuple(grids), self.parameters)

    def apply(self, *arrays: Any, **more: Any) -> Any:
        """The function's result on `arrays`, with this call's parameters."""
        return self.function(*arrays, **self.parameters, **more)


def bind(
    function: Callable[..., Any],
    grids: Sequence[Any],
    parameters: Mapping[str, Any],
    static: Collection[str] = (),
) -> Call:
    """Check and normalise the arguments, so that equal shapes give equal pytrees."""
    owner = name_of(function)
    # Between discrete states, an infinite cost means "forbidden".
    finite = not any(isinstance(grid, Discrete) for grid in grids)
    bound = tuple(_grid(grid, f"{owner}: grid {n + 1}", finite) for n, grid in enumerate(grids))
    keywords = {}
    for key, value in parameters.items():
        label = f"{owner}: parameter {key!r}"
        keep = _static if key in static else _parameter
        whole = (lambda _: True) if key in static else None
        keywords[key] = jax.tree.map(functools.partial(keep, label=label), value, is_leaf=whole or _is_field)
    return Call(Recording(function), bound, keywords)


def as_array(value: Any, label: str, *, finite: bool = True) -> Any:
    """`value` as float, int32 or bool, copied if the caller could still change it, and free of NaN."""
    if not isinstance(value, jax.Array):
        if isinstance(value, list | tuple) and any(isinstance(v, jax.Array) for v in jax.tree.leaves(value)):
            value = jax.numpy.asarray(value)
        else:
            value = _unmasked(value, label)
    if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        return value
    kind = "f" if jax.dtypes.issubdtype(value.dtype, np.floating) else value.dtype.kind
    if kind not in "fiubc":
        raise DeclarationError(f"{label} must be an array of numbers; got {value!r:.60}.")
    # Small integers are widened, since differences of uint8 pixels wrap around.
    dtype = float_dtype() if kind == "f" else np.int32 if kind in "iu" and value.itemsize < 4 else value.dtype
    if isinstance(value, np.ndarray):
        value = np.array(value, jax.dtypes.canonicalize_dtype(dtype))
    elif value.dtype != dtype or value.weak_type:
        value = jax.lax.convert_element_type(value, dtype)
    if kind == "f" and not isinstance(value, jax.core.Tracer):
        bad = ~np.isfinite(np.asarray(value)) if finite else np.isnan(np.asarray(value))
        if bad.any():
            raise DeclarationError(
                f"{label} holds NaN{' or infinity' if finite else ''} ({bad.sum()} of {bad.size} values). Replace "
                "them. If they are missing data, pass np.ma.masked_invalid(data) to mrf.observed or to a SITE clique."
            )
    return jax.device_put(value) if isinstance(value, np.ndarray) and value.size > 4096 else value


def as_float(value: Any, label: str, *, finite: bool = True) -> Any:
    """`as_array`, with whole numbers turned into floats too."""
    array = as_array(value, label, finite=finite)
    return array if array.dtype == float_dtype() else array.astype(float_dtype())


def _unmasked(value: Any, label: str) -> np.ndarray:
    array = np.ma.asarray(value) if isinstance(value, list | tuple) else value
    if np.ma.is_masked(array):
        raise DeclarationError(
            f"{label} has masked entries, which mean missing data only in the data of mrf.observed and in a grid of "
            "a SITE clique. Give them a value with its .filled(value)."
        )
    plain = np.asarray(array)
    return plain.astype(plain.dtype.newbyteorder("="), copy=False)  # JAX takes no other byte order


def _is_field(value: Any) -> bool:
    return isinstance(value, Field | PerClique)


def _grid(value: Any, label: str, finite: bool) -> Any:
    if isinstance(value, Field | Node):
        return value
    if isinstance(value, PerClique):
        return PerClique(tuple(_grid(grid, label, finite) for grid in value.grids))
    convert = as_float if isinstance(value, _NUMBERS) else as_array
    return convert(value, label, finite=finite)


def _parameter(value: Any, label: str) -> Any:
    if isinstance(value, Field | Node | PerClique):
        raise DeclarationError(f"{label} is a field or a grid, but keywords are fixed: pass it by position.")
    if isinstance(value, _NUMBERS) and not isinstance(value, bool):
        return as_float(value, label, finite=False)
    return as_array(value, label, finite=False) if isinstance(value, _ARRAYS) else _static(value, label)


def _static(value: Any, label: str) -> Static:
    try:
        hash(value)
    except TypeError:
        raise DeclarationError(
            f"{label} is static, so it must be hashable: pass a number, string or tuple, not {type(value).__name__}."
        ) from None
    return Static.of(value)
