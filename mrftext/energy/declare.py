"""The decorators that turn a JAX function into a factor."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from .algebra import Energy
from .calls import Call, PerClique, bind
from .errors import DeclarationError
from .fields import float_dtype
from .missing import fill_missing, only_where
from .recording import name_of
from .stencils import SITE, Stencil
from .terms import Term, Whole, reads
from .tracing import record, whole_grids

Function = Callable[..., Any]


class Factor:
    """A declared energy function. Calling it on grids and parameters gives an `Energy`."""

    def __init__(self, function: Function, support: Stencil | Whole, static: Sequence[str]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.support = support
        self.static = (static,) if isinstance(static, str) else tuple(static)
        accepted = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
            for name in set(self.static) - set(accepted):
                raise DeclarationError(f"{name_of(function)} has no parameter {name!r}: correct `static=`.")

    def on(self, stencil: Stencil) -> Factor:
        """The same clique function on another stencil."""
        if not isinstance(self.support, Stencil):
            raise DeclarationError(f"{name_of(self.function)} works on whole grids; only cliques have stencils.")
        return clique(stencil, static=self.static)(self.function)

    def __call__(self, /, *grids: Any, **parameters: Any) -> Energy:
        masks: list[np.ndarray] = []
        if self.support == SITE:
            grids, masks = fill_missing(grids, name_of(self.function))
        call = bind(self.function, grids, parameters, self.static)
        if isinstance(self.support, Stencil):
            call = _record_clique(call, self.support)
        else:
            call = _record_whole(call, self.support)
        if masks:
            call = only_where(~np.any(masks, axis=0), call)
        return Energy((Term(call, self.support, np.ones((), float_dtype())),)).checked()

    def __repr__(self) -> str:
        return f"<factor {name_of(self.function)}>"


def clique(stencil: Stencil, *, static: Sequence[str] = ()) -> Callable[[Function], Factor]:
    """Declare the energy of one clique. The factor is its sum over every position of `stencil`.

    Positional arguments are grids (fields, known arrays, derived nodes or single numbers) and arrive read
    at the stencil's offsets. Keyword arguments are parameters and arrive whole, numbers as traced floats.

    Args:
        stencil: the clique shapes.
        static: names of parameters that stay Python values. Strings, booleans and `None` always do.

    Example:
        >>> import mrftext as mrf
        >>> @mrf.clique(mrf.NEIGHBOURS_4)
        ... def smooth(x, *, weight):
        ...     return weight * (x[0] - x[1]) ** 2
        >>> smooth(mrf.Real("x", (8, 8)), weight=2)
        Energy(smooth)
    """
    if not isinstance(stencil, Stencil):
        raise DeclarationError(f"A clique needs a stencil, as in @mrf.clique(mrf.NEIGHBOURS_4); got {stencil!r}.")
    return lambda function: Factor(function, stencil, static)


def factor(function: Function | None = None, *, static: Sequence[str] = ()) -> Any:
    """Declare an energy of whole grids, for what is not local. The function returns one number."""
    declare = functools.partial(Factor, support=Whole.ENERGY, static=static)
    return declare(function) if function else declare


def least_squares(function: Function | None = None, *, static: Sequence[str] = ()) -> Any:
    """Declare the energy `sum(r**2) / 2` by a function of whole grids that returns the residual array `r`.

    It says more than `factor` can: a linear residual is known to be bounded below, with no test.
    """
    declare = functools.partial(Factor, support=Whole.RESIDUAL, static=static)
    return declare(function) if function else declare


def per_clique(*grids: Any) -> PerClique:
    """One value per clique: one grid for each shape of the stencil, read at that shape's first offset."""
    return PerClique(grids)


def _record_clique(call: Call, stencil: Stencil) -> Call:
    shapes = [grid.shape for grid in call.inputs() if grid.shape]
    if not shapes or any(len(shape) < 2 or shape[:2] != shapes[0][:2] for shape in shapes):
        raise DeclarationError(
            f"{call.name}: the grids have shapes {shapes}. They must share their rows and columns (those of "
            "per_clique too); channels go last. Crop or pad them, and pass what is not a grid by keyword."
        )
    for grid in call.grids:
        if isinstance(grid, PerClique) and len(grid.grids) != len(stencil.shapes):
            raise DeclarationError(
                f"{call.name}: per_clique got {len(grid.grids)} grids, but the stencil has {len(stencil.shapes)} "
                "clique shapes. Give one grid for each."
            )
    uses = [
        tuple(jax.ShapeDtypeStruct(read.shape, read.grid.dtype) for read in reads(call, stencil, index, offsets))
        for index, offsets in enumerate(stencil.shapes)
    ]
    call, results = record(call, uses)
    for result in results:
        if getattr(result, "shape", None) != ():
            raise DeclarationError(
                f"{call.name} must return one number, the energy of one clique, but returned {_describe(result)}. "
                "Sum it with jnp.sum, or index its arguments. A value per pixel is a grid: pass it by position."
            )
        if result.dtype.kind == "c":
            raise DeclarationError(f"{call.name} returned a complex energy: take its absolute value or real part.")
    return call


def _record_whole(call: Call, support: Whole) -> Call:
    call, (result,) = record(call, [whole_grids(call)])
    if not isinstance(result, jax.ShapeDtypeStruct) or (support is Whole.ENERGY and result.shape):
        wanted = "one number: sum it with jnp.sum" if support is Whole.ENERGY else "one array of residuals"
        raise DeclarationError(f"{call.name} returned {_describe(result)}, but must return {wanted}.")
    if result.dtype.kind == "c":
        raise DeclarationError(f"{call.name} returned complex values: return their real and imaginary parts.")
    return call


def _describe(result: Any) -> str:
    return f"an array of shape {result.shape}" if hasattr(result, "shape") else f"{type(result).__name__}"
