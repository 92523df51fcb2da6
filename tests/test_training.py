"""The loop that trains the shipped binarising networks."""

import itertools
import math

import jax.numpy as jnp
import numpy as np
import pytest

from training.descent import Lesson, OutOfTime, Plan, descend, steps_done
from training.stream import CHUNK

TARGET = np.float32([0.5, -1, 2])
LESSON = Lesson(lambda key, page: page, lambda weights, page: jnp.sum((weights["point"] - page) ** 2))


def run(checkpoint, together, deadline=math.inf):
    plan = Plan(steps=150, batch=2, together=together, rate=0.05, pool=2 * CHUNK, steps_per_chunk=3)
    source = (np.tile(TARGET, (CHUNK, 1)) for _ in itertools.count())
    return descend({"point": np.zeros(3, np.float32)}, LESSON, plan, source, checkpoint, deadline)["point"]


@pytest.mark.parametrize("together", [False, True])
def test_a_stopped_descent_resumes_to_the_same_minimum(tmp_path, together):
    with pytest.raises(OutOfTime):
        run(tmp_path / "stopped.npz", together, deadline=0)
    assert steps_done(tmp_path / "stopped.npz") == 1
    resumed = run(tmp_path / "stopped.npz", together)
    np.testing.assert_array_equal(resumed, run(tmp_path / "whole.npz", together))
    np.testing.assert_allclose(resumed, TARGET, atol=0.02)
