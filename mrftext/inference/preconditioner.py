"""Preconditioners for conjugate gradients, built from products with the Hessian alone."""

import functools
import operator
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..energy.fields import Values, float_dtype
from .noise import signs
from .problems import Curvature, positive

ONE_TILE = range(8, 129)
"""The sides for which a cosine transform of the whole side is cheap."""
TILE = 16
"""The side of a tile otherwise."""
FLAT = 6
"""Where the spectrum spans less than this factor, the tiles' transforms cost more than the iterations they save."""

_product = functools.partial(jnp.matmul, precision="highest")


class Preconditioner(NamedTuple):
    """An approximate inverse, a cheap step towards it that does not overshoot, and its diagonal.

    `softest` estimates the Hessian's least curvature around each site, from the spectrum that all tiles share.
    """

    apply: Callable[[Values], Values]
    cautious: Callable[[Values], Values]
    diagonal: Callable[[], Values]
    softest: Callable[[], Values]


def preconditioner(curvature: Curvature) -> Preconditioner:
    """An approximate inverse of the Hessian.

    Cliques alone are served by the diagonal. A term on whole grids, such as a blur, is far from diagonal, but
    nearly so in the cosine basis of each tile: that saves about half the iterations.
    """
    if curvature.local or any(min(v.shape) < ONE_TILE.start for v in curvature.diagonal.values()):
        inverse = jax.tree.map(jnp.reciprocal, curvature.scales())
        return Preconditioner(
            apply=lambda v: jax.tree.map(operator.mul, inverse, v),
            cautious=lambda v: jax.tree.map(jnp.zeros_like, v),
            diagonal=lambda: inverse,
            softest=lambda: jax.tree.map(jnp.zeros_like, inverse),
        )

    # Scaled by its own diagonal, a blur would stand out as the stiffest part wherever the cliques are weak.
    scales = jax.tree.map(lambda lumped: jax.lax.rsqrt(positive(lumped)), curvature.lumped)

    def to_spectra(v: Values) -> Values:
        return {name: _both_axes(_cosines, _tiles(scales[name] * v[name])) for name in v}

    def from_spectra(v: Values) -> Values:
        tiles = {name: _both_axes(lambda n: _cosines(n).T, v[name]) for name in v}
        return {name: s * jax.linear_transpose(_tiles, s)(tiles[name])[0] for name, s in scales.items()}

    def gain(response: jax.Array) -> jax.Array:
        # The response to random signs, squared and averaged over tiles and nearby frequencies, estimates the
        # length of each row. Unlike an estimate of the diagonal it cannot come out negative.
        power = _both_axes(_average, jnp.mean(response**2, axis=0, keepdims=True).mean(axis=2, keepdims=True))
        return jax.lax.rsqrt(power + 1e-10 * power.mean() + 1e-20)

    probe = {name: signs(jax.eval_shape(_tiles, v).shape, 20 + n) for n, (name, v) in enumerate(scales.items())}
    gains = jax.tree.map(gain, to_spectra(curvature.apply(from_spectra(probe))))

    def diagonal(scale: jax.Array, gain: jax.Array) -> jax.Array:
        down, across = map(_shares, scale.shape, gain.shape[1::2], strict=True)
        return scale**2 * _product(_product(down, gain[0, :, 0]), across.T)

    def spectral(v: Values) -> Values:
        return from_spectra(jax.tree.map(operator.mul, gains, to_spectra(v)))

    def cautious(v: Values) -> Values:
        return jax.tree.map(lambda v, scale, gain: gain.min() * scale**2 * v, v, scales, gains)

    peaks = jax.tree.map(jnp.max, gains)

    def softest() -> Values:
        return jax.tree.map(lambda scale, peak: 1 / (peak * scale**2), scales, peaks)

    apply: Callable[[Values], Values] = spectral
    if any(max(scale.shape) >= ONE_TILE.stop for scale in scales.values()):
        flat = jnp.array([gain.max() < FLAT * gain.min() for gain in gains.values()]).all()
        gains = jax.tree.map(lambda gain: jnp.where(flat, gain.min(), gain), gains)
        apply = functools.partial(jax.lax.cond, flat, cautious, spectral)
    return Preconditioner(apply, cautious, lambda: jax.tree.map(diagonal, scales, gains), softest)


def _tiles(grid: jax.Array) -> jax.Array:
    """`(tiles down, rows, tiles across, columns)`. Tiles that the border cuts short are stretched to full size."""
    rows, columns = (size if size in ONE_TILE else TILE for size in grid.shape)
    if rest := grid.shape[1] % columns:
        grid = jnp.concatenate([grid[:, :-rest], _product(grid[:, -rest:], _stretch(rest).T)], axis=1)
    if rest := grid.shape[0] % rows:
        grid = jnp.concatenate([grid[:-rest], _product(_stretch(rest), grid[-rest:])])
    return grid.reshape(len(grid) // rows, rows, -1, columns)


def _stretch(size: int) -> np.ndarray:
    """Each cosine of a short tile becomes the nearest of a full one. Padding would put an edge in the tile."""
    nearest = np.round(np.arange(size) * TILE / size).astype(int)
    return (_cosines(TILE)[nearest].T @ _cosines(size)).astype(float_dtype())


def _shares(size: int, side: int) -> np.ndarray:
    """`(size, side)`: the square of each of a tile's cosines at each site of an axis."""
    last = [_cosines(side) @ _stretch(size % side)] if size % side else []
    return np.hstack([_cosines(side)] * (size // side) + last).T.astype(float_dtype()) ** 2


def _cosines(size: int) -> np.ndarray:
    """The orthonormal DCT-II matrix. It is written out because SciPy's `fft` is slow to import."""
    waves = np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / size)
    return waves / np.linalg.norm(waves, axis=1, keepdims=True)


def _average(size: int) -> np.ndarray:
    """A Gaussian average over nearby frequencies."""
    weights = np.exp(-0.5 * (np.subtract.outer(np.arange(size), np.arange(size)) / min(2.0, size / 24)) ** 2)
    weights[weights < 1e-4] = 0
    return weights / weights.sum(axis=1, keepdims=True)


def _both_axes(matrix: Callable[[int], np.ndarray], tiles: jax.Array) -> jax.Array:
    down, rows, _, columns = tiles.shape
    left, right = (matrix(size).astype(float_dtype()) for size in (rows, columns))
    mixed = _product(np.broadcast_to(left, (down, rows, rows)), tiles.reshape(down, rows, -1))
    return _product(mixed.reshape(-1, columns), right.T).reshape(tiles.shape)
