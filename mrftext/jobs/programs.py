"""Traced programs on disk. JAX's compilation cache is keyed by a lowered program, so it saves no tracing; this does.

A program is filed under mrftext's code, JAX's configuration, the device, and the arguments' structure and shapes. It
holds while every module that was loaded when it was traced stays as it was. So the traced code may import anything,
but must read no file and no environment variable.
"""

import functools
import hashlib
import importlib.metadata
import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from .digests import library, seal, unseal, version

MOST = 256
"""How many programs are kept, of under 1 MB each. The least lately used go first."""

_TRACED = ("jax", "jaxlib", "jaxopt", "numpy", "numpyro", "scipy")


class Programs:
    """A folder of programs for one device. Make it before the code that they are traced from is imported."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._began, self._code = folder, time.time_ns(), library()
        self._loaded: dict[str, Callable[..., Any]] = {}

    def run(self, function: Callable[..., Any], label: object, *arguments: Any) -> Any:
        """`jax.jit(function)(*arguments)`, for a result of dicts, lists and arrays.

        The `repr` of `label` must tell `function`, with all that it closes over, from any other.
        """
        import jax

        leaves, structure = jax.tree.flatten(arguments)
        device = jax.devices()[0]
        place = self._code, _versions(), sorted(jax.config.values.items()), device.platform, device.device_kind
        name = hashlib.sha256(repr((place, label, structure, list(map(jax.typeof, leaves)))).encode()).hexdigest()
        if name not in self._loaded:
            if (data := self._read(name)) is None:
                flat = jax.jit(lambda *leaves: function(*jax.tree.unflatten(structure, leaves)))
                self._write(name, data := bytes(jax.export.export(flat)(*leaves).serialize()))
            self._loaded[name] = jax.jit(jax.export.deserialize(bytearray(data)).call)
        return self._loaded[name](*leaves)

    def _read(self, name: str) -> bytes | None:
        """`None` unless the file is there and whole, and the modules behind it are unchanged."""
        with suppress(OSError):
            content = unseal(name, (self.folder / name).read_bytes())
            if content is None:
                return None
            modules, _, data = content.partition(b"\n")
            loaded = _module_files()
            if all(list(version(loaded.get(key, then[0]))) == then for key, then in json.loads(modules).items()):
                with suppress(OSError):
                    (self.folder / name).touch()
                return data
        return None

    def _write(self, name: str, data: bytes) -> None:
        with suppress(OSError):  # a full or read-only disk only costs time
            modules = {key: version(file) for key, file in _module_files().items() if os.path.isfile(file)}
            if any(module.changed >= self._began for module in modules.values()):
                return  # this process may hold the module as it was before
            content = json.dumps(modules).encode() + b"\n" + data
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(seal(name, content))
            for path in sorted(self.folder.glob("?" * len(name)), key=lambda path: path.stat().st_mtime)[:-MOST]:
                path.unlink()


_current: Programs | None = None


def keep_in(folder: Path) -> None:
    """From now on, keep programs in `folder`. For a process in which nothing alters mrftext or JAX once imported."""
    global _current
    _current = Programs(folder)


def current() -> Programs | None:
    """Where programs are kept, unless JAX's own cache is turned off."""
    import jax

    return _current if jax.config.jax_enable_compilation_cache else None  # type: ignore[attr-defined]


def _module_files() -> dict[str, str]:
    """Of the loaded modules. Lazy ones are not woken, and the script that started the process is left out."""
    modules = ((name, module) for name, module in sys.modules.copy().items() if isinstance(module, ModuleType))
    files = {name: object.__getattribute__(module, "__dict__").get("__file__") for name, module in modules}
    return {name: file for name, file in files.items() if isinstance(file, str) and not name.endswith("main__")}


@functools.cache
def _versions() -> list[str]:
    return [sys.version, sys.prefix, __file__, *map(importlib.metadata.version, _TRACED)]
