"""Every file in `formats/`, read by mrftext and by ImageMagick or Poppler (`convert` and `pdfimages`)."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from mrftext.pages.read import read

from .harness import table

FLATTEN = ["-auto-orient", "-colorspace", "sRGB", "-background", "white", "-alpha", "remove", "-strip", "-depth", "16"]
TOLERANCE = 2
"""In grey levels of 255, at any pixel: decoders of JPEG and CMYK round differently."""


def independent(path):
    """The grey pages of a file, with 16 bits taken at face value. A PDF gives the scans that it holds."""
    with tempfile.TemporaryDirectory() as folder:
        files = [path]
        if path.suffix == ".pdf":
            subprocess.run(["pdfimages", "-png", path, f"{folder}/scan"], check=True)
            files = sorted(Path(folder).iterdir())
        no_gamma = ["-set", "colorspace", "sRGB"] * (path.suffix == ".png")  # mrftext takes samples as they are stored.
        subprocess.run(["convert", "-quiet", *files, *no_gamma, *FLATTEN, "+adjoin", f"{folder}/%03d.ppm"], check=True)
        for page in sorted(Path(folder).glob("*.ppm")):
            _, size, _, samples = page.read_bytes().split(b"\n", 3)
            columns, rows = map(int, size.split())
            yield np.frombuffer(samples, ">u2").reshape(rows, columns, 3) @ (np.float32([0.299, 0.587, 0.114]) / 65535)


def difference(path):
    """The largest, in grey levels; infinite if the pages differ in number or size."""
    ours = [page.pixels * ((page.white or 65535) / 65535) for page in read(path)]
    theirs = list(independent(path))
    if [page.shape for page in ours] != [page.shape for page in theirs]:
        return np.inf
    return 255 * max(float(np.abs(a - b).max() / max(b.max(), 1e-6)) for a, b in zip(ours, theirs, strict=True))


def run(data):
    if not (shutil.which("convert") and shutil.which("pdfimages")):
        print("\nformats is skipped: install ImageMagick and Poppler.")
        return

    def rows():
        for folder in sorted(path for path in (data / "formats").iterdir() if path.is_dir()):
            found = {path.name: difference(path) for path in sorted(folder.iterdir())}
            misses = ", ".join(f"{name} ({value:.1f})" for name, value in found.items() if value > TOLERANCE)
            yield folder.name, len(found), f"{max(found.values()):.2f}", misses or "none"

    header = ["set", "files", "largest difference, in grey levels", f"over {TOLERANCE}"]
    table("Files against an independent reader", header, rows())
