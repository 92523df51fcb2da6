"""Turning a clique's `x[0]`, `x[1]`, ... into plain arguments."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core


def call_stacked(
    function: Callable[..., jax.Array], pieces: Sequence[Sequence[jax.Array]], layouts: Sequence[tuple[int, ...]]
) -> jax.Array:
    """`function` of one array for each list of `pieces`, stacked in its layout.

    Where the function only picks single pieces out again, they are handed to it directly. Otherwise the
    stacks, and their derivatives, would be written out for every clique of the image, which costs several
    times the arithmetic.
    """
    stacks = [jnp.stack(each).reshape(*layout, *each[0].shape) for each, layout in zip(pieces, layouts, strict=True)]
    closed = jax.make_jaxpr(function)(*stacks)
    jaxpr = closed.jaxpr
    arguments = dict(zip(jaxpr.invars[-len(stacks) :], zip(pieces, layouts, strict=True), strict=True))
    picked, kept = {}, []
    for equation in jaxpr.eqns:
        source = equation.invars[0] if equation.primitive.name == "slice" else None
        piece = _piece(equation, *arguments[source]) if isinstance(source, core.Var) and source in arguments else None
        if piece is None:
            kept.append(equation)
        else:
            picked[equation.outvars[0]] = piece
    direct = jaxpr.replace(invars=[*jaxpr.invars, *picked], eqns=kept, debug_info=jaxpr.debug_info.with_unknown_names())
    return core.jaxpr_as_fun(core.ClosedJaxpr(direct, closed.consts))(*stacks, *picked.values())[0]


def _piece(equation: Any, pieces: Sequence[jax.Array], layout: tuple[int, ...]) -> jax.Array | None:
    """The result of a slice that takes exactly one piece."""
    shape = equation.outvars[0].aval.shape
    if not layout or shape != (1,) * len(layout) + pieces[0].shape:
        return None
    return pieces[int(np.ravel_multi_index(equation.params["start_indices"][: len(layout)], layout))].reshape(shape)
