"""The arguments and options that several commands take."""

import enum
from pathlib import Path
from typing import Annotated

import typer


class Format(enum.StrEnum):
    png = "png"
    tif = "tif"
    pdf = "pdf"


Output = Annotated[
    Path, typer.Option("-o", "--output", metavar="OUT", help="The result's file, or a folder for several.")
]
Pages = Annotated[list[Path], typer.Argument(metavar="PAGE...", help="Files or folders; OUT is a folder for several.")]
Maps = Annotated[
    Path | None,
    typer.Option("--uncertainty", metavar="FILE", help="Also write an uncertainty map: .tif for values, .png to view."),
]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, metavar="N", help="For whatever is drawn at random.")]
ModelName = Annotated[str | None, typer.Option(metavar="NAME|FILE.py", help="A ready-made model, or your own file.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A setting of the model; see `mrftext models`.")
]
Kind = Annotated[
    Format | None, typer.Option("--format", help="Of the results in a folder.  [default: png; tif for several pages]")
]
ReportFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The JSON Lines report, from which a run resumes.  [default: OUT/report.jsonl]"),
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Restore the pages on this Dask cluster.")]
MaxPixels = Annotated[int, typer.Option(min=1, metavar="N", help="Refuse a page with more pixels than this.")]
Psf = Annotated[float | None, typer.Option(metavar="S", help="The blur's standard deviation, in output pixels.")]
Noise = Annotated[float | None, typer.Option(metavar="S", help="The noise's standard deviation; white is 1.")]
