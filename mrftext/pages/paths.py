"""Which files a run reads, and where their results go."""

import collections
import logging
import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from ..disk import destination, writing
from .write import FORMATS, MULTI_PAGE, check_place, check_writable

log = logging.getLogger("mrftext")


class Task(NamedTuple):
    """A file, and where its result goes: the first of `outputs` if it has one page, the last if several."""

    source: Path
    outputs: tuple[Path, ...]
    maps: Path | None

    @property
    def stem(self) -> Path:
        return self.outputs[0].with_suffix("")

    @property
    def places(self) -> list[Path]:
        """Every file that may be written."""
        return [path for path in (*self.outputs, self.maps) if path]

    def output(self, pages: int) -> Path:
        return self.outputs[-1 if pages > 1 else 0]


def is_folder(output: Path) -> bool:
    """An output is a folder if it is one already, or if its name has no suffix such as `.png`; `run.2` has none."""
    return output.is_dir() or not (output.suffix[1:].isalpha() or output.suffix.lower() in FORMATS)


def tasks(inputs: Sequence[Path], output: Path, maps: Path | None = None, suffix: str = ".png") -> list[Task]:
    """Pair files, and the images in folders, with their outputs. Sub-folders are mirrored."""
    targets = [output, maps] if maps else [output]
    for target in targets:
        if not is_folder(target) and (len(inputs) > 1 or inputs[0].is_dir()):
            raise ValueError(f"{target} names one file, and there are several to restore. Give a folder, or make it.")
        if target.is_dir() and any(path.is_dir() and path.samefile(target) for path in inputs):
            raise ValueError(f"{target} is an input, and results would be mixed with its pages. Choose another output.")
    found = sources(inputs, targets)

    def places(target: Path, stem: str, *suffixes: str) -> tuple[Path, ...]:
        return tuple(target / f"{stem}{suffix}" for suffix in suffixes) if is_folder(target) else (target,)

    endings = (suffix,) if FORMATS.get(suffix) in MULTI_PAGE else (suffix, ".tif")
    ending = ".uncertainty.tif" if maps and maps.resolve() == output.resolve() else ".tif"
    return [
        Task(source, places(output, stem, *endings), maps and places(maps, stem, ending)[0])
        for source, stem in zip(found, _distinct(list(found.values())), strict=True)
    ]


def sources(inputs: Sequence[Path], outputs: Sequence[Path] = ()) -> dict[Path, Path]:
    """Each image, and its name within an output folder. Of several inputs, a folder keeps its own name."""
    suffixes, found = {*Image.registered_extensions(), *FORMATS}, {}
    others: dict[str, list[Path]] = collections.defaultdict(list)
    for path in inputs:
        if not path.is_dir():
            found[os.path.abspath(path)] = path, Path(path.name)
            continue
        top = Path(Path(os.path.abspath(path)).name if len(inputs) > 1 else "")
        for source in _walk(path, {output.resolve() for output in outputs}):
            if source.suffix.lower() in suffixes or os.path.isdir(source):
                found[os.path.abspath(source)] = source, top / source.relative_to(path)
            else:
                others[source.suffix.lower()].append(source)
    for first, *rest in others.values():
        log.warning("Left out %s%s: not named as an image.", first, f" and {len(rest)} more like it" * bool(rest))
    if not found:
        raise ValueError(f"There are no images in {', '.join(map(str, inputs))}.")
    return dict(found.values())


def _walk(folder: Path, avoided: set[Path]) -> Iterator[Path]:
    """The files below a folder, through links, less hidden ones. A folder that cannot be listed is given as a file."""
    try:
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except OSError:
        yield folder
        return
    avoided = avoided | {folder.resolve()}
    for entry in entries:
        if not os.path.isdir(entry):
            yield entry
        elif entry.resolve() not in avoided:
            yield from _walk(entry, avoided)


def _distinct(names: Sequence[Path]) -> Iterator[str]:
    """The names less their suffixes. Those that would then clash keep them, and are numbered if they still do."""
    counts = collections.Counter(_folded(name.with_suffix("")) for name in names)
    taken: set[str] = set()
    last_number: dict[str, int] = collections.defaultdict(lambda: 1)
    for name in names:
        stem = base = str(name.with_suffix("") if counts[_folded(name.with_suffix(""))] == 1 else name)
        while _folded(stem) in taken:
            last_number[_folded(base)] += 1
            stem = f"{base}-{last_number[_folded(base)]}"
        taken.add(_folded(stem))
        yield stem


def _folded(name: str | Path) -> str:
    """Some file systems take no notice of letter case, or of how an accent is encoded."""
    return unicodedata.normalize("NFC", str(name)).casefold()


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path], report: Path | None = None) -> None:
    """Before the work begins, refuse an output that cannot be written or that would replace an input."""
    checked: set[tuple[Path, str]] = set()  # One trial stands for all the files with its folder and suffix.
    for output in outputs:
        with writing(output):
            folder = destination(output).parent
        if (folder, output.suffix) not in checked:
            check_writable(output)
            checked.add((folder, output.suffix))
    if report:
        check_place(report)
        outputs = [*outputs, report]
    for path, count in collections.Counter(map(os.path.realpath, outputs)).items():
        if count > 1:
            raise ValueError(
                f"{path} would be written twice. Give the result, uncertainty and report different places."
            )
    taken = {_identity(path) for path in inputs if os.path.exists(path)}
    for output in outputs:
        if os.path.exists(output) and _identity(output) in taken:
            raise ValueError(f"{output} is an input, and would be overwritten. Choose another output.")


def _identity(path: Path) -> tuple[int, int]:
    """The same for every name of one file."""
    status = path.stat()
    return status.st_dev, status.st_ino
