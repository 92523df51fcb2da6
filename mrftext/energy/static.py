"""Python values that pass through `jit` untraced, inside a pytree."""

from dataclasses import dataclass
from typing import Any

import jax


@jax.tree_util.register_static
@dataclass(frozen=True)
class Static:
    value: Any
    kind: type  # 1, 1.0 and True are equal, but they need not trace alike

    @classmethod
    def of(cls, value: Any) -> Static:
        return cls(value, type(value))


def unwrapped(tree: Any) -> Any:
    """`tree` with each `Static` replaced by its value."""
    return jax.tree.map(
        lambda leaf: leaf.value if isinstance(leaf, Static) else leaf,
        tree,
        is_leaf=lambda leaf: isinstance(leaf, Static),
    )
