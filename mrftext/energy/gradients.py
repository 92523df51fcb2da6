"""Refusing a derivative where JAX would return a silent zero."""

import functools
from typing import Any

import jax


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def no_gradient(reason: str, tree: Any) -> Any:
    """`tree` itself. Differentiating through it raises a TypeError that gives `reason`."""
    return tree


@no_gradient.defjvp
def _refuse(reason: str, primals: Any, tangents: Any) -> Any:
    raise TypeError(reason)
