"""A damaged entry in JAX's cache of compiled programs is made again."""

import warnings

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache.compilation_cache import reset_cache

from mrftext.jobs.compilation_cache import mending


@pytest.fixture
def cache(tmp_path):
    settings = {
        "jax_enable_compilation_cache": True,
        "jax_compilation_cache_dir": str(tmp_path / "cache"),
        "jax_compilation_cache_max_size": 2**30,
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    before = {name: jax.config.values[name] for name in settings}
    for name, value in settings.items():
        jax.config.update(name, value)
    reset_cache()
    yield tmp_path / "cache"
    for name, value in before.items():
        jax.config.update(name, value)
    reset_cache()


def run(name="double"):
    """Compile a function that this process has not seen. Any warning that is not mended is an error."""

    def function(x):
        return 2 * x

    function.__name__ = name
    assert jax.jit(function)(np.float32(3)) == 6


@pytest.mark.parametrize("share", [0, 0.5], ids=["empty", "cut"])
def test_a_torn_entry_is_replaced_and_other_programs_stay(cache, share):
    run("other")
    run()
    (entry,), (other,) = cache.glob("jit_double-*-cache"), cache.glob("jit_other-*-cache")
    entry.write_bytes(entry.read_bytes()[: int(share * entry.stat().st_size)])
    with pytest.raises(UserWarning, match="Error reading"):
        run()
    with mending():
        run()
    assert entry.exists()
    assert other.exists()
    run()


def test_an_entry_without_its_time_of_use_does_not_block_the_rest(cache):
    run("other")
    next(cache.glob("*-atime")).unlink()
    with mending():
        run()
    run()
    assert list(cache.glob("jit_double-*-cache"))


def test_what_cannot_be_mended_is_shown(cache):
    cache.touch()
    with pytest.warns(UserWarning, match="compilation cache"), mending():
        run()
    with pytest.warns(UserWarning, match="something else"), mending():
        warnings.warn("something else", stacklevel=1)
