"""Whole pages with each job's default model: memory, time against pixels, tiled against untiled, and compilations."""

import time

import jax
import numpy as np
from scipy import ndimage

import mrftext as mrf

from .harness import duration, isolated, table

JOBS = ("binarize", "denoise", "superres")
LENS = {"zoom": 2, "psf": 1.0, "noise": 0.02, "shifts": [(0, 0), (1, 0), (-6, 9), (13, -5)]}
FOLDER = [(3508, 2480), (3490, 2466), (3300, 2550), (2100, 1400), (2044, 1390), (1200, 900), (950, 700), (700, 930)]
FOLDER += [(480, 350), (410, 500), (330, 290), (240, 200)]


def repeated(block, shape):
    return np.pad(block[: shape[0], : shape[1]], [(0, max(size - 512, 0)) for size in shape], "wrap")


def problem(job, shape):
    """The data and the keywords for a result of `shape`. Pages are 8-bit, and made with no page of floats."""
    random, text = np.random.default_rng(0), mrf.render_text(20 if job == "superres" else 40)
    if job == "denoise":
        return repeated((text > 0.5) ^ (random.random(text.shape) < 0.1), shape), {}
    seen = 0.15 + 0.7 * ndimage.gaussian_filter(text, 1.0)
    noisy = [np.uint8(255 * np.clip(seen + random.normal(0, 0.02, seen.shape), 0, 1)) for _ in LENS["shifts"]]
    if job == "binarize":
        return repeated(noisy[0], shape), {}
    # A frame pixel's centre lies half a pixel past the sample taken, which only moves the whole result.
    moved = (np.roll(each, np.negative(shift), (0, 1)) for each, shift in zip(noisy, LENS["shifts"], strict=True))
    return [repeated(each, shape)[::2, ::2] for each in moved], LENS


def solve(job, shape, **more):
    """The result, and the seconds that it took."""
    data, keywords = problem(job, shape)
    began = time.perf_counter()
    return getattr(mrf, job)(data, **keywords, **more), time.perf_counter() - began


def seconds(job, shape):
    return solve(job, shape)[1]


def warm_seconds(job, shapes):
    return [min(seconds(job, shape) for _ in range(2)) for shape in shapes]


def difference(job, shape, tile):
    tiled, untiled = (solve(job, shape, tile=side)[0] for side in (tile, None))
    apart = np.abs(tiled.image - untiled.image)
    if job == "superres":
        return tiled.settings["model"], f"RMS {np.sqrt(np.mean(apart**2)):.1e}, at most {apart.max():.1e}"
    return tiled.settings["model"], f"{np.count_nonzero(apart)} of {apart.size:,} pixels"


def compilations(job, shapes):
    """How many programs each page adds."""
    events, counts = [], []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))
    for shape in shapes:
        events.clear()
        solve(job, shape)
        counts.append(sum(event.endswith("jaxpr_to_mlir_module_duration") for event in events))
    return counts


def run(data, scale=1.0, jobs=JOBS):
    """`scale` shrinks every side, for a trial."""

    def sized(*shapes):
        return [tuple(2 * round(scale * side / 2) for side in shape) for shape in shapes]

    def megapixels(shape):
        return f"{np.prod(shape) / 1e6:.3g}"

    def memory():
        for job in jobs:
            for shape in sized((3508, 2480), *[(10_000, 7600)] * (job != "superres")):
                taken, peak = isolated(seconds, job, shape)
                yield job, megapixels(shape), duration(taken), f"{peak / 1024:.2f} GiB"

    def growth():
        shapes = sized((1900, 1900), (6008, 6008))
        for job in jobs:
            small, large = isolated(warm_seconds, job, shapes)[0]
            yield job, " and ".join(map(megapixels, shapes)), duration(small), duration(large), f"{large / small:.1f}"

    def seams():
        (shape,) = sized((1500, 1210))
        for job in jobs:
            yield job, *isolated(difference, job, shape, round(512 * scale))[0]

    def programs():
        for job in jobs:
            counts = isolated(compilations, job, sized(*FOLDER))[0]
            yield job, f"{np.count_nonzero(counts)} of {len(counts)}", ", ".join(map(str, counts))

    table("One page in a fresh process", ["job", "megapixels", "time", "peak memory"], memory())
    table("Ten times the pixels, once compiled", ["job", "megapixels", "small", "large", "ratio"], growth())
    table("Tiled against untiled", ["job", "model", "difference"], seams())
    table("Pages of differing sizes", ["job", "pages that compile", "programs for each page"], programs())
