"""Where results go."""

import collections
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from .write import check_writable


class Task(NamedTuple):
    """A file, and where its result goes: the first place if it has one page, the last if several."""

    source: Path
    outputs: tuple[Path, ...]
    maps: Path | None


def tasks(inputs: Sequence[Path], output: Path, maps: Path | None = None) -> list[Task]:
    """Pair files, and the images in folders, with their outputs. Sub-folders are mirrored."""
    sources = {source: name for path in inputs for source, name in _sources(path, [output, maps or output])}
    if not sources:
        raise ValueError(f"There are no images in {', '.join(map(str, inputs))}.")

    def places(target: Path, stem: str, *suffixes: str) -> tuple[Path, ...]:
        is_file = len(inputs) == 1 and not inputs[0].is_dir() and target.suffix and not target.is_dir()
        return (target,) if is_file else tuple(target / f"{stem}{suffix}" for suffix in suffixes)

    ending = ".uncertainty.tif" if maps and maps.resolve() == output.resolve() else ".tif"
    found = [
        Task(source, places(output, stem, ".png", ".tif"), maps and places(maps, stem, ending)[0])
        for source, stem in zip(sources, _distinct(list(sources.values())), strict=True)
    ]
    check_outputs(
        [path for task in found for path in (*task.outputs, task.maps) if path], [task.source for task in found]
    )
    return found


def _sources(path: Path, outputs: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """Each image, and its name within the output folder. Hidden files and earlier results are left out."""
    if not path.is_dir():
        yield path, Path(path.name)
        return
    suffixes = {*Image.registered_extensions(), ".pdf"}
    nested = {folder.resolve() for folder in outputs if path.resolve() in folder.resolve().parents}
    for source in sorted(path.rglob("*")):
        name = source.relative_to(path)
        hidden = any(part.startswith(".") for part in name.parts) or nested & set(source.resolve().parents)
        if source.suffix.lower() in suffixes and not source.is_dir() and not hidden:
            yield source, name


def _distinct(names: Sequence[Path]) -> Iterator[str]:
    """The names less their suffixes. Those that would then clash keep them, and are numbered if they still do."""
    counts = collections.Counter(str(name.with_suffix("")).casefold() for name in names)
    taken: set[str] = set()
    for name in names:
        stem = base = str(name.with_suffix("") if counts[str(name.with_suffix("")).casefold()] == 1 else name)
        number = 1
        while stem.casefold() in taken:
            stem = f"{base}-{(number := number + 1)}"
        taken.add(stem.casefold())
        yield stem


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Before the work begins, refuse an output that cannot be written or that would replace an input."""
    taken = {_identity(path): path for path in inputs if path.exists()}
    for path, count in collections.Counter(output.resolve() for output in outputs).items():
        if count > 1:
            raise ValueError(f"{path} would be written twice. Give the result and the uncertainty different places.")
    for output in outputs:
        check_writable(output)
        if output.exists() and _identity(output) in taken:
            raise ValueError(f"{output} is an input, and would be overwritten. Choose another output.")


def _identity(path: Path) -> tuple[int, int]:
    """The same for every name of one file."""
    status = path.stat()
    return status.st_dev, status.st_ino
