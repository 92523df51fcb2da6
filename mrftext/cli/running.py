"""Running a job on files, and saying what came of it."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

from ..pages.batch import restore_files
from ..pages.bursts import restore_burst
from ..pages.paths import is_folder
from ..pages.recipe import Recipe
from ..pages.write import FORMATS
from .messages import say, working
from .options import Format
from .parsing import parse_settings


def run_pages(
    recipe: Recipe,
    assignments: Sequence[str] | None,
    inputs: Sequence[Path],
    output: Path,
    maps: Path | None,
    kind: Format | None,
    **options: Any,
) -> None:
    """Restore each page on its own. The status is 1 if any file failed."""
    with working():
        suffix = f".{kind or Format.png}"
        if kind and not is_folder(output) and FORMATS.get(output.suffix.lower()) != FORMATS[suffix]:
            raise ValueError(
                f"--format is for a folder of results. Leave it out: the suffix of {output} gives its format."
            )
        summary = restore_files(_complete(recipe, assignments, maps), inputs, output, maps, suffix=suffix, **options)
    written = summary.written
    what = written[0] if len(written) == 1 else f"{len(written)} files to {output}"
    counts = {"already done": summary.kept, "failed": summary.failed}
    say(f"Wrote {what}" + "".join(f"; {len(paths)} {word}" for word, paths in counts.items() if paths))
    if summary.report:
        say(f"The report is {summary.report}")
    raise typer.Exit(1 if summary.failed else 0)


def run_burst(
    recipe: Recipe,
    assignments: Sequence[str] | None,
    inputs: Sequence[Path],
    output: Path,
    maps: Path | None,
    kind: Format | None,
    *,
    max_pixels: int,
    **options: Any,
) -> None:
    """Restore one image from all the frames, and print the camera."""
    with working():
        for name, value in {"format": kind, **options}.items():
            if value is not None:
                raise ValueError(
                    f"--{name} is for pages restored each on its own. For a burst, leave it out; "
                    "otherwise give a folder as OUT."
                )
        result = restore_burst(_complete(recipe, assignments, maps), inputs, output, maps, max_pixels=max_pixels)
    found = result.facts["settings"]
    say(f"Used --model {found['model']} --psf {found['psf']:.3g} --noise {found['noise']:.3g}")
    for n, (down, across) in enumerate(found["shifts"] if len(found["shifts"]) > 1 else []):
        turn = f", turned by {math.degrees(found['angles'][n]):.2f}°" if found["angles"] else ""
        say(f"  --shift={down:.2f},{across:.2f}{turn}")
    rows, columns = result.page.pixels.shape[:2]
    say(f"Wrote {output}: {columns} × {rows} pixels.")


def _complete(recipe: Recipe, assignments: Sequence[str] | None, maps: Path | None) -> Recipe:
    model = recipe.load()
    model.check(["examples"] if recipe.examples else [])
    settings = {**recipe.settings, **parse_settings(assignments or [], model)}
    return dataclasses.replace(recipe, settings=settings, uncertainty=maps is not None)
