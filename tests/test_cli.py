import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from oracles import dense_camera, differences
from PIL import Image
from typer.testing import CliRunner

import mrftext as mrf
from mrftext.cli.app import app

ROOT = str(Path(mrf.__file__).parents[1])
SHIFTS = [(0, 0), (1, -0.5)]
MODEL = """
import mrftext as mrf

JOB = "superres"

def prepare(frames):
    return {"level": float(frames.mean())}

def energy(frames, camera, *, level, weight=3.0, pull=True):
    x = mrf.Real("x", camera.grid(frames))
    prior = mrf.smoothness(x, weight=weight) + pull * mrf.example_fidelity(x, level, beta=1)
    return mrf.observed(x, frames, camera) + prior

def finish(image, *, flips=0):
    return image[::-1] if flips else image
"""


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for n, frame in enumerate(np.random.default_rng(0).integers(100, 156, (2, 5, 6), np.uint8)):
        Image.fromarray(frame).save(f"[b]{n}.png", dpi=(100, 100))
    (tmp_path / "mine.py").write_text(MODEL)
    return tmp_path


BURST = ["superres", "[b]0.png", "[b]1.png", "--shift=0,0", "--shift=1,-0.5", "--psf", "1", "--noise", "0.02"]


def test_a_users_model_file(folder):
    result = run(*BURST, "-o", "new/out.png", "--model", "mine.py", "--set", "weight=7", "--set", "flips=1")
    assert result.exit_code == 0
    frames = np.stack([np.asarray(Image.open(f"[b]{n}.png")) for n in range(2)]) / 255
    w, d = dense_camera((10, 12), 2, 1.0, SHIFTS) / 0.02, differences((10, 12))
    expected = np.linalg.solve(
        w.T @ w + 14 * d.T @ d + 2 * np.eye(120), w.T @ frames.ravel() / 0.02 + 2 * frames.mean()
    )
    with Image.open("new/out.png") as image:
        np.testing.assert_allclose(np.asarray(image) / 255, expected.reshape(10, 12)[::-1], atol=0.6 / 255)
        assert image.info["dpi"] == pytest.approx((200, 200), abs=0.1)


def test_the_python_call_reports_its_settings(folder):
    result = mrf.superres(np.full((5, 6, 3), 51, np.uint8), model="mine.py", zoom=3, weight=2)
    np.testing.assert_allclose(result.image, np.full((15, 18), 0.2), atol=1e-4)
    assert result.converged
    assert result.settings.items() >= {"zoom": 3, "weight": 2, "pull": True, "dropped": []}.items()
    assert result.settings["level"] == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["superres", "[b]0.png", "[b]1.png"], "give their shifts"),
        ([*BURST, "--each"], "Several shifts make a burst"),
        ([*BURST, "--report", "r.jsonl"], "--report is for pages restored each"),
        ([*BURST, "--max-pixels", "29"], "6 x 5 pixels is past the limit of 29; raise --max-pixels"),
        (["binarize", "[b]0.png", "[b]1.png"], "out.png names one file"),
        (["denoise", "[b]0.png", "--format", "tif"], "--format is for a folder"),
        (["superres", "[b]0.png", "[b]1.png", "--shift=0,0"], "2 frames but 1 shifts"),
        (["superres", "[b]0.png", "--shift=1"], "--shift takes two numbers"),
        (["superres", "[b]missing.png"], "[b]missing.png"),
        (["superres", "mine.py"], "not an image"),
        (["superres", "[b]0.png", "--shift=0,50"], "wholly outside"),
        ([*BURST, "--psf", "0"], "psf must be"),
        ([*BURST, "--zoom", "5000"], "over the limit"),
        ([*BURST, "--model", "nobody"], "There is no model 'nobody'"),
        ([*BURST, "--model", "mine.py", "--set", "wieght=1"], "settings are: weight, pull, flips"),
        ([*BURST, "--model", "mine.py", "--set", "pull=2"], "takes true or false"),
        ([*BURST, "--model", "mine.py", "--set", "weight=-900"], "not bounded below"),
        ([*BURST, "--model", "mine.py", "--examples", "[b]0.png"], "no setting 'examples'"),
    ],
)
def test_errors_name_the_cause_and_write_nothing(folder, arguments, message):
    result = run(*arguments, "-o", "out.png")
    assert result.exit_code == 1
    assert message in result.stderr
    assert not (folder / "out.png").exists()


def test_an_input_is_never_overwritten(folder):
    before = (folder / "[b]1.png").read_bytes()
    assert "is an input" in run(*BURST, "-o", folder / "[b]1.png").stderr
    assert (folder / "[b]1.png").read_bytes() == before


