"""A small U-Net for the fields and couplings of an energy.

Its weights are a plain nested dict, whose shapes say what the architecture is: any weights file is a whole network.
It works at half resolution and below, with channels last, which is what XLA convolves quickest on a CPU.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from ..energy.stages import apart
from .reals import as_real

Weights = dict[str, Any]

_EMBEDDING = 16


def new_unet(
    planes: int, conditions: int, outputs: int, levels: Sequence[tuple[int, int, int]], seed: int = 0
) -> Weights:
    """Random weights for `unet`, whose output starts near 0.

    Args:
        planes, conditions, outputs: how many of each.
        levels: for half resolution, a quarter and so on: the channels, and the number of residual blocks on the way
            down and on the way up.
    """
    random = np.random.default_rng(seed)

    def matrix(rows: int, columns: int, gain: float = 1.0) -> np.ndarray:
        return np.float32(gain / rows**0.5) * random.standard_normal((rows, columns), np.float32)

    def block(width: int) -> Weights:
        first, second = matrix(9 * width, width, 2**0.5), matrix(9 * width, width, 0.3)
        return {"first": first, "second": second, "film": matrix(_EMBEDDING + 1, 2 * width, 0.1)}

    def level(width: int, down: int, up: int, *deeper: tuple[int, int, int]) -> Weights:
        weights: Weights = {
            way: {str(n): block(width) for n in range(count)} for way, count in [("down", down), ("up", up)]
        }
        if deeper:
            below = deeper[0][0]
            weights["below"] = level(*deeper[0], *deeper[1:])
            weights["link"] = {"in": matrix(4 * width, below), "out": matrix(below, 4 * width, 0.5)}
        return {name: part for name, part in weights.items() if part}

    width = levels[0][0]
    return {
        "embedding": matrix(conditions + 1, _EMBEDDING),
        "stem": matrix(36 * planes, width),
        "body": level(*levels[0], *levels[1:]),
        "head": matrix(9 * width, 4 * outputs, 0.03),
        "bias": np.zeros(outputs, np.float32),
    }


def unet(weights: Weights, planes: Sequence[Any], conditions: Sequence[Any]) -> jax.Array:
    """`(outputs, rows, columns)` from grids of any one shape, and numbers that describe the whole image.

    Moving the grids by a multiple of `2 ** levels` pixels moves the result likewise. uint8 and uint16 grids are
    scaled so that white is 1.

    Example:
        >>> import mrftext as mrf, numpy as np
        >>> weights = mrf.new_unet(planes=1, conditions=1, outputs=3, levels=[(8, 1, 1), (16, 1, 0)])
        >>> mrf.unet(weights, [np.ones((5, 9))], [0.02]).shape
        (3, 5, 9)
    """
    return _unet(weights, [as_real(plane) for plane in planes], conditions)


@jax.jit
def _unet(weights: Weights, planes: Sequence[Any], conditions: Sequence[Any]) -> jax.Array:
    dtype, wanted = weights["stem"].dtype, (len(weights["stem"]) // 36, len(weights["embedding"]) - 1)
    if wanted != (len(planes), len(conditions)):
        raise ValueError(
            f"These weights take {wanted[0]} grids and {wanted[1]} numbers, but were given {len(planes)} and "
            f"{len(conditions)}. Are they another model's?"
        )
    rows, columns, stride = *jnp.shape(planes[0]), _stride(weights["body"])

    def padded(plane: jax.Array) -> jax.Array:
        return jnp.pad(plane.astype(dtype), [(0, -rows % stride), (0, -columns % stride)], mode="edge")

    # Fused with the interleaving, whatever computes the planes would go one pixel at a time.
    x = jnp.stack([apart(padded, plane) for plane in planes], axis=-1)
    with jax.default_matmul_precision("highest"):
        code = jnp.append(jnp.tanh(jnp.array([*conditions, 1], dtype) @ weights["embedding"]), 1)
        x = _level(weights["body"], _convolution()(_fold(x), weights["stem"]), code)
        x = _unfold(_convolution()(x, weights["head"])) + weights["bias"]
    return jnp.moveaxis(x[:rows, :columns], -1, 0)


def _stride(level: Weights) -> int:
    return 2 * _stride(level["below"]) if "below" in level else 2


def _level(weights: Weights, x: jax.Array, code: jax.Array) -> jax.Array:
    x = _blocks(weights.get("down", {}), x, code)
    if "below" in weights:
        x += _unfold(_level(weights["below"], _fold(x) @ weights["link"]["in"], code) @ weights["link"]["out"])
    return _blocks(weights.get("up", {}), x, code)


def _blocks(blocks: Weights, x: jax.Array, code: jax.Array) -> jax.Array:
    convolve = _convolution()
    for _, block in sorted(blocks.items()):
        gain, bias = jnp.split(code @ block["film"], 2)
        x += convolve(jax.nn.relu((1 + gain) * convolve(x, block["first"]) + bias), block["second"])
    return x


def _convolution() -> Callable[[jax.Array, jax.Array], jax.Array]:
    """Only a CPU needs a gradient of our own."""
    return _convolve if jax.default_backend() == "cpu" else _convolve.fun


@jax.custom_jvp
def _convolve(x: jax.Array, matrix: jax.Array) -> jax.Array:
    kernel = matrix.reshape(3, 3, x.shape[-1], -1)
    return jax.lax.conv_general_dilated(x[None], kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))[0]


@functools.partial(_convolve.defjvp, symbolic_zeros=True)
def _convolve_tangent(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    """The kernel's part is written as one matrix product: XLA's own gradient for it is several times slower."""
    (x, matrix), (dx, dmatrix), parts = primals, tangents, []
    if not isinstance(dx, SymbolicZero):
        parts.append(_convolve.fun(dx, matrix))
    if not isinstance(dmatrix, SymbolicZero):
        rows, columns, channels = x.shape
        padded = jnp.pad(x, [(0, 0), (1, 1), (0, 0)])
        across = jnp.concatenate([padded[:, n : n + columns] for n in range(3)], axis=-1).reshape(-1, 3 * channels)
        product = across @ dmatrix.reshape(3, 3 * channels, -1).swapaxes(0, 1).reshape(3 * channels, -1)
        for n, part in enumerate(jnp.split(product.reshape(rows, columns, -1), 3, axis=-1)):
            parts.append(jax.lax.pad(part, part.dtype.type(0), [(1 - n, n - 1, 0), (0, 0, 0), (0, 0, 0)]))
    return _convolve(x, matrix), sum(parts[1:], parts[0])


def _fold(x: jax.Array) -> jax.Array:
    """Each 2×2 block becomes one pixel with four times the channels."""
    rows, columns = x.shape[0] // 2, x.shape[1] // 2
    return x.reshape(rows, 2, columns, -1).swapaxes(1, 2).reshape(rows, columns, -1)


def _unfold(x: jax.Array) -> jax.Array:
    rows, columns = x.shape[:2]
    return x.reshape(rows, columns, 2, -1).swapaxes(1, 2).reshape(2 * rows, 2 * columns, -1)
