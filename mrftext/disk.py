"""Writing a file whole or not at all."""

import functools
import os
import shutil
import stat
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_PRIVATE = 0o600
"""The mode of a replacement while it is written, since the file that it replaces may be private."""
_ORDINARY = 0o666
"""The mode that `open` gives a new file, before the umask."""
_UNCHANGED = -1
"""For `os.chown`."""


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """A hidden file that takes the place of `path` only if the block succeeds.

    A file that is replaced keeps its permissions. A symbolic link stays, and the file that it leads to is replaced.
    """
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        target = destination(path)
        partial = target.with_name(f".{uuid.uuid4().hex}.part")
        opener = functools.partial(os.open, mode=_PRIVATE if target.exists() else _ORDINARY)
        file = open(partial, "x+b", opener=opener)  # noqa: SIM115
    try:
        yield file
        with writing(path):
            file.flush()
            os.fsync(file.fileno())
            file.close()
            if target.exists():
                _copy_permissions(target, partial)
            partial.replace(target)
    finally:
        with suppress(OSError):  # On a full disk, closing fails too, and would hide the error that names the file.
            file.close()
        partial.unlink(missing_ok=True)


def destination(path: Path) -> Path:
    """The file that writing to `path` makes or replaces, after following links."""
    target = Path(os.path.realpath(path))
    if os.path.isdir(target):
        raise IsADirectoryError("it is a folder")
    if os.path.lexists(target) and not os.path.isfile(target):
        raise OSError("it is not an ordinary file")
    return target


def _copy_permissions(old: Path, new: Path) -> None:
    """Copy the group, owner, mode and extended attributes, as far as the user's rights and the file system allow."""
    before = old.stat()
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(new, _UNCHANGED, before.st_gid)
            os.chown(new, before.st_uid, _UNCHANGED)  # Only root may do this, so it comes second.
    with suppress(OSError):
        shutil.copystat(old, new)  # On Linux, the extended attributes hold the access control list.
        os.utime(new)  # The old dates were copied too.
        if new.stat().st_gid != before.st_gid:
            new.chmod(_without_group_rights(before.st_mode))


def _without_group_rights(mode: int) -> int:
    """The mode for a file whose group could not be kept: its new group may do only what everyone else may."""
    others = mode & stat.S_IRWXO
    return (mode & stat.S_IRWXU) | (others << 3) | others


def remove_unfinished(folder: Path) -> None:
    """Delete the hidden files that `atomic` leaves in a folder when its process is killed."""
    for partial in folder.glob(f".{'[0-9a-f]' * 32}.part"):
        partial.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the user's file, not the hidden one, in errors."""
    try:
        yield
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror or error}") from error
    except ValueError as error:
        raise ValueError(f"cannot write {path}: {error}") from error
