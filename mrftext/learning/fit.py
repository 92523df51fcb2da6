"""`fit`: learning the parameters of a declared energy."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ..energy.algebra import Energy
from ..energy.calls import as_float
from .checkpoints import Checkpoint
from .objectives import OBJECTIVES, Objective, evidence, measure
from .pairs import Example, Labelled, unlabelled
from .training import train


@dataclass(frozen=True)
class Fit:
    """The learned `parameters`, in the form in which they were given, and the mean loss of each step."""

    parameters: dict[str, Any]
    losses: np.ndarray


def fit(
    energy: Callable[..., Energy],
    parameters: Mapping[str, Any],
    pairs: Sequence[Any] | Callable[[int], Any],
    *,
    objective: str | Objective = "auto",
    steps: int = 200,
    batch: int = 1,
    optimizer: optax.GradientTransformation | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Fit:
    """Learn the keywords of `energy(input, **parameters)` from `(input, truth)` pairs.

    Args:
        energy: declares the energy of one input. It is traced, so it must work under `jit`.
        parameters: the starting values, by keyword: numbers, arrays or pytrees of them. A positive Python number is
            learned by its logarithm, so that it stays positive and its size does not matter.
        pairs: a sequence, visited in shuffled order, or a function that makes pair `n`. An input is one argument, a
            tuple of arguments or a dict of keywords; a truth is an array, or a dict of them by field. For the
            evidence, just the inputs, whose first argument is the data. Each new shape compiles once. Inputs keep
            their values. A uint8 or uint16 truth of a real field is put on the scale of the estimate, and masked
            entries of a truth are left out of the loss.
        objective: `"implicit"` (the MAP's error; the default for real fields), `"mean-field"` (the default for
            pairwise spins), `"pseudo-likelihood"` (for other discrete fields), `"contrastive"` (for mixed ones),
            `"evidence"` (no truth), or a function `(energy, truth, key)` that returns a loss.
        steps, batch: how many updates, and how many pairs in each.
        optimizer: from Optax. By default Adam, at 0.1 for single numbers and 0.003 for arrays. Its updates are
            warmed up, and brought down to nothing by the last step.
        checkpoint: a file that the run is saved to, and resumed from if it exists. If `pairs` is a function, the
            pairs that were used are made again, to check that they are the same.
        seed: for the order of the pairs, and the objective's key.
        progress: whether to show the steps and the loss as they go.

    Example:
        >>> import mrftext as mrf, numpy as np
        >>> def energy(page, *, level):
        ...     return mrf.example_fidelity(mrf.Real("x", page.shape), level * page, beta=1)
        >>> pairs = [(np.ones((4, 4)), np.full((4, 4), 30.0))]
        >>> round(mrf.fit(energy, {"level": 1.0}, pairs, progress=False).parameters["level"])
        30
    """
    if not callable(objective) and objective not in (known := [*OBJECTIVES, "evidence"]):
        raise ValueError(f"objective must be a function or one of {known}; got {objective!r}.")
    if not isinstance(parameters, Mapping) or not jax.tree.leaves(dict(parameters)):
        raise ValueError("parameters must be a dict of the keywords to learn and their starting values.")
    leaves, structure = jax.tree.flatten(dict(parameters))
    plain = [isinstance(leaf, int | float) for leaf in leaves]
    logged = [number and leaf > 0 for leaf, number in zip(leaves, plain, strict=True)]
    start = [as_float(np.log(v) if log else v, "fit: a parameter") for v, log in zip(leaves, logged, strict=True)]

    def natural(free: list[Any]) -> list[Any]:
        return [jnp.exp(value) if log else value for value, log in zip(free, logged, strict=True)]

    def loss(free: list[Any], item: Example, key: jax.Array) -> jax.Array:
        declare = functools.partial(energy, **item.keywords, **jax.tree.unflatten(structure, natural(free)))
        if objective == "evidence":
            data, *rest = item.arguments
            return evidence(lambda data: declare(data, *rest), as_float(data, "fit: the data"))
        declared = declare(*item.arguments)
        for name, value in item.truth.items():  # only here is each pair's own shape known
            if value.shape != (shape := declared.fields[name].shape):
                raise ValueError(f"The truth of {name!r} has shape {value.shape}; the field's is {shape}.")
        return measure(objective, declared, item.truth, item.known, key)

    as_example = unlabelled if objective == "evidence" else Labelled(functools.partial(energy, **parameters))
    if callable(pairs):
        example, identity = (lambda n: as_example(pairs(n))), [as_example(pairs(0))]
    else:
        identity = [as_example(pair) for pair in pairs]
        example = _shuffled(identity, seed)
    if optimizer is None:
        rates = {"number": optax.adam(0.1, b2=0.95), "array": optax.adam(0.003)}
        optimizer = optax.partition(rates, ["array" if value.ndim else "number" for value in start])  # type: ignore[arg-type]
    saved = None
    if checkpoint is not None:
        saved = Checkpoint.of(checkpoint, start, identity, batch, seed, generated=callable(pairs))
    found, losses = train(
        loss,
        start,
        example,
        steps=steps,
        batch=batch,
        optimizer=optimizer,
        seed=seed,
        checkpoint=saved,
        progress=progress,
    )
    values = (float(value) if number else value for value, number in zip(natural(found), plain, strict=True))
    return Fit(jax.tree.unflatten(structure, values), losses)


def _shuffled(items: list[Any], seed: int) -> Callable[[int], Any]:
    if not items:
        raise ValueError("There are no pairs to learn from.")

    @functools.lru_cache(maxsize=1)
    def order(epoch: int) -> np.ndarray:
        return np.random.default_rng([seed, epoch]).permutation(len(items))

    return lambda n: items[order(n // len(items))[n % len(items)]]
