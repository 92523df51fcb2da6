"""Model files: finding them, reading their settings and calling their hooks."""

import functools
import importlib
import inspect
import numbers
import os
import pkgutil
import sys
from annotationlib import Format
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

HOOKS = ("prepare", "energy", "start", "options", "sampling", "finish")
JOBS = ("superres", "binarize", "denoise")
RESERVED = {
    "superres": {"tile", "zoom", "psf", "noise", "shifts", "angles", "max_pixels"},
    "binarize": {"tile"},
    "denoise": {"tile"},
}
COLOUR = "colour"
"""The keyword under which `binarize` offers the page's colour to a model's hooks."""

ModelSource = str | os.PathLike[str] | ModuleType


@dataclass(frozen=True)
class Model:
    """A model file. `docs/models.md` gives the contract."""

    name: str
    module: ModuleType

    def __post_init__(self) -> None:
        if getattr(self.module, "JOB", None) not in JOBS:
            raise ValueError(f"Model {self.name} must set JOB to one of {JOBS}.")
        if not callable(getattr(self.module, "energy", None)):
            raise ValueError(f"Model {self.name} must define a function `energy`.")
        if self.margin is not None and not (isinstance(self.margin, numbers.Integral) and self.margin >= 0):
            raise ValueError(f"MARGIN of model {self.name} must be a whole number of pixels; got {self.margin!r}.")
        for name in self.defaults.keys() & RESERVED[self.job]:
            raise ValueError(f"Model {self.name} has a setting {name!r}, which is the job's own: rename it.")

    @property
    def job(self) -> str:
        return self.module.JOB

    @property
    def margin(self) -> int | None:
        """What a tile needs around it. Without one, a page is solved whole."""
        return getattr(self.module, "MARGIN", None)

    @property
    def ready_made(self) -> bool:
        return self.module.__name__.startswith("mrftext.models.")

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.module) or "").partition("\n")[0]

    @functools.cached_property
    def defaults(self) -> dict[str, Any]:
        """The settings: every keyword of a hook that has a default, but for the page's colour."""
        keywords = (parameter for hook in HOOKS for parameter in self._parameters(hook))
        defaults: dict[str, Any] = {}
        for keyword in keywords:
            if keyword.default is not keyword.empty and defaults.get(keyword.name) is None:
                defaults[keyword.name] = keyword.default
        if self.colour_hooks:
            defaults.pop(COLOUR, None)
        return defaults

    @functools.cached_property
    def colour_hooks(self) -> frozenset[str]:
        """The hooks that ask for the page's colour. A default other than `None` makes `colour` a plain setting."""
        named = {hook: p for hook in (*HOOKS, "loss") for p in self._parameters(hook) if p.name == COLOUR}
        is_setting = any(p.default is not None and p.default is not p.empty for p in named.values())
        return frozenset(named if self.job == "binarize" and not is_setting else ())

    def check(self, settings: Iterable[str]) -> None:
        """Refuse settings that no hook takes."""
        for name in settings:
            named = any(name == parameter.name for hook in (*HOOKS, "loss") for parameter in self._parameters(hook))
            if not named or (name == COLOUR and self.colour_hooks):
                known = ", ".join(self.defaults) or "none"
                raise ValueError(f"Model {self.name} has no setting {name!r}. Its settings are: {known}.")

    def has(self, hook: str) -> bool:
        return hasattr(self.module, hook)

    def takes(self, hook: str, name: str) -> bool:
        return any(p.name == name or p.kind is p.VAR_KEYWORD for p in self._parameters(hook))

    def call(self, hook: str, inputs: tuple[Any, ...], keywords: Mapping[str, Any], absent: Any = None) -> Any:
        """Call a hook with the inputs and keywords that it asks for. A missing hook gives `absent`."""
        if not self.has(hook):
            return absent
        parameters = self._parameters(hook)
        count = sum(p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in parameters)
        if any(p.kind is p.VAR_POSITIONAL for p in parameters):
            count = len(inputs)
        for p in parameters:
            if p.kind is p.KEYWORD_ONLY and p.default is p.empty and p.name not in keywords:
                raise ValueError(
                    f"`{hook}` of model {self.name} needs {p.name!r}: set it, or return it from `prepare`."
                )
        wanted = {name: value for name, value in keywords.items() if self.takes(hook, name)}
        return getattr(self.module, hook)(*inputs[:count], **wanted)

    def _parameters(self, hook: str) -> list[inspect.Parameter]:
        function = getattr(self.module, hook, None)
        if function is None:
            return []
        # A hook may be annotated with names that only a type checker imports.
        return list(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters.values())


def built_in() -> list[str]:
    """The names of the ready-made models."""
    package = importlib.import_module("mrftext.models")
    return sorted(found.name for found in pkgutil.iter_modules(package.__path__) if not found.name.startswith("_"))


def load(source: ModelSource, job: str | None = None) -> Model:
    """A ready-made model by name, a model file by path, or a module; checked against `job` if one is given."""
    if isinstance(source, ModuleType):
        model = Model(source.__name__, source)
    elif source in built_in():
        model = Model(str(source), importlib.import_module(f"mrftext.models.{source}"))
    elif Path(source).suffix.lower() == ".py":
        model = Model(str(source), _execute(Path(source).resolve(), Path(source).read_bytes()))
    else:
        suitable = [name for name in built_in() if job in (None, load(name).job)]
        raise ValueError(f"There is no model {str(source)!r}. Give one of {suitable}, or the path of a .py file.")
    if job not in (None, model.job):
        raise ValueError(f"Model {model.name} is for {model.job}, not {job}.")
    return model


@functools.cache
def _execute(path: Path, code: bytes) -> ModuleType:
    """Run a file once for each content, so that its functions keep their identity and compile once."""
    module = ModuleType(f"mrftext_model_{path.stem}_{hash((path, code)) & 0xFFFFFFFF:x}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(code, path, "exec"), module.__dict__)
    except Exception as error:
        raise ValueError(f"The model file {path} failed to load: {type(error).__name__}: {error}") from error
    return module
