"""Folders: naming, the report, failures, and Dask."""

import json
import os
import signal
import subprocess
import sys
import time
import tracemalloc
from contextlib import ExitStack
from pathlib import Path

import distributed
import numpy as np
import pytest
import tifffile
from filelock import FileLock
from PIL import Image
from typer.testing import CliRunner

import mrftext as mrf
from mrftext.cli.app import app
from mrftext.pages.read import Page, read
from mrftext.pages.write import write

# It solves nothing, so that the tests pay only for the files. DIE_AT kills its process on that page.
MODEL = """
import itertools, os, signal
from pathlib import Path
import numpy as np
import mrftext as mrf

JOB = "binarize"
calls = itertools.count(1)

def prepare(page, *, level=0.5, weights=""):
    if next(calls) == int(os.environ.get("DIE_AT", 0)):
        os.kill(os.getpid(), signal.SIGKILL)
    if page.shape == (3, 3):
        raise KeyError("odd page")
    return {"level": float(Path(weights).read_text()) if weights else level, "spread": float("nan")}

def energy(page):
    return mrf.ising_field(mrf.Spin("s", page.shape), 0.0)

def start(page, *, level):
    return np.where(np.asarray(page) < level, 1.0, -1.0)

def options():
    return None
"""
ENLARGE = """
import numpy as np
import mrftext as mrf

JOB = "superres"

def energy(frames, camera):
    return mrf.smoothness(mrf.Real("x", camera.grid(frames)), weight=1.0)

def start(frames, camera):
    return np.kron(np.mean(frames, axis=0), np.ones((camera.zoom, camera.zoom)))

def options():
    return None
"""
BINARIZE = ["binarize", "in", "--model", "cut.py"]
SUPERRES = ["superres", "--model", "enlarge.py", "--psf", "1", "--noise", "0.02"]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(mrf.__file__).parents[1])}


