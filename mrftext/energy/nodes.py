"""Derived nodes: grids that are recomputed from the estimate between solves."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax

from .calls import Node, bind
from .errors import DeclarationError
from .tracing import record, whole_grids


def derived(function: Callable[..., Any], /, *grids: Any, static: Sequence[str] = (), **parameters: Any) -> Any:
    """A grid worth `function(*grids, **parameters)` at the current estimate, held fixed within a solve.

    Args:
        function: a JAX function of whole grids. If it returns a tuple, so does `derived`. If it has a
            parameter `key=None`, `.sample()` passes a random key, with which it can express its own doubt.
        grids: fields, known arrays or other nodes.
        static: names of parameters that stay Python values, such as a window's size.
        parameters: handed over whole. Pass examples and weights here and not in a closure, so that they
            can be batched and learned.
    """
    rule = bind(function, grids, parameters, (static,) if isinstance(static, str) else static)
    rule, (result,) = record(rule, [whole_grids(rule)], random=rule.random)
    several = isinstance(result, tuple | list)
    outputs = result if several else [result]
    if not all(isinstance(output, jax.ShapeDtypeStruct) for output in outputs):
        raise DeclarationError(f"{rule.name} must return an array or a tuple of arrays; got {result}.")
    nodes = tuple(Node(rule, n, output.shape, output.dtype) for n, output in enumerate(outputs))
    return nodes if several else nodes[0]


def previous(node: Node) -> Node:
    """The value that `node` had in the refresh before. In the first refresh it is the current one."""
    if not isinstance(node, Node) or node.previous:
        raise DeclarationError(
            "previous() takes a node made by mrf.derived. To go further back, or for a field, wrap it first: "
            "mrf.previous(mrf.derived(jnp.asarray, it))."
        )
    return dataclasses.replace(node, previous=True)
