"""Stochastic gradient descent that shows its progress, and can be stopped and resumed."""

import functools
import math
import time
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from rich.console import Console
from rich.progress import Progress

from ..energy.static import Static, unwrapped
from ..inference.estimate import ConvergenceWarning, SolveError
from .checkpoints import Checkpoint, Run, State

SAVE_EVERY = 30.0
"""Seconds between checkpoints."""
PATIENCE = 10
"""How many steps in a row may fail on every example."""
_CAUSE = (
    "the loss or its gradient was not finite, as when a solve does not converge. Remove any NaN from the inputs, "
    "start from parameters for which `.map()` works, or lower the learning rate: that of `optimizer`, or `rate`."
)


def train(
    loss: Callable[[Any, Any, jax.Array], jax.Array],
    parameters: Any,
    example: Callable[[int], Any],
    *,
    steps: int,
    batch: int,
    optimizer: optax.GradientTransformation,
    seed: int,
    checkpoint: Checkpoint | None,
    progress: bool,
) -> tuple[Any, np.ndarray]:
    """Minimise the mean of `loss(parameters, example(n), key)`. Returns the parameters, and each step's loss.

    Examples are taken one at a time: their shapes may differ, and on a CPU that is quicker than `vmap`.
    """
    if steps < 1 or batch < 1:
        raise ValueError(f"steps and batch must be 1 or more; got {steps} and {batch}.")

    @functools.partial(jax.jit, donate_argnums=0)
    def add(total: Any, parameters: Any, item: Any, n: Any) -> Any:
        found = jax.value_and_grad(loss)(parameters, unwrapped(item), jax.random.fold_in(jax.random.key(seed), n))
        good = jnp.isfinite(found[0] + optax.tree.norm(found[1]))
        return jax.tree.map(lambda a, b: a + jnp.where(good, b, 0), total, (jnp.ones(()), *found))

    @jax.jit
    def nothing(parameters: Any) -> Any:
        return jnp.zeros(()), jnp.zeros(()), jax.tree.map(jnp.zeros_like, parameters)

    @jax.jit
    def update(state: State, gradient: Any, count: Any, pace: Any) -> State:
        moves, inner = optimizer.update(optax.tree.scale(1 / count, gradient), state.optimizer, state.parameters)
        return State(optax.apply_updates(state.parameters, optax.tree.scale(pace, moves)), inner)

    def advance(run: Run, pace: float) -> tuple[Run, int]:
        """The run after one more step, and how many examples failed in it."""
        state, losses, seen = run
        total = nothing(state.parameters)
        for n in range(len(losses) * batch, (len(losses) + 1) * batch):
            given = example(n)
            seen = checkpoint.seeing(seen, given) if checkpoint else seen
            # A Python integer, boolean or string may decide the energy's form, so it is not traced.
            item = jax.tree.map(lambda v: Static.of(v) if isinstance(v, int | str) else v, given)
            total = add(total, state.parameters, item, n)
        if not (count := int(total[0])):
            return Run(state, [*losses, math.nan], seen), batch
        return Run(update(state, total[2], count, pace), [*losses, float(total[1]) / count], seen), batch - count

    run, probe = Run(State(parameters, optimizer.init(parameters)), []), np.zeros(2)
    if checkpoint:
        # Code has no digest, but a changed energy, objective or optimiser shows in the first step.
        first, _ = advance(run, 1.0)
        probe = np.array([first.losses[0], optax.tree.norm(optax.tree.sub(first.state.parameters, parameters))])
        run = checkpoint.resume(run, probe, example, steps=steps, batch=batch)
    saved, failed = time.monotonic(), 0
    with Progress(console=Console(stderr=True), disable=not progress) as bar:
        task = bar.add_task("Fitting", total=steps, completed=len(run.losses))
        for step in range(len(run.losses), steps):
            run, failures = advance(run, pace_at(step, steps))
            failed += failures
            if np.count_nonzero(np.isnan(run.losses[-PATIENCE:])) >= min(PATIENCE, steps):
                raise SolveError(f"Fitting failed at step {step + 1}: {_CAUSE}")
            recent = [value for value in run.losses[-50:] if not math.isnan(value)] or [math.nan]
            bar.update(task, advance=1, description=f"Fitting, loss {np.mean(recent):.4g}")
            if checkpoint and (step + 1 == steps or time.monotonic() > saved + SAVE_EVERY):
                checkpoint.save(run, probe)
                saved = time.monotonic()
    if failed:
        warnings.warn(f"{failed} examples were passed over: {_CAUSE}", ConvergenceWarning, stacklevel=3)
    return run.state.parameters, np.array(run.losses)


def pace_at(step: int, steps: int) -> float:
    """Warm up, hold, and fall to nothing over the last 60%. Until it falls, a resumed run may change `steps`."""
    return min((step + 1) / min(1 + steps / 20, 100), 1, (steps - step) / (0.6 * steps))
