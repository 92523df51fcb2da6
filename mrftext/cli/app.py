"""The commands. Each imports what it needs when it runs, so that `--help` does not wait for JAX."""

import json
import math
import os
from pathlib import Path
from typing import Annotated

import platformdirs
import typer

from ..jobs.limits import MAX_PIXELS
from .fit import fit
from .messages import say, working
from .options import Kind, Maps, MaxPixels, ModelName, Noise, Output, Pages, Psf, ReportFile, Scheduler, Seed, Settings

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def main(context: typer.Context) -> None:
    """Restore images of text with Markov random fields."""
    # JAX reads these when it is imported. Compiled programs are kept, so a second run starts quickly.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        os.environ.update(
            JAX_COMPILATION_CACHE_DIR=platformdirs.user_cache_dir("mrftext"),
            JAX_COMPILATION_CACHE_MAX_SIZE=str(2**30),
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
        )
    if context.obj:  # given by `process.main`, and not where the commands run inside another program
        context.obj()


@app.command()
def demo(output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR")] = Path("mrftext-demo")) -> None:
    """Degrade a sample page, restore it, print the scores and write a picture."""
    with working():
        from .demo import run_demo

        lines = run_demo(output)
    say("\n".join(lines))


@app.command()
def superres(
    frames: Annotated[list[Path], typer.Argument(metavar="FRAME...", help="Files or folders.")],
    output: Output,
    zoom: Annotated[int, typer.Option(min=1, help="How many times larger the result is.")] = 2,
    psf: Psf = None,
    noise: Noise = None,
    shift: Annotated[
        list[str] | None, typer.Option(metavar="DY,DX", help="A frame's shift in output pixels; once for each frame.")
    ] = None,
    examples: Annotated[list[Path] | None, typer.Option(metavar="IMAGE", help="A sharp image of similar text.")] = None,
    each: Annotated[bool, typer.Option("--each", help="Restore each page on its own, even if OUT is a file.")] = False,
    model: ModelName = "auto",
    settings: Settings = None,
    maps: Maps = None,
    seed: Seed = 0,
    kind: Kind = None,
    report: ReportFile = None,
    scheduler: Scheduler = None,
    max_pixels: MaxPixels = MAX_PIXELS,
) -> None:
    """Make sharp, enlarged images from blurred ones. What is not given is estimated.

    If OUT is a file, the frames are a burst: views of one page, all of one size, that make one image.
    If OUT is a folder, or with --each, every page is restored on its own.
    """
    from ..pages.paths import is_folder
    from ..pages.recipe import Recipe
    from .parsing import parse_shifts
    from .running import run_burst, run_pages

    with working():
        each, shifts = each or is_folder(output), parse_shifts(shift or [])
        if each and len(shifts or ()) > 1:
            raise ValueError("Several shifts make a burst: give a file such as out.png as OUT, and no --each.")
    recipe = Recipe(
        "superres", model, {"zoom": zoom, "psf": psf, "noise": noise, "shifts": shifts}, examples or (), seed=seed
    )
    run = run_pages if each else run_burst
    run(recipe, settings, frames, output, maps, kind, report=report, scheduler=scheduler, max_pixels=max_pixels)


@app.command("denoise", help="Clean noisy pages that are binary or nearly so.")
@app.command("binarize", help="Turn grey or colour pages into black ink on white.")
def ink(
    context: typer.Context,
    pages: Pages,
    output: Output,
    model: ModelName = None,
    settings: Settings = None,
    maps: Maps = None,
    seed: Seed = 0,
    kind: Kind = None,
    report: ReportFile = None,
    scheduler: Scheduler = None,
    max_pixels: MaxPixels = MAX_PIXELS,
) -> None:
    from ..pages.recipe import Recipe
    from .running import run_pages

    recipe = Recipe(str(context.command.name), model, seed=seed)
    run_pages(recipe, settings, pages, output, maps, kind, report=report, scheduler=scheduler, max_pixels=max_pixels)


app.command()(fit)


@app.command()
def score(
    result: Annotated[Path, typer.Argument(metavar="RESULT")],
    truth: Annotated[Path, typer.Argument(metavar="TRUTH")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object; an infinite PSNR is null.")] = False,
    max_pixels: MaxPixels = MAX_PIXELS,
) -> None:
    """Compare a result with the truth: RMSE, RMSEB, PSNR and SSIM, and DIBCO's scores if both are binary."""
    with working():
        from ..imaging import metrics
        from ..imaging.whites import Scaled
        from ..pages.read import read

        images = []
        for path in (result, truth):
            pages = read(path, max_pixels=max_pixels)
            if len(pages) > 1:
                raise ValueError(f"{path} has {len(pages)} pages, and score compares one page with one.")
            images.append(Scaled(pages[0].pixels, pages[0].white))
        scores = metrics.score(*images)
    if as_json:
        typer.echo(json.dumps({name: value if math.isfinite(value) else None for name, value in scores.items()}))
    else:
        for name, value in scores.items():
            typer.echo(f"{'pseudo-FM (2010)' if name == 'pseudo_fm' else name.upper():<17}{value:.4f}")


@app.command()
def models() -> None:
    """List the ready-made models and their settings."""
    from ..jobs.loader import built_in, load

    for model in map(load, built_in()):
        settings = " ".join(f"{name}={value!r}" for name, value in model.defaults.items() if name != "examples")
        typer.echo(f"{model.name} ({model.job}): {model.summary}\n    {settings}")
