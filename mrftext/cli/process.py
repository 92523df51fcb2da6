"""The command as a process of its own, with the tuning that a library must leave alone."""

import ctypes
import gc
import os
import platform
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def main() -> None:
    # Imports and tracing make millions of lasting objects, which the collector would go through again and again.
    gc.set_threshold(200_000)
    from .app import app
    from .messages import tolerate_code_page

    tolerate_code_page()
    try:
        app(prog_name="mrftext", obj=_tune)
    finally:
        gc.freeze()  # and several times more on the way out


def _tune() -> None:
    """Once there is a command to run, and JAX's cache has its folder."""
    from ..jobs import programs

    if platform.libc_ver()[0] == "glibc":
        # Left alone, malloc maps each large array and XLA's scratch memory afresh, and every page of it then faults.
        for option, value in (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1), (_M_TRIM_THRESHOLD, 2**30):
            ctypes.CDLL(None).mallopt(option, value)
    folder = os.environ["JAX_COMPILATION_CACHE_DIR"]
    if folder and "://" not in folder:
        programs.keep_in(Path(folder, "mrftext-traced").absolute())
