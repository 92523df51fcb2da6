"""The commands. Each imports what it needs when it runs, so that `--help` does not wait for JAX."""

import functools
import json
import math
import os
from pathlib import Path
from typing import Annotated

import platformdirs
import typer

from .messages import working

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

Output = Annotated[Path, typer.Option("-o", "--output", metavar="OUT", help="Where to write the result.")]
Pages = Annotated[list[Path], typer.Argument(metavar="PAGE...", help="Files or folders; OUT is a folder for several.")]
Maps = Annotated[
    Path | None,
    typer.Option("--uncertainty", metavar="FILE", help="Also write an uncertainty map: .tif for values, .png to view."),
]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, metavar="N", help="For whatever is drawn at random.")]
ModelName = Annotated[str, typer.Option(metavar="NAME|FILE.py", help="A ready-made model, or your own file.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A setting of the model; see `mrftext models`.")
]


@app.callback()
def main() -> None:
    """Restore images of text with Markov random fields."""
    # JAX reads these when it is imported. Compiled programs are kept, so a second run starts quickly.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        os.environ.update(
            JAX_COMPILATION_CACHE_DIR=platformdirs.user_cache_dir("mrftext"),
            JAX_COMPILATION_CACHE_MAX_SIZE=str(2**30),
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
        )


@app.command()
def demo(output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR")] = Path("mrftext-demo")) -> None:
    """Degrade a sample page, restore it, print the scores and write a picture."""
    with working():
        from .demo import run_demo

        lines = run_demo(output)
    typer.echo("\n".join(lines))


@app.command()
def superres(
    frames: Annotated[list[Path], typer.Argument(metavar="FRAME...", help="Views of one page, all of one size.")],
    output: Output,
    zoom: Annotated[int, typer.Option(min=1, help="How many times larger the result is.")] = 2,
    psf: Annotated[
        float | None, typer.Option(metavar="S", help="The blur's standard deviation, in output pixels.")
    ] = None,
    noise: Annotated[
        float | None, typer.Option(metavar="S", help="The noise's standard deviation; white is 1.")
    ] = None,
    shift: Annotated[
        list[str] | None, typer.Option(metavar="DY,DX", help="A frame's shift in output pixels; once for each frame.")
    ] = None,
    examples: Annotated[list[Path] | None, typer.Option(metavar="IMAGE", help="A sharp image of similar text.")] = None,
    model: ModelName = "auto",
    settings: Settings = None,
    maps: Maps = None,
    seed: Seed = 0,
) -> None:
    """Make one sharp, enlarged image from one or more blurred frames. What is not given is estimated."""
    with working():
        from ..jobs.loader import load
        from ..jobs.superresolution import TEXT_MODEL
        from ..pages.bursts import superres_files
        from .parsing import parse_settings, parse_shifts

        camera = {"zoom": zoom, "psf": psf, "noise": noise, "shifts": parse_shifts(shift or [])}
        chosen = parse_settings(settings or [], load(TEXT_MODEL if model == "auto" else model, "superres"))
        result = superres_files(frames, output, examples or (), maps, model=model, seed=seed, **camera | chosen)
    found = result.settings
    typer.echo(f"Used --model {found['model']} --psf {found['psf']:.3g} --noise {found['noise']:.3g}")
    for n, (down, across) in enumerate(found["shifts"] if len(found["shifts"]) > 1 else []):
        turn = f", turned by {math.degrees(found['angles'][n]):.2f}°" if found["angles"] else ""
        typer.echo(f"  --shift={down:.2f},{across:.2f}{turn}")
    typer.echo(f"Wrote {output}: {result.image.shape[1]} × {result.image.shape[0]} pixels.")


@app.command()
def binarize(
    pages: Pages,
    output: Output,
    model: ModelName = "howe2013",
    settings: Settings = None,
    maps: Maps = None,
    seed: Seed = 0,
) -> None:
    """Turn grey or colour pages into black ink on white."""
    _restore_pages("binarize", pages, output, model, settings, maps, seed)


@app.command()
def denoise(
    pages: Pages,
    output: Output,
    model: ModelName = "chen2020",
    settings: Settings = None,
    maps: Maps = None,
    seed: Seed = 0,
) -> None:
    """Clean noisy pages that are binary or nearly so."""
    _restore_pages("denoise", pages, output, model, settings, maps, seed)


def _restore_pages(
    job: str, pages: list[Path], output: Path, model: str, settings: Settings, maps: Maps, seed: int
) -> None:
    with working():
        from ..jobs import binary
        from ..jobs.loader import load
        from ..pages.batch import restore_files
        from .parsing import parse_settings

        chosen = parse_settings(settings or [], load(model, job))
        run = functools.partial(getattr(binary, job), model=model, uncertainty=maps is not None, seed=seed, **chosen)
        written, failed = restore_files(run, pages, output, maps)
    what = written[0] if len(written) == 1 else f"{len(written)} files to {output}"
    typer.echo(f"Wrote {what}" + f"; {failed} failed" * bool(failed))
    raise typer.Exit(1 if failed else 0)


@app.command()
def score(
    result: Annotated[Path, typer.Argument(metavar="RESULT")],
    truth: Annotated[Path, typer.Argument(metavar="TRUTH")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object; an infinite PSNR is null.")] = False,
) -> None:
    """Compare a result with the truth: RMSE, RMSEB, PSNR and SSIM, and DIBCO's scores if both are binary."""
    with working():
        from ..imaging import metrics
        from ..pages.read import read

        images = []
        for path in (result, truth):
            pages = read(path)
            if len(pages) > 1:
                raise ValueError(f"{path} has {len(pages)} pages, and score compares one page with one.")
            images.append(pages[0].pixels)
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
