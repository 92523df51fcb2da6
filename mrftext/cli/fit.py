"""The command that fine-tunes a learned model."""

import enum
import io
import shlex
from pathlib import Path
from typing import Annotated

import typer

from ..jobs.limits import MAX_PIXELS
from .messages import say, working
from .options import MaxPixels, ModelName, Noise, Psf, Seed, Settings


class Job(enum.StrEnum):
    superres = "superres"
    binarize = "binarize"
    denoise = "denoise"


def fit(
    job: Annotated[Job, typer.Argument(metavar="JOB", help="superres, binarize or denoise.")],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Holds images/ and truth/, paired by name.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE.npz", help="Where to write the weights.")],
    steps: Annotated[int, typer.Option(min=1, metavar="N", help="How many updates.")] = 300,
    rate: Annotated[float, typer.Option(metavar="R", help="The size of an update.")] = 3e-4,
    psf: Psf = None,
    noise: Noise = None,
    model: ModelName = None,
    settings: Settings = None,
    seed: Seed = 0,
    max_pixels: MaxPixels = MAX_PIXELS,
) -> None:
    """Fine-tune a job's default model on your own pairs. Run it again to resume."""
    with working():
        if output.suffix != ".npz":
            raise ValueError(f"The file of weights must end in .npz; got {output}.")
        from ..jobs.fitting import fine_tune
        from ..jobs.loader import load
        from ..learning.weights import save_weights
        from ..pages.pairs import read_pairs
        from ..pages.write import check_place
        from .parsing import parse_settings

        loaded = load(model or f"learned_{job}", job)
        chosen = parse_settings(settings or [], loaded)
        chosen |= {name: value for name, value in [("psf", psf), ("noise", noise)] if value is not None}
        if output.exists():
            raise ValueError(f"{output} exists, and would be lost. Delete it, or choose another name.")
        check_place(output)
        pairs = read_pairs(folder, bursts=job == Job.superres, colour=job == Job.binarize, max_pixels=max_pixels)
        output.parent.mkdir(parents=True, exist_ok=True)
    with working(shown=False):
        checkpoint = output.with_suffix(".checkpoint.npz")
        _discard_if_damaged(checkpoint)
        found = fine_tune(loaded.module, pairs, steps=steps, rate=rate, checkpoint=checkpoint, seed=seed, **chosen)
        save_weights(output, found.parameters)
        checkpoint.unlink()
    before, after = (part[: max(steps // 10, 1)].mean() for part in (found.losses, found.losses[::-1]))
    say(f"The loss on {len(pairs)} pairs went from {before:.4g} to {after:.4g}.")
    say(f"Wrote {output}. Use it with: --set {shlex.quote(f'weights={output.as_posix()}')}")


def _discard_if_damaged(checkpoint: Path) -> None:
    import logging  # `--help` does not wait for these
    import zipfile

    if not checkpoint.exists():
        return
    content = checkpoint.read_bytes()
    try:
        whole = zipfile.ZipFile(io.BytesIO(content)).testzip() is None
    except Exception:  # Damaged headers raise errors of many types.
        whole = False
    if not whole:
        logging.getLogger("mrftext").warning("%s is damaged, so the fit starts again.", checkpoint)
        checkpoint.unlink()
