"""Users' pairs, in the form in which `fit` passes them to the energy and to the objective."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..compiler.posterior import compile
from ..energy.algebra import Energy
from ..energy.fields import Field, Labels, Spin
from ..imaging.arrays import scaled_numbers
from ..imaging.masks import Mask, is_mask
from ..imaging.missing import complete, holds_mask, split_missing
from ..imaging.whites import as_bright_as, holds_levels, in_grey_levels


class Example(NamedTuple):
    """The energy's input, the `truth` by field, and where it is `known` for each field that has masked entries."""

    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    truth: dict[str, Any]  # NumPy arrays, and traced ones by the time that they reach the objective
    known: dict[str, Mask]


def unlabelled(given: Any) -> Example:
    """An input with no truth: one argument, or a tuple of them."""
    arguments = given if isinstance(given, tuple) else (given,)
    return Example(tuple(map(_argument, arguments)), {}, {}, {})


class Labelled:
    """Makes an `Example` of each `(input, truth)`, given the energy at its starting parameters.

    An input reaches the energy with its values as they are, as in the call that will use the learned parameters.
    The truth is brought to the scale of the fields, which the first pair that it is asked for shows.
    """

    def __init__(self, energy: Callable[..., Energy]) -> None:
        self._energy = energy
        self._first: Example | None = None

    def __call__(self, pair: Any) -> Example:
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise ValueError(
                "Each pair must be (input, truth). Only a Gaussian energy can learn from inputs alone, with "
                "objective='evidence'."
            )
        given, truths = pair
        if isinstance(given, Mapping):
            example = Example((), {name: _argument(value) for name, value in given.items()}, {}, {})
        else:
            example = unlabelled(given)
        self._first = self._first or example
        for name, truth in _by_field(truths, self._fields).items():
            values, known = split_missing(truth)
            example.truth[name] = self._held_by(self._fields[name], values)
            if known is not None:
                example.known[name] = known
        return example

    def _declare(self) -> Energy:
        assert self._first is not None
        energy = self._energy(*self._first.arguments, **self._first.keywords)
        if not isinstance(energy, Energy):
            raise ValueError(f"fit needs a function that returns an energy; it returned a {type(energy).__name__}.")
        return energy

    @functools.cached_property
    def _fields(self) -> dict[str, Field]:
        found: dict[str, Field] = {}
        jax.eval_shape(lambda: found.update(self._declare().fields))
        return found

    @functools.cached_property
    def _estimate(self) -> dict[str, NDArray]:
        """The first pair's MAP. Only its scale matters, so it is found under `jit`, where a poor solve is no error."""
        return jax.device_get(jax.jit(lambda: compile(self._declare()).map().values)())

    def _held_by(self, field: Field, truth: NDArray) -> NDArray:
        if not np.isfinite(truth).all():
            raise ValueError(
                f"The truth of {field.name!r} holds NaN or infinity. Replace them, or mark them as unknown with "
                "np.ma.masked_invalid."
            )
        if isinstance(field, Spin):
            return _spins(field, truth)
        if isinstance(field, Labels):
            return _labels(field, truth)
        if holds_levels(truth):
            truth = self._on_scale_of(field, truth)
        return np.asarray(truth, field.dtype)

    def _on_scale_of(self, field: Field, truth: NDArray) -> NDArray:
        """A uint8 or uint16 truth keeps its grey levels if the estimate is in grey levels. Else its white is 1."""
        estimate = self._estimate[field.name]
        if in_grey_levels(estimate):
            return truth
        scaled = scaled_numbers(truth)
        # A few bright pixels may have raised its white, and the estimate shows that. A dim one may be a poor start.
        return np.maximum(scaled.pixels, as_bright_as(scaled, estimate).pixels)


def _argument(value: Any) -> Any:
    """A list of frames is one array, and every array is one that JAX takes."""
    if isinstance(value, list) and len({getattr(each, "shape", None) for each in value} - {None}) == 1:
        return _plain(value)
    return jax.tree.map(lambda leaf: _plain(leaf) if isinstance(leaf, np.ndarray) else leaf, value)


def _plain(array: ArrayLike) -> NDArray:
    if holds_mask(array) and split_missing(array).known is not None:
        raise ValueError(
            "An input has masked entries, but fit traces its inputs, which would lose the mask. Pass "
            "`(data.filled(0), data.mask)`, and give `mrf.observed` the noise `jnp.where(mask, jnp.inf, noise)`."
        )
    return complete(array)


def _by_field(truth: Any, fields: Mapping[str, Field]) -> Mapping[str, Any]:
    if not isinstance(truth, Mapping) and len(fields) == 1:
        return dict.fromkeys(fields, truth)
    if not isinstance(truth, Mapping) or not truth or not truth.keys() <= fields.keys():
        raise ValueError(f"A truth must be a dict whose keys are among the fields {list(fields)}.")
    return truth


def _spins(field: Spin, truth: NDArray) -> NDArray:
    """A spin is +1 where it is true or positive."""
    if 0 < truth.min() < truth.max():
        raise ValueError(
            f"The truth of {field.name!r} is grey and positive everywhere, so every spin would be +1. Threshold it, "
            "as in `mrf.as_grey(page) < 0.5` for dark ink."
        )
    return np.where(truth > 0, 1, -1).astype(field.dtype)


def _labels(field: Labels, truth: NDArray) -> NDArray:
    """Two labels may come as any mask."""
    if field.count == 2 and is_mask(truth):
        truth = truth > 0
    if not np.isin(truth, field.states).all():
        raise ValueError(f"The truth of {field.name!r} must hold whole numbers from 0 to {field.count - 1}.")
    return truth.astype(field.dtype)
