"""Energies: sums of scaled terms, as immutable pytrees."""

import dataclasses
import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import jax

from .calls import Call, Node, as_float
from .errors import DeclarationError
from .fields import Field, Real, Values
from .infinities import HUGE
from .terms import Term

Nodes = list[tuple[jax.Array, ...]]
"""The outputs of an energy's rules, in the order of `Energy.rules`."""


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Link:
    """A node in a flattened energy, with its rule's number in place of the rule."""

    node: tuple[Any, ...]


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, eq=False)
class Energy:
    """A sum of factors. Energies add and scale: `a + b`, `0.5 * a`, `sum(...)`.

    The leaves are the known arrays and the parameters; functions are static, by identity.
    """

    terms: tuple[Term, ...]

    __array_ufunc__ = None  # so that `np.float32(2) * energy` comes to `__rmul__`

    def __add__(self, other: Energy | int) -> Energy:
        if isinstance(other, int | float) and other == 0:
            return self
        if not isinstance(other, Energy):
            raise DeclarationError(
                f"Only energies add to energies; got {other!r:.60}. Call a clique on its fields to get one."
            )
        return Energy(self.terms + other.terms).checked()

    __radd__ = __add__

    def __mul__(self, factor: Any) -> Energy:
        label = f"The scale of {self!r}"
        discrete = not any(isinstance(field, Real) for field in self.fields.values())
        scale = None if isinstance(factor, Energy) else as_float(factor, label, finite=not discrete)
        if scale is None or scale.shape:
            raise DeclarationError(f"{label} must be one number. Give a weight per pixel to the clique, as a grid.")
        if discrete:
            scale = scale.clip(-HUGE, HUGE)
        return Energy(tuple(Term(term.call, term.support, term.scale * scale) for term in self.terms))

    __rmul__ = __mul__

    def __neg__(self) -> Energy:
        return self * -1

    def __sub__(self, other: Energy) -> Energy:
        return self + -other

    def __truediv__(self, divisor: Any) -> Energy:
        return self * (1 / divisor)

    def __repr__(self) -> str:
        return f"Energy({' + '.join(term.call.name for term in self.terms)})"

    @functools.cached_property
    def rules(self) -> list[Call]:
        """The calls behind the derived nodes, each once and after those that it reads."""
        found: dict[Call, None] = {}

        def visit(call: Call) -> None:
            for grid in call.inputs():
                if isinstance(grid, Node) and grid.rule not in found:
                    visit(grid.rule)
                    found[grid.rule] = None

        for term in self.terms:
            visit(term.call)
        return list(found)

    @functools.cached_property
    def fields(self) -> dict[str, Field]:
        """The unknowns, by name."""
        found: dict[str, tuple[Field, Call]] = {}
        for call in [*(term.call for term in self.terms), *self.rules]:
            for field in (grid for grid in call.inputs() if isinstance(grid, Field)):
                first, owner = found.setdefault(field.name, (field, call))
                if first != field:
                    raise DeclarationError(
                        f"Two different fields are named {field.name!r}: {first} in {owner.name}, and {field} in "
                        f"{call.name}. Pass the same field to both, or rename one."
                    )
        return {name: found[name][0] for name in sorted(found)}

    def checked(self) -> Energy:
        """This energy, once its fields are known not to clash."""
        _ = self.fields
        return self

    @property
    def random(self) -> bool:
        """Whether a derived node can draw at random."""
        return any(rule.random for rule in self.rules)

    def refresh(self, values: Values, earlier: Nodes | None = None, first: Any = False, key: Any = None) -> Nodes:
        """The derived nodes at the estimate `values`.

        `earlier` holds those of the refresh before. Without it, or where the flag `first` is set, the
        previous value of a node is its current one. With a `key`, the nodes that can draw at random do.
        """
        nodes: Nodes = []
        for rule in self.rules:
            grids = self._resolve(rule, nodes, earlier, first).grids
            chance = {"key": jax.random.fold_in(key, len(nodes))} if key is not None and rule.random else {}
            result = rule.apply(*(values[g.name] if isinstance(g, Field) else g for g in grids), **chance)
            nodes.append(tuple(map(jax.numpy.asarray, result if isinstance(result, tuple | list) else [result])))
        return nodes

    def hold(self, nodes: Nodes, earlier: Nodes | None = None, first: Any = False) -> list[Term]:
        """The terms with every derived node replaced by its value; the arguments are those of `refresh`."""
        return [Term(self._resolve(t.call, nodes, earlier, first), t.support, t.scale) for t in self.terms]

    def _resolve(self, call: Call, nodes: Nodes, earlier: Nodes | None, first: Any) -> Call:
        def value(grid: Any) -> Any:
            if not isinstance(grid, Node):
                return grid
            index = self.rules.index(grid.rule)
            current = nodes[index][grid.output]
            if grid.previous and earlier is not None:
                return jax.numpy.where(first, current, earlier[index][grid.output])
            return current

        return call.map_inputs(value)

    # A node that feeds several terms must stay one node, computed once, after a trip through `jit`. So the
    # rules are flattened once each, and the nodes refer to them by number.

    def tree_flatten(self) -> tuple[tuple[Any, Any], None]:
        if not self.rules:
            return (self.terms, ()), None

        def unlink(g: Any) -> Any:
            if not isinstance(g, Node):
                return g
            return _Link((self.rules.index(g.rule), g.output, g.shape, g.dtype, g.previous))

        terms = tuple(dataclasses.replace(term, call=term.call.map_inputs(unlink)) for term in self.terms)
        return (terms, tuple(rule.map_inputs(unlink) for rule in self.rules)), None

    @classmethod
    def tree_unflatten(cls, _: None, children: Iterable[Any]) -> Energy:
        terms, unlinked = children
        if not isinstance(unlinked, tuple) or not unlinked:
            return cls(terms)
        rules: list[Call] = []

        def link(grid: Any) -> Any:
            return Node(rules[grid.node[0]], *grid.node[1:]) if isinstance(grid, _Link) else grid

        rules.extend(rule.map_inputs(link) for rule in unlinked)
        return cls(tuple(dataclasses.replace(term, call=term.call.map_inputs(link)) for term in terms))


def total(terms: Iterable[Term], values: Values, *, cheap: bool = False) -> jax.Array:
    """The energy of `terms`, whose derived nodes are held, at `values`."""
    return jax.numpy.asarray(sum(term.energy(values, cheap=cheap) for term in terms))
