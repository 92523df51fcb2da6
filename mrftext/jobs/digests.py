"""Telling whether a file, or mrftext itself, has changed."""

import functools
import hashlib
import importlib
import os
from pathlib import Path
from typing import NamedTuple

_SEAL_SIZE = hashlib.sha256().digest_size


class Version(NamedTuple):
    """A file, and what moves whenever it is written. No program can set `changed` back."""

    path: str
    size: int
    modified: int
    changed: int


def version(path: str | os.PathLike[str]) -> Version:
    status = os.stat(path)
    return Version(os.fspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def seal(label: str, data: bytes) -> bytes:
    """The data, followed by a checksum of it and of the label under which it is kept."""
    return data + hashlib.sha256(label.encode() + data).digest()


def unseal(label: str, content: bytes) -> bytes | None:
    """The data that `seal` was given, or `None` if the content is damaged or was kept under another label."""
    data = content[:-_SEAL_SIZE]
    return data if seal(label, data) == content else None


@functools.cache
def library() -> dict[str, str]:
    """The digests of mrftext's code and weights, by name. Its version number does not change with each of them."""
    package, models = (Path(importlib.import_module(name).__path__[0]) for name in ("mrftext", "mrftext.models"))
    found = {}
    for prefix, folder in ("", package), ("models/", models):
        for path in (*folder.rglob("*.py"), *folder.rglob("*.npz")):
            found[prefix + path.relative_to(folder).as_posix()] = sha256(path)
    return dict(sorted(found.items()))
