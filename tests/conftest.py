import os

import hypothesis
import jax
import pytest

# The workers inherit this. With a pool of BLAS threads each, they would spin against one another.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# On a GPU, the first process would otherwise take three quarters of the memory and leave the other workers none.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Resumed, distributed and reseeded runs are compared bit for bit, and a GPU's sums need not repeat unless asked to.
os.environ.setdefault("XLA_FLAGS", "--xla_gpu_deterministic_ops=true")

# Every example compiles a new program, so they are few, not shrunk, and the same in every run.
PHASES = [hypothesis.Phase.explicit, hypothesis.Phase.generate]
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=10, database=None, phases=PHASES
)
hypothesis.settings.load_profile("seeded")

# The command line turns the compilation cache on; tests use one only if it is named.
jax.config.update("jax_enable_compilation_cache", "JAX_COMPILATION_CACHE_DIR" in os.environ)


@pytest.fixture(autouse=True)
def quick_compilation(request):
    """Most tests solve tiny problems, where optimising a program takes far longer than running it."""
    jax.config.update("jax_disable_most_optimizations", not request.node.get_closest_marker("optimised"))
