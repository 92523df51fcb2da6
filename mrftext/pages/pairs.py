"""A folder of pairs to learn from: `images/NAME.*` with `truth/NAME.*`."""

import collections
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ..imaging.whites import FLOAT_RANGE, Scaled, as_bright_as, burst_on_one_white
from ..jobs.limits import MAX_PIXELS
from .paths import sources
from .read import read


def read_pairs(
    folder: Path, *, bursts: bool, colour: bool = False, max_pixels: int = MAX_PIXELS
) -> dict[str, tuple[Any, Any]]:
    """Each `(data, truth)` by its name. With `colour`, data that has any keeps it.

    A burst is a file of several pages, or a folder `images/NAME/`.
    """
    if not ((folder / "images").is_dir() and (folder / "truth").is_dir()):
        raise ValueError(f"{folder} must hold the folders images and truth, whose files pair up by name.")
    truths = _by_stem(folder / "truth", set())
    images = _by_stem(folder / "images", set(truths) if bursts else set())
    for name in sorted(truths.keys() ^ images.keys()):
        found, lacking = (truths[name], "images") if name in truths else (images[name], "truth")
        raise ValueError(f"{found[0]} has no partner of the same name in {folder / lacking}.")

    def pages(paths: list[Path], colour: bool) -> list[Scaled]:
        found = (page for path in paths for page in read(path, max_pixels=max_pixels, colour=colour))
        return [Scaled(page.pixels, page.white) for page in found]

    pairs: dict[str, tuple[Any, Any]] = {}
    for name in sorted(truths):
        data, truth = pages(images[name], colour), pages(truths[name], colour=False)
        groups = [data] if bursts and len(truth) == 1 else [[page] for page in data]
        if len(groups) != len(truth):
            raise ValueError(f"{name} has {len(data)} pages in {folder / 'images'}, and {len(truth)} in its truth.")
        for n, (group, true) in enumerate(zip(groups, truth, strict=True)):
            label = f"{name}, page {n + 1}" if n else str(name)
            pairs[label] = _burst_pair(group, true) if bursts else (group[0].pixels, true.pixels)
    return pairs


def _burst_pair(frames: list[Scaled], truth: Scaled) -> tuple[list[NDArray], NDArray]:
    """The frames on the white that the job would give them, and their truth on the same."""
    pixels = [frame.pixels for frame in burst_on_one_white(frames)]
    # A hot pixel may now lie further past white than an image is allowed to.
    return pixels, as_bright_as(truth, pixels[0]).pixels.clip(*FLOAT_RANGE)


def _by_stem(folder: Path, bursts: set[Path]) -> dict[Path, list[Path]]:
    found = collections.defaultdict(list)
    for path, name in sources([folder]).items():
        found[name.parent if name.parent in bursts else name.with_suffix("")].append(path)
    return dict(found)
