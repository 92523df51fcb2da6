"""The nearest example patch of every pixel, in JAX.

A query's *home* is the cell of the index whose mean is nearest. Queries are sorted by home and searched
in blocks, so that comparing them with a few cells is one matrix product that stays in cache. A block
scans the cells around its home. An exact search goes on to every other cell whose box is near enough
to improve on one of the block's answers.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import sequential_vmap
from jax.typing import ArrayLike

from .patch_index import CELL, EMPTY, MAX_PROBES, PatchIndex, sketch

_BLOCK = 256  # queries in one matrix product, at most
_GROUP = 16  # cells in one matrix product, at most
_SCORES = 2**18  # its size, at most: 1 MiB
_RUN = 32  # rows that share a maximum
_BATCH = 2**19  # queries sorted at a time


class _Best(NamedTuple):
    """The best row so far for each of B queries: its score, and its number in the flattened table."""

    scores: Array
    places: Array


@partial(jax.jit, static_argnames="probes")
def nearest_patch(
    image: ArrayLike,
    index: PatchIndex,
    *,
    probes: int | None = None,
    flat: ArrayLike = 0.0,
    jitter: ArrayLike = 0.0,
) -> Array:
    """Replace each pixel by the value of the example whose patch is nearest to the pixel's own.

    `g[p] = value[argmin_e |patch(image, p) - e|^2]`, with the image's border replicated. A pixel's answer
    depends on its own patch alone, ties apart, so tiles agree with the whole. No gradient passes to `image`.

    Args:
        image: (H, W).
        index: the examples, from `patch_index`.
        probes: None for an exact search, to the rounding of a matrix product. A number from 1 to 128
            searches only that many cells of 128 examples around each query.
        flat: a patch whose standard deviation is below this is blank paper or solid ink. It is not
            searched for, and its pixel gets the patch's mean.
        jitter: added to the image for the search, but not for the test of flatness. Noise here makes each pixel
            pick at random among its near examples.

    Returns:
        (H, W).
    """
    image = lax.stop_gradient(jnp.asarray(image, index.mean.dtype))
    if image.ndim != 2 or image.size == 0:
        raise ValueError(f"nearest_patch needs one 2-D image (use jax.vmap for several); got shape {image.shape}.")
    if probes is not None and not 1 <= probes <= MAX_PROBES:
        raise ValueError(f"probes must be from 1 to {MAX_PROBES}, or None for an exact search; got {probes}.")
    window = np.array(index.window) + np.max(index.window)
    padded = jnp.pad(image, np.max(index.window), mode="edge")
    shifted = [lax.dynamic_slice(padded, tuple(offset), image.shape) for offset in window]
    mean = sum(shifted) / len(window)
    live = sum((part - mean) ** 2 for part in shifted) / len(window) >= jnp.square(flat)

    # Each image has its own number of blocks and of cells to scan, so a batch is a loop.
    search = sequential_vmap(partial(_search, window=window, probes=probes))
    queries = jnp.pad(lax.stop_gradient(image + jitter), np.max(index.window), mode="edge")
    places = search(queries, live, lax.stop_gradient(index))
    return jnp.where(live, index.values.ravel()[places].reshape(image.shape), mean)


def _search(padded: Array, live: Array, index: PatchIndex, *, window: np.ndarray, probes: int | None) -> Array:
    """The place in the index of each live pixel's match, (H * W,)."""
    width, stride, cells = live.shape[1], padded.shape[1], len(index.rows)
    # Sorting one array is several times quicker than sorting pairs: pack (home, position) into 32 bits.
    batch = min(_BATCH, 2**31 // cells, -(-live.size // _BLOCK) * _BLOCK)
    todo, count = jnp.flatnonzero(live, size=-(-live.size // batch) * batch).reshape(-1, batch), live.sum()
    # A shortlist belongs to one home, so a home's last block is part empty: shorten blocks to suit.
    block = _BLOCK if probes is None else int(np.clip(1 << (batch // (4 * cells)).bit_length(), 16, 128))

    def queries_at(pixels: Array) -> Array:
        corners = pixels // width * stride + pixels % width
        patches = jnp.take(padded.ravel(), corners[:, None] + window @ np.array([stride, 1]), mode="clip")
        return jnp.pad(patches - index.mean, ((0, 0), (0, 1)), constant_values=1)

    def search_batch(number: Array, places: Array) -> Array:
        pixels, size = todo[number], jnp.minimum(count - number * batch, batch).astype(jnp.int32)

        def find_homes(i: Array, homes: Array) -> Array:
            return homes.at[i].set(_home(queries_at(pixels.reshape(-1, _BLOCK)[i]), index))

        homes = jnp.zeros((batch // _BLOCK, _BLOCK), jnp.int32)
        homes = lax.fori_loop(0, -(-size // _BLOCK), find_homes, homes).ravel()
        positions = jnp.arange(batch, dtype=jnp.uint32)
        packed = jnp.where(positions < size, homes, cells).astype(jnp.uint32) * batch + positions
        homes, positions = jnp.divmod(lax.sort(packed, is_stable=False), batch)
        homes, ordered = homes.astype(jnp.int32), pixels[positions]
        ends = jnp.searchsorted(homes, jnp.arange(cells), side="right")

        def search_block(state: tuple[Array, Array]) -> tuple[Array, Array]:
            start, places = state
            stop = jnp.minimum(start + block, size if probes is None else ends[homes[start]])
            own = ordered[jnp.minimum(start + jnp.arange(block), stop - 1)]
            best = _nearest(queries_at(own), homes[(start + stop - 1) // 2], index, probes)
            return stop, places.at[own].set(best.places)

        return lax.while_loop(lambda state: state[0] < size, search_block, (jnp.int32(0), places))[1]

    return lax.fori_loop(0, -(-count // batch), search_batch, jnp.zeros(live.size, jnp.int32))


def _home(queries: Array, index: PatchIndex) -> Array:
    """The cell whose mean is nearest to each query (B, D + 1)."""
    length = min(CELL, len(index.means))
    table = index.means.reshape(-1, length, queries.shape[1])
    parts = jnp.arange(len(table), dtype=jnp.int32)
    return _scan(_nothing(queries), queries, table, parts, -(-index.used // length)).places


def _nearest(queries: Array, home: Array, index: PatchIndex, probes: int | None) -> _Best:
    """The best example for a block of queries (B, D + 1) in or near the cell `home`."""
    nearby = index.neighbours[home, : probes or _GROUP]
    best = _scan(_nothing(queries), queries, index.rows, nearby, len(nearby))
    if probes is not None:
        return best
    patches = queries[:, :-1]
    bounds = sum(
        (coordinate - jnp.minimum(jnp.maximum(coordinate, low[:, None]), high[:, None])) ** 2
        for coordinate, low, high in zip(sketch(patches, index.basis).T, *index.boxes.transpose(1, 2, 0), strict=True)
    )
    distances = jnp.sum(patches * patches, axis=1) - 2 * best.scores
    wanted = (jnp.max(distances - bounds, axis=1) > 0).at[nearby].set(False)
    return _scan(best, queries, index.rows, jnp.flatnonzero(wanted, size=len(wanted)).astype(jnp.int32), wanted.sum())


def _nothing(queries: Array) -> _Best:
    return _Best(jnp.full(len(queries), EMPTY, queries.dtype), jnp.zeros(len(queries), jnp.int32))


def _scan(best: _Best, queries: Array, table: Array, cells: Array, count: Array | int) -> _Best:
    """Merge into `best` the rows of the first `count` of `cells` in `table` (C, L, D + 1)."""
    block, length, group = len(queries), table.shape[1], min(_GROUP, len(cells))
    group = min(group, _SCORES // (block * length))
    groups = jnp.pad(cells, (0, -len(cells) % group)).reshape(-1, group)
    run, columns = min(_RUN, length), queries.T
    runs = group * length // run

    def merge(i: Array, best: _Best) -> _Best:
        rows = jnp.take(table, groups[i], axis=0, mode="clip").reshape(group * length, -1)
        scores = jnp.dot(rows, columns, precision="highest").reshape(runs, run, block)
        # Only the run with the highest maximum can hold the best, so the scores are read in full just once.
        counted = i * group + jnp.arange(runs)[:, None] * run // length < count
        top, chosen = _top(jnp.where(counted, scores.max(axis=1), -jnp.inf))
        at = chosen * run + _top(jnp.take_along_axis(scores, chosen[None, None], axis=0, mode="clip")[0])[1]
        places = groups[i][at // length] * length + at % length
        return _Best(jnp.maximum(top, best.scores), jnp.where(top > best.scores, places, best.places))

    return lax.fori_loop(0, -(-count // group), merge, best)


def _top(scores: Array) -> tuple[Array, Array]:
    """The largest of each column, and its row. Two float maxima vectorise on the CPU, and argmax does not."""
    top = scores.max(axis=0)
    at = jnp.where(scores == top, jnp.arange(len(scores), dtype=scores.dtype)[:, None], 0)
    return top, at.max(axis=0).astype(jnp.int32)