def test_score(folder):
    a, b = (np.asarray(Image.open(f"[b]{n}.png")) / 255 for n in range(2))
    scores = json.loads(run("score", "[b]0.png", "[b]1.png", "--json").stdout)
    assert list(scores) == ["rmse", "rmseb", "psnr", "ssim"]
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean((a - b) ** 2)))
    assert json.loads(run("score", "[b]0.png", "[b]0.png", "--json").stdout)["psnr"] is None


def test_models_are_listed_with_their_settings():
    assert "huber (superres)" in (listing := run("models").stdout)
    assert "threshold=0.02" in listing


@pytest.mark.slow
def test_the_demo_beats_the_baselines(tmp_path):
    lines = [line.split() for line in run("demo", "-o", tmp_path).stdout.splitlines()]
    scores = {line[0]: (float(line[2]), float(ours[2])) for line, ours in zip(lines[1::4], lines[2::4], strict=True)}
    assert scores["bicubic"][1] < 0.7 * scores["bicubic"][0]
    assert scores["Otsu"][1] > scores["Otsu"][0]
    assert scores["median"][1] > scores["median"][0]
    assert {path.stem for path in tmp_path.iterdir()} == {"superres", "binarize", "denoise"}


@pytest.mark.parametrize(
    ("module", "slow"),
    [("cli.app", ["jax", "numpy", "rich"]), ("jobs.superresolution", ["jaxopt", "scipy.signal", "matplotlib"])],
)
def test_slow_imports_wait_until_they_are_needed(module, slow):
    code = f"import sys, mrftext.{module}; sys.exit(any(name in sys.modules for name in {slow}))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_code_page_that_lacks_a_character_spells_it_out(folder):
    (folder / "mine.py").write_text(MODEL + "\ndef options():\n    return None\n")
    command = [sys.executable, "-m", "mrftext", *BURST, "--model", "mine.py", "-o", "том 頁.png"]
    environment = {"PYTHONIOENCODING": "cp1251", "JAX_COMPILATION_CACHE_DIR": "", "PYTHONPATH": ROOT}
    printed = subprocess.run(command, env=os.environ | environment, capture_output=True, check=True).stdout
    assert printed.decode("cp1251").splitlines()[-1] == "Wrote том \\u9801.png: 12 x 10 pixels."


@pytest.mark.parametrize("kept", [0, 100, None], ids=["empty", "cut", "whole"])
def test_fit_starts_again_from_a_damaged_checkpoint(folder, monkeypatch, kept):
    def fine_tune(*_, checkpoint, **__):
        raise RuntimeError("resuming" if checkpoint.exists() else "starting")

    monkeypatch.setattr("mrftext.jobs.fitting.fine_tune", fine_tune)
    monkeypatch.setattr("mrftext.pages.pairs.read_pairs", lambda *_, **__: [])
    checkpoint = folder / "w.checkpoint.npz"
    mrf.save_weights(checkpoint, {"losses": np.ones(3)})
    checkpoint.write_bytes(checkpoint.read_bytes()[:kept])
    assert run("fit", "denoise", ".", "-o", "w.npz").stderr.endswith("resuming\n" if kept is None else "starting\n")


def test_uncertainty_files(folder):
    model = ["--model", "mine.py", "--set", "pull=off"]
    (folder / "mine.py").write_text(MODEL.partition("def finish")[0])
    for name in ("doubt.tif", "doubt.png"):
        assert run(*BURST, *model, "-o", "out.png", "--uncertainty", name).exit_code == 0
    w, d = dense_camera((10, 12), 2, 1.0, SHIFTS) / 0.02, differences((10, 12))
    expected = np.sqrt(np.diag(np.linalg.inv(w.T @ w + 6 * d.T @ d)))
    np.testing.assert_allclose(tifffile.imread("doubt.tif").ravel(), expected, rtol=1e-3)
    with Image.open("doubt.png") as picture:
        assert picture.mode == "RGB"
    assert "written twice" in run(*BURST, *model, "-o", "out.png", "--uncertainty", "out.png").stderr


def test_finish_applies_to_each_draw(folder):
    (folder / "mine.py").write_text(MODEL + "\ndef finish(image):\n    return 0.5 + 0.1 * image\n")
    result = mrf.superres(np.full((5, 6), 0.5), model="mine.py", uncertainty=True)
    w, d = dense_camera((10, 12), 2, 1.0, [(0, 0)]) / 0.02, differences((10, 12))
    variance = np.diag(np.linalg.inv(w.T @ w + 6 * d.T @ d + 2 * np.eye(120)))
    assert np.mean(result.uncertainty.ravel() ** 2 / variance) == pytest.approx(0.01, rel=0.2)
