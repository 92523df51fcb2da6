"""Sharding batches, chains and draws over the local devices."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, PartitionSpec

AXIS = "mrftext_batch"


def local_mesh(arguments: Any) -> Mesh | None:
    """All local devices as one axis. `None` if there is one, or if the caller has a say in where `arguments` go.

    The caller has that inside `jit`, `vmap` or `grad`, under a mesh or a default device, and for arrays placed by hand.
    """
    if jax.local_device_count() == 1:
        return None
    mesh = Mesh(np.array(jax.local_devices()), (AXIS,), axis_types=(AxisType.Auto,))

    def claimed(leaf: Any) -> bool:
        placed = isinstance(leaf, jax.Array) and not isinstance(leaf, jax.core.Tracer) and leaf.committed
        return isinstance(leaf, jax.core.Tracer) or (placed and getattr(leaf.sharding, "mesh", None) != mesh)

    chosen = jax.config.jax_default_device is not None or not jax.sharding.get_abstract_mesh().empty  # type: ignore[attr-defined]
    # Under `jit` even a new constant is traced.
    return None if chosen or any(map(claimed, jax.tree.leaves((arguments, jnp.zeros(()) + 0)))) else mesh


def sharded(mapped: Callable[..., Any], mesh: Mesh | None) -> Callable[..., Any]:
    """`mapped`, a function of batches, with each device taking a share. The last item is repeated to even them out.

    Each device runs its own program on its share, so none waits for another's loops.
    """
    if mesh is None:
        return mapped

    def spread(*batches: Any) -> Any:
        size = len(jax.tree.leaves(batches)[0])
        items = np.minimum(np.arange(size + -size % mesh.size), size - 1)
        even = batches if len(items) == size else jax.tree.map(lambda leaf: leaf[items], batches)
        along = PartitionSpec(AXIS)
        results = jax.shard_map(mapped, mesh=mesh, in_specs=along, out_specs=along, check_vma=False)(*even)
        return jax.tree.map(lambda leaf: leaf[:size], results)

    return spread


def batch(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit(jax.vmap(function))`, sharded over all local devices, for a batch of any size.

    Positional arguments are arrays or pytrees with the batch along the first axis. Keyword arguments are shared by
    all its items. As under `jit`, a failed solve does not raise: return its `converged` too.

    Example:
        >>> import mrftext as mrf, numpy as np
        >>> def smooth(page, *, weight):
        ...     x = mrf.Real("x", page.shape)
        ...     return mrf.compile(mrf.example_fidelity(x, page, beta=1) + mrf.smoothness(x, weight=weight)).map()
        >>> best = mrf.batch(smooth)(np.ones((5, 4, 4)), weight=2.0)
        >>> best["x"].shape, bool(best.converged.all())
        ((5, 4, 4), True)
    """

    @functools.partial(jax.jit, static_argnames="mesh")
    def run(batches: tuple[Any, ...], shared: dict[str, Any], mesh: Mesh | None) -> Any:
        return sharded(jax.vmap(functools.partial(function, **shared)), mesh)(*batches)

    @functools.wraps(function)
    def batched(*batches: Any, **shared: Any) -> Any:
        sizes = {np.shape(leaf)[:1] for leaf in jax.tree.leaves(batches)}
        if len(sizes) != 1 or sizes & {(), (0,)}:
            raise ValueError(
                "batch: the positional arguments must be arrays with one first axis, of length 1 or more; got shapes "
                f"{[np.shape(leaf) for leaf in jax.tree.leaves(batches)]}. Stack lists, and pass what is shared by "
                "keyword."
            )
        return run(batches, shared, local_mesh((batches, shared)))

    return batched
