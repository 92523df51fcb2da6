"""Fine-tuning a learned model on a user's own pairs."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from ..energy.algebra import Energy
from ..imaging.arrays import as_grey, scaled_image
from ..imaging.tiles import Tile
from ..imaging.whites import as_bright_as
from ..learning.camera import estimate_camera
from ..learning.checkpoints import Checkpoint
from ..learning.fit import Fit
from ..learning.objectives import automatic
from ..learning.training import train
from .binary import colour_of
from .loader import Model, ModelSource, load
from .parts import part
from .restore import prepare
from .superresolution import as_frames

SIDE, BATCH = 96, 8
"""Each step learns from this many windows of this side."""


class _Pair(NamedTuple):
    inputs: tuple[Any, ...]
    keywords: Any
    truth: Any


def fine_tune(
    model: ModelSource,
    pairs: Iterable[tuple[Any, Any]] | Mapping[str, tuple[Any, Any]],
    *,
    steps: int = 300,
    rate: float = 3e-4,
    checkpoint: str | os.PathLike[str] | None = None,
    seed: int = 0,
    progress: bool = True,
    **settings: Any,
) -> Fit:
    """Go on training a model's `network` on `(data, truth)` pairs. Its `parameters` are for `mrf.save_weights`.

    Args:
        model: a model whose `prepare` returns a `network`, such as `"learned_binarize"`.
        pairs: a dict gives them names for errors. `data` is what the job takes, and `truth` what it should return:
            black ink on white, or the sharp image on the first frame's grid, whose size gives the zoom.
        steps, rate: how many updates, and their size.
        checkpoint, seed, progress: as for `mrf.fit`.
        settings: the model's, such as `weights` to start from; for `superres`, also `psf`, `noise` and `shifts`.
    """
    chosen = load(model)
    named = pairs.items() if isinstance(pairs, Mapping) else ((f"pair {n + 1}", p) for n, p in enumerate(pairs))
    ready, start = list[_Pair](), None
    prepared = _grey_pair if chosen.job == "superres" else _ink_pair
    for name, (data, truth) in named:
        ready.append(prepared(chosen, name, data, truth, settings))
        network = ready[-1].keywords.pop("network")  # each `prepare` loads its own copy: one is enough
        start = network if start is None else start
    if not ready or not rate > 0:
        raise ValueError("Fine-tuning needs at least one pair, and a rate above 0.")
    shares = np.sqrt([pair.truth.size for pair in ready])

    def example(n: int) -> _Pair:
        random = np.random.default_rng([seed, n])
        pair = ready[random.choice(len(ready), p=shares / shares.sum())]
        # Most of a page is blank, so the busier of two windows is taken.
        tile = max((_window(chosen, pair, random) for _ in range(2)), key=lambda tile: tile.cut(pair.truth).std())
        return _Pair(*part(chosen, pair.inputs, pair.keywords, tile), tile.cut(pair.truth))

    def loss(network: Any, pair: _Pair, key: jax.Array) -> jax.Array:
        keywords = {**pair.keywords, "network": network}
        if chosen.job == "superres":
            residuals, camera = pair.inputs
            pair = pair._replace(inputs=(camera(pair.truth) + residuals, camera))
        found = chosen.call("loss", (pair.truth, *pair.inputs), keywords)
        found = chosen.call("energy", pair.inputs, keywords) if found is None else found
        field = "x" if chosen.job == "superres" else "s"
        return automatic(found, {field: pair.truth}, key) if isinstance(found, Energy) else found

    saved = None if checkpoint is None else Checkpoint.of(checkpoint, start, ready, rate, seed)
    options: dict[str, Any] = {"steps": steps, "batch": BATCH, "seed": seed, "checkpoint": saved, "progress": progress}
    return Fit(*train(loss, start, example, optimizer=network_optimizer(rate), **options))


def network_optimizer(rate: float, decay: float = 0.0) -> optax.GradientTransformation:
    """Muon for the matrices, and Adam for the rest."""
    return optax.chain(optax.clip_by_global_norm(1.0), optax.contrib.muon(rate, weight_decay=decay, consistent_rms=0.2))


def _grey_pair(model: Model, name: str, data: Any, truth: Any, settings: dict[str, Any]) -> _Pair:
    lens = {key: settings[key] for key in settings.keys() & {"psf", "noise", "shifts", "angles"}}
    frames = np.stack([as_grey(frame) for frame in as_frames(data, lens.get("shifts"))])
    truth = as_bright_as(scaled_image(truth, colour=False), frames[0]).pixels
    zoom = max(len(truth) // frames.shape[1], 1)
    _check_size(name, truth, frames[0], zoom)
    camera, frames, _ = estimate_camera(frames, zoom, **lens)
    keywords = _keywords(model, (frames, camera), {key: value for key, value in settings.items() if key not in lens})
    # Frames cut to a window would show text from outside it. What the truth leaves unexplained in them does not.
    return _Pair((frames - np.asarray(camera(truth)), camera), keywords, truth)


def _ink_pair(model: Model, name: str, data: Any, truth: Any, settings: dict[str, Any]) -> _Pair:
    truth, page = np.where(as_grey(truth) < 0.5, np.int8(1), np.int8(-1)), as_grey(data)
    if model.job == "binarize" and truth.mean() > 0.2:
        raise ValueError(f"The truth of {name} is mostly black. It must have black ink on white: invert it.")
    _check_size(name, truth, page, 1)
    if model.job == "denoise" and np.mean((page - page.mean()) * truth) > 1e-3:
        raise ValueError(f"The truth of {name} is the negative of its page. They must have one polarity.")
    return _Pair((page,), _keywords(model, (page,), settings, colour_of(model.job, data)), truth)


def _check_size(name: str, truth: np.ndarray, image: np.ndarray, zoom: int) -> None:
    rows, columns = image.shape
    if truth.shape != (zoom * rows, zoom * columns):
        raise ValueError(
            f"The truth of {name} is {truth.shape[1]} × {truth.shape[0]} pixels, but its input is {columns} × {rows}. "
            "It must have the size of the result."
        )


def _keywords(
    model: Model, inputs: tuple[Any, ...], settings: dict[str, Any], colour: np.ndarray | None = None
) -> dict[str, Any]:
    keywords = prepare(model, inputs, settings, colour)
    if "network" not in keywords or model.margin is None:
        raise ValueError(
            f"Model {model.name} cannot be fine-tuned: it needs a MARGIN, and a `network` from `prepare`. "
            "For other parameters, use mrf.fit."
        )
    return keywords


def _window(model: Model, pair: _Pair, random: np.random.Generator) -> Tile:
    zoom = pair.inputs[1].zoom if model.job == "superres" else 1
    sides = np.minimum(pair.truth.shape, SIDE) // zoom * zoom
    starts = zoom * random.integers((pair.truth.shape - sides) // zoom + 1)
    rows, columns = (slice(int(start), int(start + side)) for start, side in zip(starts, sides, strict=True))
    return Tile((rows, columns), (rows, columns), pair.truth.shape)
