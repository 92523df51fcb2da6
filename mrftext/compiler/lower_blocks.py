"""Lowering an energy of real and discrete fields to blocks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp

from ..energy.algebra import total
from ..energy.fields import Discrete, Field, Labels, Real, Values
from ..energy.infinities import restore, saturated
from ..energy.terms import Term
from ..inference.blocks import Block, BlockProblem
from ..inference.discrete import summands
from ..inference.estimate import Budget
from .lower_discrete import cliques_of, wholes_of


def blocks_of(fields: dict[str, Field]) -> list[dict[str, Field]]:
    """The real fields together, then each discrete one alone."""
    reals: dict[str, Field] = {name: field for name, field in fields.items() if isinstance(field, Real)}
    return [reals, *({name: field} for name, field in fields.items() if name not in reals)]


def given_others(terms: Sequence[Term], block: dict[str, Field], values: Values) -> list[Term]:
    others = {name: value for name, value in values.items() if name not in block}
    return [term.given(others) for term in terms if term.fields.keys() & block.keys()]


def lower_blocks(plan_terms: Callable[..., Any], terms: Sequence[Term], fields: dict[str, Field]) -> BlockProblem:
    """Each block gets the plan that `plan_terms` finds for it with the others held."""

    terms = [saturated(term) for term in terms]

    def block(own: dict[str, Field]) -> Block:
        chosen = plan_terms(given_others(terms, own, {name: field.default() for name, field in fields.items()}), own)

        def lower(values: Values) -> Any:
            return chosen.lower(given_others(terms, own, values))

        return Block(
            list(own),
            lambda values, start, budget: chosen.minimiser("auto")(lower(values), start, budget),
            lambda values, warmup: chosen.sampler("auto").kernel(lower(values), warmup),
        )

    def undecided() -> Values:
        reals = blocks_of(fields)[0]
        shares = (0, 0.5, 1) if any(isinstance(f, Labels) for f in fields.values()) else (0, 1)
        mixed = [term for term in terms if term.fields.keys() - reals.keys()]
        averaged = given_others([term for term in terms if term not in mixed], reals, {})
        for share in shares:
            even = {
                name: jnp.full(field.shape, field.states[round(share * (len(field.states) - 1))])
                for name, field in fields.items()
                if isinstance(field, Discrete)
            }
            averaged += [replace(t, scale=t.scale / len(shares)) for t in given_others(mixed, reals, even)]
        chosen = plan_terms(averaged, reals)
        return chosen.minimiser("auto")(chosen.lower(averaged), None, Budget(1e-3, 200)).values

    return BlockProblem(
        fields=fields,
        energy=lambda values: restore(total(terms, values)),
        summands=lambda values: summands(cliques_of(terms), wholes_of(terms), values),
        blocks=[block(own) for own in blocks_of(fields)],
        undecided=undecided,
    )
