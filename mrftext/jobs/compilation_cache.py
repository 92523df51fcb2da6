"""Mending JAX's cache of compiled programs.

JAX writes an entry in place and never replaces one, so a kill or a full disk leaves damage that lasts. It only warns
of that, after it has failed to read the entry and before it compiles the program. An entry that is deleted at that
moment is written anew.
"""

import glob
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_COMPLAINT = re.compile(r"Error (?P<action>reading|writing) persistent compilation cache entry for '(?P<program>.*?)':")
_ENTRY = "-cache"
"""An entry's file is named with its program's name, a hyphen, a hash and this."""
_LAST_USE = "-atime"
"""In a cache of limited size, a second file with this ending holds the time of the entry's last use."""
_UNLIMITED = -1


class _MendOrShow:
    """Stands in for `warnings.showwarning`."""

    def __init__(self, show: Callable[..., None]) -> None:
        self._show = show

    def __call__(self, message: Warning | str, *where: Any, **more: Any) -> None:
        complaint = _COMPLAINT.match(str(message))
        if not (complaint and _mend(complaint["action"], complaint["program"])):
            self._show(message, *where, **more)


@contextmanager
def mending() -> Iterator[None]:
    """Answer JAX's warnings about its cache by mending it. Those that cannot be answered are shown as usual."""
    if isinstance(warnings.showwarning, _MendOrShow):  # Changing the filters again would repeat past warnings.
        yield
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("default", _COMPLAINT.pattern)
        warnings.showwarning = _MendOrShow(warnings.showwarning)
        yield


def _mend(action: str, program: str) -> bool:
    """Whether anything was mended."""
    import jax

    folder = Path(jax.config.values["jax_compilation_cache_dir"])
    mended = False
    with suppress(OSError):  # A cache that cannot be changed only costs time.
        if action == "reading":
            mended |= _delete_entries(folder, program)
        if jax.config.values["jax_compilation_cache_max_size"] != _UNLIMITED:
            mended |= _supply_last_uses(folder)
    return mended


def _delete_entries(folder: Path, program: str) -> bool:
    """The warning gives no hash, so sound entries of programs with the same name go too."""
    entries = list(folder.glob(f"{glob.escape(program)}-*{_ENTRY}"))
    for entry in entries:
        entry.unlink(missing_ok=True)
        _last_use(entry).unlink(missing_ok=True)
    return bool(entries)


def _supply_last_uses(folder: Path) -> bool:
    """While any entry lacks its time of last use, JAX can write no other. An empty file reads as long ago."""
    missing = [path for path in map(_last_use, folder.glob(f"*{_ENTRY}")) if not path.exists()]
    for path in missing:
        path.touch()
    return bool(missing)


def _last_use(entry: Path) -> Path:
    return entry.with_name(entry.name.removesuffix(_ENTRY) + _LAST_USE)
