"""Keeping the passes of a stencil computation apart."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata


def apart[Result](stage: Callable[..., Result], *arrays: Any) -> Result:
    """`stage(*arrays)`, with its inputs and its result held in memory.

    On a CPU, XLA fuses whatever feeds a stencil into it, and so computes that again for every tap. It ignores
    `optimization_barrier` there, but not a call that may not be inlined.
    """
    return set_xla_metadata(jax.jit(stage)(*arrays), **_marks())


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def transposed_apart[Result](linear: Callable[[Any], Result], arrays: Any) -> Result:
    """`linear(arrays)`, whose derivative alone is kept apart.

    Slices transpose into pads, and whatever is fused into a pad runs one number at a time.
    """
    return linear(arrays)


@transposed_apart.defjvp
def _derivative[Result](linear: Callable[[Any], Result], primals: Any, tangents: Any) -> tuple[Result, Result]:
    result = transposed_apart(linear, *primals)
    with set_xla_metadata(**_marks()):  # as a context, it outlasts transposing
        return result, jax.jit(linear)(*tangents)


def _marks() -> dict[str, str]:
    return {"inlineable": "false"} if jax.default_backend() == "cpu" else {}
