"""Traced programs on disk give the results and errors of the plain path, and are never stale."""

import functools
import os
import sys
import time
from types import ModuleType

import jax
import numpy as np
import pytest

import mrftext as mrf
from mrftext.jobs import digests, programs
from mrftext.jobs.loader import built_in, load

pytestmark = pytest.mark.slow

PAGE = np.clip(mrf.render_text(9)[:14, :15] + np.random.default_rng(0).normal(0, 0.02, (14, 15)), 0, 1)
LENS = {"psf": 1.0, "noise": 0.02}
SETTINGS = {"howe2013": {"c": 100.0}}


@pytest.fixture
def run(tmp_path):
    """Scale an array as a new process would, and say whether that was traced."""

    def scaled(factor=2, x=PAGE):
        traced = []
        result = programs.Programs(tmp_path).run(lambda x: traced.append(x) or {"y": factor * x}, factor, x)
        np.testing.assert_allclose(result["y"], factor * x, rtol=1e-6)
        return bool(traced)

    return scaled


@pytest.fixture
def kept(tmp_path, monkeypatch):
    store = programs.Programs(tmp_path)
    monkeypatch.setattr(programs, "current", lambda: store)
    return tmp_path


def test_a_program_is_traced_again_when_anything_but_values_changes(run, monkeypatch):
    assert [run(), run(), run(x=PAGE + 1), run(3), run(x=PAGE[1:]), run(x=PAGE > 0.5)] == [1, 0, 0, 1, 1, 1]
    with jax.default_matmul_precision("highest"):
        assert run()
    assert not run()
    monkeypatch.setattr(programs, "_versions", lambda: ["newer"])
    assert [run(), run()] == [1, 0]
    edited = digests.library() | {"models/huber.py": "edited"}
    monkeypatch.setattr(programs, "library", lambda: edited)
    assert [run(), run()] == [1, 0]


def test_a_program_is_dropped_with_any_module_that_was_loaded(run, tmp_path, monkeypatch):
    files = [tmp_path / "helper.py", tmp_path / "namesake.py"]
    for file in files:
        file.write_text("GAIN = 1")
    monkeypatch.setitem(sys.modules, "helper", helper := ModuleType("helper"))
    helper.__file__ = str(files[0])
    assert [run(), run()] == [1, 0]
    before = files[0].stat()
    files[0].write_text("GAIN = 2")
    os.utime(files[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [run(), run()] == [1, 0]
    helper.__file__ = str(files[1])
    assert [run(), run()] == [1, 0]

    running = programs.Programs(tmp_path / "other")
    time.sleep(0.02)  # a tick of the file system's clock
    files[1].write_text("GAIN = 3")
    running.run(lambda x: x + 1, None, 2)
    assert not running.folder.exists()


def test_the_digest_covers_code_and_weights():
    assert {"compiler/plan.py", "models/huber.py", "models/learned_denoise.npz"} <= digests.library().keys()


def test_damaged_programs_are_replaced_and_old_ones_dropped(run, tmp_path, monkeypatch):
    run()
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert [run(), run()] == [1, 0]
    monkeypatch.setattr(programs, "MOST", 2)
    assert all(map(run, (3, 4)))
    assert len(list(tmp_path.iterdir())) == 2


def test_a_folder_that_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    assert programs.Programs(tmp_path / "file" / "folder").run(lambda x: x + 1, None, 2) == 3


def test_a_kept_job_follows_its_settings_and_fails_as_the_plain_one(request):
    job = functools.partial(mrf.denoise, np.tile(PAGE, (7, 2)), model="chen2020", eta=2.0, steps=0, sweeps=4, tile=48)
    cases = [{}, {"seed": 1}, {"J": 0.1}]
    plain = [job(**case) for case in cases]
    folder = request.getfixturevalue("kept")
    for case, expected in zip(cases, plain, strict=True):
        found = job(**case)
        np.testing.assert_array_equal(found.probability, expected.probability)
        assert (found.converged, found.doubt) == (expected.converged, expected.doubt)
    assert len(list(folder.iterdir())) == 1
    with pytest.raises(ValueError, match="temperature must be"):
        job(temperature=-1.0)
    with pytest.raises(mrf.SolveError, match="not finite"):
        job(eta=np.inf, H=np.inf)


def test_a_users_model_is_never_kept(kept):
    source = load("chen2020").module.__file__
    mrf.denoise(PAGE, model=source, steps=0, sweeps=0)
    assert not list(kept.iterdir())


@pytest.mark.parametrize("name", built_in())
def test_every_ready_made_model_can_be_declared_under_jit(name, kept, monkeypatch):
    def declare(question, given):
        for hook in "energy", "start":
            question.model.call(hook, given.inputs, {**given.keywords, **question.constants})
        raise InterruptedError

    monkeypatch.setattr("mrftext.jobs.inference._solve", declare)
    monkeypatch.setattr(mrf.Posterior, "map", lambda _, init, **__: init)  # slow to trace, and not in question
    job = load(name).job
    with pytest.raises(InterruptedError):
        getattr(mrf, job)(PAGE, model=name, **SETTINGS.get(name, {}), **LENS if job == "superres" else {})
