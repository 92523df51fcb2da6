"""Saving a run of training, and resuming it only if it is the same run."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from .weights import load_weights, save_weights

_DIGEST_BYTES = 7  # A digest is saved as an int64.
_PROBE_TOLERANCE = 1e-3  # Another machine may round the first step otherwise.


class State(NamedTuple):
    """What a step changes."""

    parameters: Any
    optimizer: Any


class Run(NamedTuple):
    """A run so far: its `state`, each step's loss, and the digest of the examples that it has `seen`."""

    state: State
    losses: list[float]
    seen: int = 0


@dataclass(frozen=True)
class Checkpoint:
    """Where a run is saved, and a number that tells it from runs with other data or settings.

    If the examples are `generated`, that number cannot cover them. Each is then added to a digest as it is used, and
    all are made again to resume.
    """

    path: str | os.PathLike[str]
    run: int
    generated: bool = False

    @classmethod
    def of(cls, path: str | os.PathLike[str], *identity: Any, generated: bool = False) -> Checkpoint:
        """`identity` is any pytree of arrays, numbers and strings."""
        return cls(path, _digest(identity), generated)

    def seeing(self, seen: int, example: Any) -> int:
        """The digest of the examples `seen` so far, and then this one."""
        if not self.generated:
            return seen
        leaves = jax.tree.leaves_with_path(example)
        layout = [(jax.tree_util.keystr(path), np.shape(leaf)) for path, leaf in leaves]
        return _digest((seen, repr(layout), example))

    def save(self, run: Run, probe: np.ndarray) -> None:
        """`probe` is what the first step gave, by which a change of code is noticed."""
        leaves = {str(n): leaf for n, leaf in enumerate(jax.tree.leaves(run.state))}
        about = {"run": self.run, "seen": run.seen, "probe": probe}
        save_weights(self.path, {**about, "losses": np.array(run.losses), "state": leaves})

    def resume(self, fresh: Run, probe: np.ndarray, example: Callable[[int], Any], *, steps: int, batch: int) -> Run:
        """The saved run, or `fresh` if there is none."""
        if not Path(self.path).exists():
            self.save(fresh, probe)  # a path that cannot be written fails now, and not after the work
            return fresh
        saved = load_weights(self.path)
        leaves, structure = jax.tree.flatten(fresh.state)
        same = (
            saved.get("run") == self.run
            and len(saved["state"]) == len(leaves)
            and len(saved["losses"]) <= steps
            and np.allclose(saved["probe"], probe, rtol=_PROBE_TOLERANCE, atol=0, equal_nan=True)
        )
        seen = fresh.seen
        if same and self.generated:
            for n in range(batch * len(saved["losses"])):
                seen = self.seeing(seen, example(n))
        if not same or saved.get("seen", 0) != seen:
            raise ValueError(
                f"The checkpoint {self.path} is from a run with other data, code or settings, or is past step "
                f"{steps}. Delete it, or name another."
            )
        state = jax.tree.unflatten(structure, [saved["state"][str(n)] for n in range(len(leaves))])
        return Run(state, saved["losses"].tolist(), seen)


def _digest(tree: Any) -> int:
    digest = hashlib.blake2b(digest_size=_DIGEST_BYTES)
    for leaf in jax.tree.leaves(tree):
        is_key = isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        digest.update(np.asarray(jax.random.key_data(leaf) if is_key else leaf).tobytes())
    return int.from_bytes(digest.digest())
