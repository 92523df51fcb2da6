"""Growing seeds through a mask, on rows packed 32 pixels to a word."""

import jax.numpy as jnp
from jax import Array, lax

_BITS = 32
_TILES_PER_WINDOW = 256


def flood(seeds: Array, mask: Array) -> Array:
    """The 8-connected components of `mask` that hold a seed. All three are `(rows, columns)` booleans.

    A pass over the whole image advances every front by one pixel, which soon finishes most components.
    So that a long contour does not cost a pass for each of its pixels, every pass also floods a few
    96×96 windows, placed on the fronts that still move, to completion.
    """
    rows, columns = mask.shape
    allowed, reached = _pack(mask), _pack(seeds & mask)
    down, across = allowed.shape[0] // _BITS, allowed.shape[1]
    windows = down * across // _TILES_PER_WINDOW
    if windows == 0:
        return _unpack(_fill(reached, allowed))[:rows, :columns]

    def advance(state: tuple[Array, Array]) -> tuple[Array, Array]:
        grown = _grow(state[0], allowed)
        moving = (grown != state[0]).reshape(down, _BITS, across).any(axis=1)
        tile_row, tile_column = jnp.nonzero(moving, size=windows)
        # Indices clipped at the border repeat a row or a word. A repeated row joins nothing new, but a
        # repeated word would join its two ends, so windows are moved inside instead.
        top = jnp.clip(tile_row - 1, 0, max(down - 3, 0)) * _BITS
        left = jnp.clip(tile_column - 1, 0, max(across - 3, 0))
        window = (
            top + jnp.arange(min(down, 3) * _BITS)[:, None, None],
            left + jnp.arange(min(across, 3))[:, None],
        )
        # Where windows overlap, each offers a superset of the old word, so any of them will do.
        return grown.at[window].max(_fill(grown[window], allowed[window])), moving.any()

    reached, _ = lax.while_loop(lambda state: state[1], advance, (reached, jnp.array(True)))
    return _unpack(reached)[:rows, :columns]


def _fill(reached: Array, allowed: Array) -> Array:
    """Grow until nothing changes."""

    def advance(state: tuple[Array, Array]) -> tuple[Array, Array]:
        grown = _grow(state[0], allowed)
        return grown, (grown != state[0]).any()

    return lax.while_loop(lambda state: state[1], advance, (reached, jnp.array(True)))[0]


def _grow(reached: Array, allowed: Array) -> Array:
    """One 3×3 dilation within `allowed`, on words of shape `(rows, words, ...)`."""
    padded = jnp.pad(reached, [(1, 1), (1, 1)] + [(0, 0)] * (reached.ndim - 2))
    tall = padded[:-2] | padded[1:-1] | padded[2:]
    left, middle, right = tall[:, :-2], tall[:, 1:-1], tall[:, 2:]
    return allowed & (middle | middle << 1 | middle >> 1 | left >> (_BITS - 1) | right << (_BITS - 1))


def _pack(mask: Array) -> Array:
    """Pad to whole 32×32 tiles; bit `b` of word `w` is column `32 w + b`."""
    mask = jnp.pad(mask, [(0, -size % _BITS) for size in mask.shape])
    bits = mask.reshape(len(mask), -1, _BITS).astype(jnp.uint32)
    return (bits << jnp.arange(_BITS, dtype=jnp.uint32)).sum(axis=-1, dtype=jnp.uint32)


def _unpack(words: Array) -> Array:
    bits = words[..., None] >> jnp.arange(_BITS, dtype=jnp.uint32) & 1
    return bits.astype(bool).reshape(len(words), -1)
