"""What is done to each page. This is the code that runs on a worker, and in a local run too."""

import functools
import hashlib
import importlib
import inspect
import json
import os
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..jobs.compilation_cache import mending
from ..jobs.digests import Version, library, sha256, version
from ..jobs.limits import MAX_PIXELS
from ..jobs.loader import Model, load
from .page import Page
from .read import read

# A page takes all of a process's cores and much of its memory, so a worker's threads take turns.
_ONE_AT_A_TIME = threading.Lock()


class Stopped(RuntimeError):
    """A fault of the whole run, and not of one file."""


class Restored(NamedTuple):
    """A page ready to be written, its uncertainty if that was asked for, and what the report says of it."""

    page: Page
    uncertainty: Page | None
    facts: dict[str, Any]


@dataclass(frozen=True)
class Recipe:
    """A job and everything but the page that its result depends on.

    Attributes:
        job: `"binarize"`, `"denoise"` or `"superres"`.
        model: A ready-made model's name or a model file; by default, the job's own.
        settings: The model's settings and, for `superres`, the camera's.
        examples: Files with sharp images of similar text.
    """

    job: str
    model: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    examples: Sequence[Path] = ()
    uncertainty: bool = False
    seed: int = 0

    def load(self) -> Model:
        """The model whose settings apply."""
        name = self.model or inspect.signature(self._function()).parameters["model"].default
        if name == "auto" and self.job == "superres":
            from ..jobs.superresolution import automatic

            name = automatic(bool(self.examples))
        return load(name, self.job)

    def absolute(self) -> Recipe:
        """The same recipe, for a process with another working folder."""

        def placed(value: Any) -> Any:
            # A bare word is more likely a choice that happens to share a file's name.
            return os.path.abspath(value) if _is_file(value) and Path(value).stem != os.fspath(value) else value

        settings = {name: placed(value) for name, value in self.settings.items()}
        return replace(
            self, model=placed(self.model), settings=settings, examples=[p.absolute() for p in self.examples]
        )

    def files(self) -> list[Path]:
        """The model's file, any weights beside it, the files that settings name, and the examples."""
        model = self.load()
        source = Path(inspect.getfile(model.module))
        named = (source, source.with_suffix(".npz"), *(value for _, value in self._values()))
        return [*(Path(value) for value in named if _is_file(value)), *self.examples]

    def digest(self) -> str:
        """Changes whenever the result may: with a setting, the content of any of `files`, or mrftext itself."""
        import jax

        values = [(name, _digest(version(v)) if _is_file(v) else v) for name, v in self._values()]
        choice = (self.job, self.uncertainty, self.seed, jax.dtypes.canonicalize_dtype(float).name)
        parts = [library(), choice, values, [_digest(version(path)) for path in self.files()]]
        return hashlib.sha256(json.dumps(parts, default=_listed).encode()).hexdigest()

    def restore(self, frames: Sequence[Page], max_pixels: int = MAX_PIXELS) -> Restored:
        """Run the job on one page, or for `superres` on the frames of one."""
        began, options = time.perf_counter(), {"model": self.model} if self.model else {}
        examples = _examples(tuple(map(version, self.examples)), max_pixels)
        settings = {**options, **self.settings, **({"examples": examples} if examples else {})}
        grey, dpi = self.job == "superres", frames[0].dpi
        settings |= {"max_pixels": max_pixels} if grey else {}
        data = [frame.pixels for frame in frames] if grey else frames[0].pixels
        result = self._function()(data, uncertainty=self.uncertainty, seed=self.seed, **settings)
        if grey and dpi:
            dpi = (result.settings["zoom"] * dpi[0], result.settings["zoom"] * dpi[1])
        facts = {
            "converged": bool(result.converged),
            "doubt": None if result.doubt is None else round(float(result.doubt), 6),
            "seconds": round(time.perf_counter() - began, 3),
            "white": frames[0].white,
            "settings": {**result.settings, "seed": self.seed},
        }
        page = Page(np.rint(255 * result.image).astype(np.uint8) if grey else result.image > 0.5, dpi)
        return Restored(page, Page(result.uncertainty, dpi) if self.uncertainty else None, facts)

    def _values(self) -> list[tuple[str, Any]]:
        """The settings, and the files that the model's defaults name."""
        defaults = {name: value for name, value in self.load().defaults.items() if _is_file(value)}
        return sorted({**defaults, **self.settings}.items())

    def _function(self) -> Any:
        """Imported late, since a Dask scheduler unpickles recipes and has no use for JAX."""
        return getattr(importlib.import_module("mrftext"), self.job)


def restore_page(recipe: Recipe, digest: str, max_pixels: int, page: Page) -> Restored:
    """Restore one page, provided that the recipe is here and now what it was where the run began."""
    with _ONE_AT_A_TIME, mending():
        advice = (
            "The model, the files that it reads and mrftext itself must not change during a run, and each worker "
            "needs the same ones at the same paths."
        )
        try:
            found = recipe.digest()
        except (OSError, ValueError) as error:
            raise Stopped(f"{str(error).rstrip('.')}. {advice}") from error
        if found != digest:
            raise Stopped(advice)
        return recipe.restore([page], max_pixels)


@functools.lru_cache(maxsize=1024)
def _digest(file: Version) -> str:
    """Like the examples, it is read once for each version, and not for each page."""
    return sha256(Path(file.path))


@functools.lru_cache(maxsize=1)
def _examples(files: tuple[Version, ...], max_pixels: int) -> list[np.ndarray]:
    return [page.pixels for file in files for page in read(file.path, max_pixels=max_pixels)]


def _listed(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def _is_file(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and os.path.isfile(value)
