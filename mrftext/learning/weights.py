"""Weights on disk: NumPy's `.npz`, with a format version and no pickle."""

import functools
import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..disk import atomic
from ..imaging.missing import complete

FORMAT = 1
_VERSION = "mrftext-weights"


def save_weights(path: str | os.PathLike[str], weights: Mapping[str, Any], *, half: bool = False) -> None:
    """Write a nested dict of numbers and arrays. The file appears whole or not at all.

    Args:
        half: round float matrices to 16 bits, which halves the file. They are read back as float32.
    """
    arrays = dict(_flatten(weights, ""))
    if half:
        arrays |= {name: a.astype(np.float16) for name, a in arrays.items() if a.ndim > 1 and a.dtype.kind == "f"}
    with atomic(Path(path)) as file:
        np.savez(file, **arrays, **{_VERSION: np.array(FORMAT)})  # type: ignore[arg-type]


def load_weights(path: str | os.PathLike[str], *, needs: str | None = None) -> dict[str, Any]:
    """The nested dict that `save_weights` wrote.

    Raises:
        ValueError: if the file is something else, is damaged, is in a later format, or lacks the entry `needs`.
    """
    status = os.stat(path)
    weights: dict[str, Any] = {}
    for name, array in _read(os.path.abspath(path), status.st_ino, status.st_mtime_ns, status.st_size).items():
        *groups, last = name.split("/")[1:]
        functools.reduce(lambda tree, group: tree.setdefault(group, {}), groups, weights)[last] = array.copy()
    if needs is not None and needs not in weights:
        raise ValueError(f"{path} holds {list(weights)}, and not the {needs!r} that this model needs.")
    return weights


@functools.lru_cache(maxsize=4)
def _read(path: str, *_version: int) -> dict[str, np.ndarray]:
    try:
        with open(path, "rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        version = int(arrays.pop(_VERSION))
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is not a file of mrftext weights, or it is damaged.") from error
    if version > FORMAT:
        raise ValueError(f"{path} is in weights format {version}; this mrftext reads up to {FORMAT}. Upgrade it.")
    return {name: a.astype(np.float32) if a.dtype == np.float16 else a for name, a in arrays.items()}


def _flatten(tree: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, np.ndarray]]:
    for name, value in tree.items():
        if not isinstance(name, str) or "/" in name:
            raise ValueError(f"The names of weights must be strings without '/'; got {name!r}.")
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}/{name}")
        elif isinstance(value, list | tuple) or np.asarray(value).dtype.kind not in "biuf":
            raise ValueError(f"Weights must be dicts, numbers and arrays; {name!r} is a {type(value).__name__}.")
        else:
            yield f"{prefix}/{name}", complete(value)