def scan(seed, shape=(8, 10)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


FILES = {"a.png": [0], "a.tif": [1], "box/Página 1.BMP": [2], "box/book.tif": [3, 4, 5, 6], "z.pgm": [7]}
RESULTS = ["a.png.png", "a.tif.png", "box/Página 1.png", "box/book.tif", "z.png"]


@pytest.fixture(autouse=True)
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, seeds in FILES.items():
        write(Path("in", name), [Page(scan(seed), (300, 200)) for seed in seeds])
    Path("cut.py").write_text(MODEL)
    Path("enlarge.py").write_text(ENLARGE)


def run(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def report(folder="out"):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in Path(folder, "report.jsonl").read_text().splitlines()]


def contents(folder):
    """Every file, hidden ones too, and the report less its times."""
    files = {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }
    return files | {"report.jsonl": [line | {"seconds": 0} for line in report(folder)]}


def pixels(path):
    return np.array([page.pixels for page in read(path)])


def test_a_folder_is_mirrored_and_reported():
    Path("in/notes.txt").write_text("left out, and named")
    Path("in/._a.png").write_text("hidden")
    Path("in/box/loop").symlink_to("..")
    assert "notes.txt" in run(*BINARIZE, "-o", "in/out", "--set", "level=0.4", "--seed", "3").stderr
    assert set(contents("in/out")) == {*RESULTS, "report.jsonl"}
    for name, seeds in zip(RESULTS, FILES.values(), strict=True):
        np.testing.assert_array_equal(pixels(Path("in/out", name)), [scan(seed) >= 102 for seed in seeds])
    assert [page.dpi for page in read("in/out/box/book.tif")] == [(300, 200)] * 4
    with tifffile.TiffFile("in/out/box/book.tif") as tiff:
        assert {page.compression.name for page in tiff.pages} == {"CCITTFAX4"}
    lines = report("in/out")
    assert [(Path(line["input"]), line["output"], line["page"]) for line in lines] == [
        (Path.cwd() / "in" / source, name, number + 1)
        for (source, seeds), name in zip(FILES.items(), RESULTS, strict=True)
        for number in range(len(seeds))
    ]
    for line in lines:
        assert line.items() >= {"format": 1, "status": "done", "converged": True}.items()
        assert line["settings"].items() >= {"level": 0.4, "seed": 3, "spread": None}.items()
    assert "0 files to in/out; 5 already done" in run(*BINARIZE, "-o", "in/out", "--set=level=.4", "--seed=3").stdout


def test_the_report_and_the_maps_are_the_python_call_s():
    model = "def energy(page):\n    return mrf.ising_field(mrf.Spin('s', page.shape), 0.5 - page)"
    Path("soft.py").write_text(
        f"import mrftext as mrf\nJOB = 'denoise'\n{model}\ndef options(): return {{'num_samples': 20}}"
    )
    command = ["denoise", "in/box/book.tif", "--model", "soft.py", "-o", "out", "--uncertainty", "maps"]
    run(*command, "--format", "pdf")
    expected = [mrf.denoise(scan(seed), model="soft.py", uncertainty=True) for seed in FILES["box/book.tif"]]
    np.testing.assert_array_equal(pixels("out/book.pdf"), [result.image for result in expected])
    np.testing.assert_array_equal(pixels("maps/book.tif"), [result.uncertainty for result in expected])
    for line, result in zip(report(), expected, strict=True):
        assert (line["doubt"], line["converged"]) == (pytest.approx(result.doubt, abs=1e-6), result.converged)
        assert min(line["doubt"], line["seconds"]) > 0
    Path("maps/book.tif").unlink()
    assert "Wrote out/book.pdf" in run(*command, "--format", "pdf").stdout


def test_bad_files_are_named_and_the_rest_are_done():
    Path("in/b\x1b[2J[red].png").write_bytes(Path("in/a.png").read_bytes()[:-60])
    write("in/c.tif", [Page(scan(0)), Page(scan(1, (3, 3))), Page(scan(2))])
    write("in/zz.tif", [Page(scan(0)), Page(scan(1, (10, 11)))])
    result = run(*BINARIZE, "-o", "out", "--max-pixels", "100", status=1)
    assert "5 files to out; 3 failed" in result.stdout
    assert "Skipped in/b\\x1b[2J[red].png: cannot read" in result.stderr
    assert "Skipped in/c.tif: page 2: KeyError: 'odd page'" in result.stderr
    assert "zz.tif, page 2: a page of 11 x 10 pixels is past the limit of 100; raise --max-pixels" in result.stderr
    assert {name for name in contents("out") if name[0] != "."} == {*RESULTS, "report.jsonl"}
    failed = [Path(line["input"]).name for line in report() if line["status"] == "failed"]
    assert failed == ["b\x1b[2J[red].png", "c.tif", "zz.tif"]

    Path("in", failed[0]).unlink()
    write("in/c.tif", Page(scan(0)))
    assert "2 files to out; 5 already done\n" in run(*BINARIZE, "-o", "out").stdout
    assert {line["status"] for line in report()} == {"done"}
    assert set(contents("out")) == {*RESULTS, "c.png", "zz.tif", "report.jsonl"}


def test_inputs_never_share_an_output():
    command = ["binarize", "--model", "cut.py", "-o", "out"]
    run(*command, "in/a.png")
    assert "out/a.png is the result of" in run(*command, "in/a.tif", status=1).stderr
    np.testing.assert_array_equal(pixels("out/a.png")[0], scan(0) > 127)
    write("other/A.png", Page(scan(9)))
    run(*command[:-1], "both", "in/a.png", "in/box", "other/A.png", "in/box/../a.png")
    assert set(contents("both")) == {"a.png.png", "A.png-2.png", *RESULTS[2:4], "report.jsonl"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in", "-o", "in"], "in is an input"),
        (["in/a.png", "in/z.pgm", "-o", "in"], "a.png is an input"),
        (["in/z.pgm", "in/a.tif", "-o", "in"], "in/a.png is not a result"),
        (["in", "-o", "out", "--report", "cut.py"], "cut.py is an input"),
        (["in", "-o", "out", "--report", "enlarge.py"], "Line 2 of enlarge.py is not from an mrftext report"),
        (["in", "-o", "cut.py/out"], "cannot write cut.py/out"),
        (["in", "-o", "out", "--uncertainty", "cut.py/maps"], "cannot write cut.py/maps"),
        (["in/box/book.tif", "-o", "out.png"], "only .tif and .pdf hold several pages"),
    ],
)
def test_refusals_come_before_the_work(arguments, message):
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    (line,) = run("binarize", "--model", "cut.py", *arguments, status=1).stderr.splitlines()
    assert message in line
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


def test_scans_in_the_output_folder_are_never_replaced():
    write("in/box/z.png", Page(scan(9)))
    assert "in/box/z.png is not a result" in run(*BINARIZE, "-o", "in/box", status=1).stderr
    np.testing.assert_allclose(pixels("in/box/z.png")[0], scan(9) / 255, atol=1e-6)


