"""The nearest example patch of every pixel, in JAX.

Each query is compared with a *shortlist*: the cells of the index whose means are nearest to it. An exact search
goes on to every other cell whose boxes are nearer than the answer so far. Either way a query *wants* a few cells,
and that is kept as one bit for each pair, in *words* of 32 queries. The bits are then read by cell, so that a cell
meets a *tile* of the queries that want it in one matrix product.
"""

from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import sequential_vmap
from jax.typing import ArrayLike

from .patch_index import CELL, PatchIndex, sketch
from .reals import as_real

MAX_PROBES = 128
_PROBE = 128  # examples that one probe stands for
_SEEDS = 4  # probes before an exact search
_USUAL = 16  # about how many cells an exact search wants for each query
_BITS = 2**29  # pairs of a query and a cell in one batch of queries, at most
_PIXELS = 2**22  # the size of a batch's patches, at most
_LANES = 32  # cells that are weighed at a time
_WORD = 32  # queries whose bits share an integer
_STEP = 2**12  # pairs of a query and a cell that are scanned at a time
_RUN = 8  # rows that share a maximum


class _Best(NamedTuple):
    """The best score so far of each query, and the run of rows in the flattened table that gave it."""

    scores: Array
    runs: Array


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
        image: (H, W). As in the index, uint8 and uint16 are scaled so that white is 1.
        index: the examples, from `patch_index`.
        probes: None for an exact search, to the rounding of a matrix product. A number from 1 to 128
            searches only about 128 times that many examples, around each query.
        flat: a patch whose standard deviation is below this is blank paper or solid ink. It is not
            searched for, and its pixel gets the patch's mean.
        jitter: added to the image for the search, but not for the test of flatness. Noise here makes each pixel
            pick at random among its near examples.

    Returns:
        (H, W).
    """
    return _nearest_patch(as_real(image), index, probes, flat, jitter)


@partial(jax.jit, static_argnames="probes")
def _nearest_patch(
    image: ArrayLike, index: PatchIndex, probes: int | None, flat: ArrayLike, jitter: ArrayLike
) -> Array:
    image = lax.stop_gradient(jnp.asarray(image, index.mean.dtype))
    if image.ndim != 2 or image.size == 0:
        raise ValueError(
            f"nearest_patch needs one 2-D image; got shape {image.shape}. Convert colour with mrf.as_grey, and use "
            "jax.vmap for several."
        )
    if probes is not None and not 1 <= probes <= MAX_PROBES:
        raise ValueError(f"probes must be from 1 to {MAX_PROBES}, or None for an exact search; got {probes}.")
    window = np.array(index.window) + np.max(index.window)
    padded = jnp.pad(image, np.max(index.window), mode="edge")
    shifted = [lax.dynamic_slice(padded, tuple(offset), image.shape) for offset in window]
    mean = sum(shifted) / len(window)
    live = sum((part - mean) ** 2 for part in shifted) / len(window) >= jnp.square(flat)

    # Each image has its own number of queries and of cells to scan, so a batch is a loop.
    search = sequential_vmap(partial(_search, window=window, probes=probes))
    queries = jnp.pad(lax.stop_gradient(image + jitter), np.max(index.window), mode="edge")
    places = search(queries, live, lax.stop_gradient(index))
    return jnp.where(live, index.values.ravel()[places].reshape(image.shape), mean)


def _search(padded: Array, live: Array, index: PatchIndex, *, window: np.ndarray, probes: int | None) -> Array:
    """The place in the index of each live pixel's match, (H * W,)."""
    width, stride = live.shape[1], padded.shape[1]
    batches = -(-live.size // min(2**14 if probes else 2**16, _BITS // len(index.rows), _PIXELS // len(window)))
    batch = _WORD * -(-live.size // (batches * _WORD))
    todo = jnp.flatnonzero(live, size=batches * batch, fill_value=live.size).reshape(-1, batch)

    def search_batch(number: Array, places: Array) -> Array:
        pixels = todo[number]
        corners = pixels // width * stride + pixels % width
        patches = jnp.take(padded.ravel(), corners[:, None] + window @ np.array([stride, 1]), mode="clip")
        found = _nearest(patches - index.mean, pixels < live.size, index, probes)
        return places.at[pixels].set(found, mode="drop")

    return lax.fori_loop(0, -(-live.sum() // batch), search_batch, jnp.zeros(live.size, jnp.int32))


def _nearest(patches: Array, real: Array, index: PatchIndex, probes: int | None) -> Array:
    """The place of the best example for each of the centred `patches` (Q, D) that is `real`."""
    count, size = patches.shape
    queries = jnp.pad(patches, ((0, 0), (0, 1)), constant_values=1)
    lengths = jnp.sum(patches * patches, axis=1)
    listed = -(-(probes or _SEEDS) * _PROBE // CELL)
    shortlist = _shortlist(queries, lengths, real, index, listed)
    # Long tiles multiply on several cores, but a cell's last is part empty: aim at a few tiles for each cell.
    crowd = count * (listed if probes else _USUAL) // len(index.rows)
    tile = int(np.clip(1 << (crowd // 4).bit_length(), 16, 512))

    def search(number: Array, best: _Best) -> _Best:
        def others() -> Array:
            return _within(patches, jnp.where(real, lengths - 2 * best.scores, 0), index) & ~shortlist

        # Both rounds go through one loop, so that the scan is compiled once.
        words = shortlist if probes else lax.cond(number, others, lambda: shortlist)
        return _scan(best, queries, words, index.rows, tile)

    nothing = _Best(jnp.full(count, -jnp.inf, patches.dtype), jnp.zeros(count, jnp.int32))
    runs = lax.fori_loop(0, 1 if probes else 2, search, nothing).runs
    rows = _take(index.rows.reshape(-1, _RUN, size + 1), runs)
    return runs * _RUN + lax.argmax(sum(rows[..., d] * queries[:, None, d] for d in range(size + 1)), 1, jnp.int32)


def _shortlist(queries: Array, lengths: Array, real: Array, index: PatchIndex, listed: int) -> Array:
    """The words (C, Q / 32) by which each `real` query wants `listed` cells with near means.

    Cell `c` competes in lane `c % lanes`. Near cells have near numbers and so seldom share a lane: the best of the
    lanes' winners are almost the best of all, and need no sort.
    """
    count, cells = len(queries), len(index.rows)
    lanes, columns = min(cells, max(_LANES, 1 << (listed - 1).bit_length())), queries.T
    who, tiny = jnp.arange(count, dtype=jnp.int32), float(np.finfo(np.float32).tiny)

    def compete(group: Array, keys: Array) -> Array:
        numbers = group * lanes + np.arange(lanes, dtype=np.int32)[:, None]
        means = lax.dynamic_slice_in_dim(index.means, group * lanes, lanes)
        distances = (lengths - 2 * jnp.dot(means, columns, precision="highest")).astype(jnp.float32)
        # A key is a positive distance whose lowest bits give way to the cell's number.
        challengers = (_larger(distances, tiny).view(jnp.int32) & -cells | numbers).view(jnp.float32)
        return jnp.where((challengers < keys) & (numbers < index.used), challengers, keys)

    def pick(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        last, words = state
        key = jnp.where(keys > last, keys, jnp.inf).min(axis=0)
        bits = (real & (key < jnp.inf)).astype(jnp.uint32) << (who % _WORD).astype(jnp.uint32)
        return key, words.at[key.view(jnp.int32) & (cells - 1), who // _WORD].add(bits, wrap_negative_indices=False)

    keys = lax.fori_loop(0, -(-index.used // lanes), compete, jnp.full((lanes, count), jnp.inf, jnp.float32))
    none = jnp.zeros(count, jnp.float32), jnp.zeros((cells, count // _WORD), jnp.uint32)
    return lax.fori_loop(0, min(listed, lanes), pick, none)[1]


def _within(patches: Array, radii: Array, index: PatchIndex) -> Array:
    """The words (C, Q / 32) by which each patch wants the cells whose boxes are both within its squared radius."""
    (count, size), cells = patches.shape, len(index.rows)
    lanes, sketches = min(cells, _LANES), sketch(patches, index.basis)

    def mark(group: Array, words: Array) -> Array:
        boxes = lax.dynamic_slice_in_dim(index.boxes, group * lanes, lanes, axis=2)
        near = _larger(_gap(patches, boxes[:, :size]), _gap(sketches, boxes[:, size:])) < radii[:, None]
        bits = near.astype(jnp.uint32).reshape(-1, _WORD, lanes) << np.arange(_WORD, dtype=np.uint32)[:, None]
        return lax.dynamic_update_index_in_dim(words, reduce(jnp.bitwise_or, jnp.unstack(bits, axis=1)), group, 0)

    words = jnp.zeros((cells // lanes, count // _WORD, lanes), jnp.uint32)
    words = lax.fori_loop(0, -(-index.used // lanes), mark, words)
    return jnp.where(jnp.arange(cells)[:, None] < index.used, words.mT.reshape(cells, -1), 0)


def _gap(points: Array, boxes: Array) -> Array:
    """The squared distance from each point (Q, K) to each box (2, K, lanes)."""
    terms = [_larger(abs(points[:, k, None] - boxes[0, k]) - boxes[1, k], 0) ** 2 for k in range(points.shape[1])]
    # Four short sums, since one long one would wait on each addition.
    return reduce(jnp.add, [reduce(jnp.add, terms[start::4]) for start in range(min(4, len(terms)))])


def _scan(best: _Best, queries: Array, words: Array, rows: Array, tile: int) -> _Best:
    """Merge into `best` each cell of `rows`, for the queries whose bits are set in its `words`."""
    totals = jnp.cumsum(lax.population_count(words), axis=1, dtype=jnp.int32)
    tiles = -(-totals[:, -1] // tile)
    ends, many = jnp.cumsum(tiles, dtype=jnp.int32), _STEP // tile

    def step(i: Array, best: _Best) -> _Best:
        # A short step repeats its last tile, and a short tile its last query.
        numbers = jnp.minimum(i * many + np.arange(many, dtype=np.int32), ends[-1] - 1)
        cells = jnp.searchsorted(ends, numbers, side="right", method="compare_all")
        ranks = (numbers - _take(ends - tiles, cells))[:, None] * tile + np.arange(tile, dtype=np.int32)
        who = _select(words, totals, cells, jnp.minimum(ranks, _take(totals[:, -1:], cells) - 1))

        scores = jnp.einsum("tld,tqd->tlq", _take(rows, cells), _take(queries, who), precision="highest")
        top, run = _top(reduce(_larger, jnp.unstack(scores.reshape(many, -1, _RUN, tile), axis=2)))
        merged = best.scores.at[who].max(top, wrap_negative_indices=False)
        winners, runs = jnp.where(top == _take(merged, who), who, len(merged)), cells[:, None] * (CELL // _RUN) + run
        return _Best(merged, best.runs.at[winners].set(runs, mode="drop", wrap_negative_indices=False))

    return lax.fori_loop(0, -(-ends[-1] // many), step, best)


def _select(words: Array, totals: Array, cells: Array, ranks: Array) -> Array:
    """Where the set bits of the given `ranks` (T, B) lie in the words of `cells` (T,): by bisecting, twice."""
    width = words.shape[1]
    levels, first = (width - 1).bit_length(), cells[:, None] * width

    def find_word(level: Array, at: Array) -> Array:
        further = jnp.minimum(at + (1 << (levels - 1 - level)), first + width)
        return jnp.where(_take(totals.ravel(), further - 1) <= ranks, further, at)

    at = lax.fori_loop(np.int32(0), levels, find_word, jnp.broadcast_to(first, ranks.shape))
    word, left = _take(words.ravel(), at), _take(totals.ravel(), at) - ranks

    def find_bit(level: Array, bit: Array) -> Array:
        further = bit + (_WORD // 2 >> level)
        above = lax.population_count(word >> further.astype(jnp.uint32)).astype(jnp.int32)
        return jnp.where(above >= left, further, bit)

    bit = lax.fori_loop(np.int32(0), (_WORD - 1).bit_length(), find_bit, jnp.zeros_like(at))
    return (at - first) * _WORD + bit


def _top(scores: Array) -> tuple[Array, Array]:
    """The largest along the middle of three axes, and where. Two float maxima vectorise on a CPU; argmax does not."""
    top = scores.max(axis=1)
    at = jnp.where(scores == top[:, None], np.arange(scores.shape[1], dtype=np.float32)[:, None], 0)
    return top, at.max(axis=1).astype(jnp.int32)


def _take(table: Array, at: Array) -> Array:
    return table.at[at].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _larger(a: Array, b: Array | float) -> Array:
    """One instruction on a CPU, where `jnp.maximum` takes more to pass NaN on."""
    return jnp.where(a > b, a, b)