def test_a_result_stays_ours_while_its_input_is_bad():
    run(*BINARIZE, "-o", "out")
    Path("in/z.pgm").write_text("damaged")
    run(*BINARIZE, "-o", "out", status=1)
    write("in/z.pgm", Page(scan(9)))
    assert "Wrote out/z.png" in run(*BINARIZE, "-o", "out").stdout


def test_the_result_of_a_file_that_has_since_failed_is_not_another_file_s():
    command = ["binarize", "--model", "cut.py", "-o", "out"]
    run(*command, "in/a.png")
    run(*command, "in/a.png", "--seed", "1", "--max-pixels", "1", status=1)
    assert "out/a.png is the result of" in run(*command, "in/a.tif", status=1).stderr
    Path("out/a.png").unlink()
    run(*command, "in/a.tif")


def test_one_run_at_a_time():
    with FileLock("out/.report.jsonl.work/lock"):
        assert "Another run" in run(*BINARIZE, "-o", "out", status=1).stderr


def test_superres_of_pages_and_of_a_burst():
    pages = np.kron([scan(seed) for seed in FILES["box/book.tif"]], np.ones((2, 2))) / 255
    run(*SUPERRES, "in", "-o", "out")
    run(*SUPERRES, "in/box/book.tif", "-o", "each.tif", "--each")
    for name in "out/box/book.tif", "each.tif":
        np.testing.assert_allclose(pixels(name), pages, atol=1e-6)
        assert read(name)[-1].dpi == (600, 400)
    assert set(contents("out")) == {*RESULTS, "report.jsonl"}
    run(*SUPERRES, "in/box/book.tif", "-o", "burst.tif", *["--shift=0,0"] * 4)
    np.testing.assert_allclose(pixels("burst.tif"), [pages.mean(axis=0)], atol=0.6 / 255)


def test_what_is_no_burst():
    write("wide.png", Page(scan(0, (8, 11))))
    message = run(*SUPERRES, "in/a.png", "wide.png", "-o", "out.png", status=1).stderr
    assert "Frame 2, in wide.png, is 11 × 8 pixels, but the first is 10 × 8" in message
    write("book.tif", [Page(scan(seed, (32, 32))) for seed in range(2)])
    assert "add --each" in run(*SUPERRES, "book.tif", "-o", "out.png", status=1).stderr
    assert not Path("out.png").exists()
    assert "give a folder as OUT" in message
    run(*SUPERRES, "in/a.png", "wide.png", "-o", "out")
    run(*SUPERRES, "book.tif", "-o", "out.tif", "--each")


def test_a_long_document_is_never_whole_in_memory():
    def peak(count):
        page = Image.fromarray(np.kron(scan(0), np.ones((32, 32), np.uint8)))
        page.save(f"{count}.tif", save_all=True, append_images=[page] * (count - 1))
        tracemalloc.start()
        try:
            run("binarize", f"{count}.tif", "--model", "cut.py", "-o", "out")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(23) - peak(3) < 20 * 256 * 320 / 2  # half a byte for each further pixel


def test_dask_with_a_worker_killed_equals_the_local_run(tmp_path):
    def start(*arguments, **environment):
        where = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard", "--scheduler-file=up.json"]
        environment |= {"DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
        command = [sys.executable, "-m", "dask", *arguments, *where]
        process = processes.enter_context(subprocess.Popen(command, cwd="cluster", env=ENVIRONMENT | environment))
        processes.callback(process.kill)
        return process

    Path("cluster").mkdir()
    Path("level.txt").write_text("0.3")
    write("in/odd.png", Page(scan(0, (3, 3))))
    command = [*BINARIZE, "--set", "weights=level.txt"]
    with ExitStack() as processes:
        scheduler = start("scheduler", "--port=0")
        doomed, _ = (start("worker", "--nthreads=1", "--no-nanny", DIE_AT=page) for page in "10")
        while not Path("cluster/up.json").exists():
            assert scheduler.poll() is None
            time.sleep(0.1)
        with distributed.Client(scheduler_file="cluster/up.json") as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        run(*command, "-o", "out", "--scheduler", address, status=1)
        assert doomed.wait(10) == -signal.SIGKILL
    run(*command, "-o", "local", status=1)
    assert contents("out") == contents("local")
    assert set(contents("out")) == {*RESULTS, "report.jsonl"}
