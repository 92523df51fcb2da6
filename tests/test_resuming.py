"""Going on with a folder that was done in part, has changed, or has a damaged report."""

import ntpath
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from test_archive import BINARIZE, ENVIRONMENT, MODEL, RESULTS, contents, report, run, scan
from test_archive import archive as archive  # the fixture that lays out the folder

from mrftext.pages.document import Document
from mrftext.pages.read import Page
from mrftext.pages.write import write


def test_a_killed_run_resumes_in_the_middle_of_a_file():
    command = [sys.executable, "-m", "mrftext", *BINARIZE, "-o", "out"]
    assert subprocess.run(command, env=ENVIRONMENT | {"DIE_AT": "6"}).returncode == -signal.SIGKILL
    assert not Path("out/box/book.tif").exists()
    # What a kill at other moments leaves: half a line, and half a file.
    with Path("out/report.jsonl").open("a") as file:
        file.write('{"format": 1, "name": "z", "inp')
    Path("out/box", f".{'0' * 32}.part").touch()
    result = run(*BINARIZE, "-o", "out")
    assert [line.partition(" (")[0] for line in result.stderr.splitlines()] == [
        "in/box/book.tif, page 3 of 4",
        "in/box/book.tif, page 4 of 4",
        "in/z.pgm",
    ]
    run(*BINARIZE, "-o", "unbroken")
    assert contents("out") == contents("unbroken")


def flipped(content, at, bit=0):
    return content[:at] + bytes([content[at] ^ (1 << bit)]) + content[at + 1 :]


DAMAGE = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "zeros": lambda content: bytes(len(content)),
    "flipped": lambda content: flipped(content, len(content) // 3),
    "another page": lambda content: next(Path("out").rglob("1.npz")).read_bytes(),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_waiting_page_is_made_again(name, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    command = ["binarize", "in/box", "--model", "cut.py"]
    Path("in/box/Página 1.BMP").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(Document, "write", interrupt)
        run(*command, "-o", "out", status=130)
    (waiting,) = Path("out").rglob("2.npz")
    waiting.write_bytes(DAMAGE[name](waiting.read_bytes()))
    for stray in "9.npz", "3 (copy).npz":
        waiting.with_name(stray).touch()
    assert run(*command, "-o", "out").stderr == "in/box/book.tif, page 2 of 4 (file 1 of 1)\n"
    run(*command, "-o", "unbroken")
    assert contents("out") == contents("unbroken")


@pytest.mark.parametrize(
    ("before", "after", "redone"),
    [
        (b'{"format": 1, "name": "z"', b'z"format": 1, "name": "z"', 1),
        (b'{"format": 1, "name": "z"', b'{"formau": 1, "name": "z"', 1),
        (b'"name": "z"', b'"name": "x"', 1),
        (b'z.pgm", "status"', b'z.pgm", "statur"', 1),
        (b"z.pgm", b"z.p\xe7m", 1),
        (b'"page": 3,', b'"page"; 3,', 4),
        (b'\n{"format": 1, "name": "z"', b'\x0b{"format": 1, "name": "z"', 4),
        (b'{"format": 1, "name": "z"', b'\0\0\0\n{"format": 1, "name": "z"', 0),
        (b'{"format": 1, "name": "a.png"', b'\xef\xbb\xbf{"format": 1, "name": "a.png"', 0),
        (b"\n", b"\r\n", 0),
    ],
)
def test_a_damaged_line_of_the_report_costs_only_its_own_file(before, after, redone):
    run(*BINARIZE, "-o", "out")
    expected, path = contents("out"), Path("out/report.jsonl")
    assert before in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(before, after))
    assert run(*BINARIZE, "-o", "out").stderr.count("(file") == redone
    assert contents("out") == expected


def test_a_report_in_a_later_format_is_left_as_it_is():
    run(*BINARIZE, "-o", "out")
    path = Path("out/report.jsonl")
    later = path.read_text().replace('"format": 1', '"format": 2')
    path.write_text(later)
    assert "not from an mrftext report in format 1" in run(*BINARIZE, "-o", "out", status=1).stderr
    assert path.read_text() == later


@pytest.mark.parametrize("text", ['{"format": 1, "name": "my own record"}\n', '{"format": "quarto", "leaves": [\n'])
def test_another_file_that_looks_like_a_report_is_left_as_it_is(text):
    Path("mine.jsonl").write_text(text)
    assert "not from an mrftext report" in run(*BINARIZE, "-o", "out", "--report", "mine.jsonl", status=1).stderr
    assert Path("mine.jsonl").read_text() == text


def test_the_report_may_be_on_another_drive(monkeypatch):
    def on_windows(path):
        """Each folder in the working folder stands for a drive."""
        drive, *rest = Path(path).absolute().relative_to(Path.cwd()).parts
        return ntpath.join(f"{drive}:\\", *rest)

    def relpath(path, start):
        return ntpath.relpath(on_windows(path), on_windows(start)).replace("\\", "/")

    command = [*BINARIZE, "-o", "D/out", "--report", "C/report.jsonl"]
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", relpath)
        run(*command)
        assert "5 already done" in run(*command).stdout
        assert "Wrote 5 files" in run(*command, "--seed", "1").stdout
    assert report("C")[0]["output"] == os.path.abspath("D/out/a.png.png")


def replace_unseen(path, content):
    """With the same size and time."""
    before = os.stat(path)
    assert Path(path).write_bytes(content) == before.st_size
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


# Each change, and how many pages it undoes.
CHANGES = {
    "setting": (lambda: ["--set", "weights="], 8),
    "seed": (lambda: ["--seed", "1"], 8),
    "model": (lambda: replace_unseen("cut.py", MODEL.replace("1.0, -1.0", "-1.0, 1.0").encode()), 8),
    "weights": (lambda: replace_unseen("level.txt", b"0.7"), 8),
    "input": (lambda: replace_unseen("in/z.pgm", Path("in/z.pgm").read_bytes()[:-9] + bytes(9)), 1),
    "output": (lambda: write("out/z.png", Page(scan(9))), 1),
    "no output": (Path("out/box/book.tif").unlink, 4),
}


@pytest.mark.parametrize("name", CHANGES)
def test_what_has_changed_is_not_taken_for_done(name):
    Path("level.txt").write_text("0.3")
    command, (change, redone) = [*BINARIZE, "--set", "weights=level.txt"], CHANGES[name]
    run(*command, "-o", "out")
    command += change() or []
    assert run(*command, "-o", "out").stderr.count("(file") == redone
    run(*command, "-o", "fresh")
    assert contents("out") == contents("fresh")


def test_a_model_that_changes_during_a_run_stops_it():
    Path("cut.py").write_text(MODEL + "\ndef finish(s):\n    Path(__file__).write_text('JOB = 1')\n    return s")
    assert "must not change during a run" in run(*BINARIZE, "-o", "out", status=1).stderr
    assert [line["output"] for line in report()] == RESULTS[:1]


def test_a_moved_archive_is_still_done():
    run(*BINARIZE, "-o", "out")
    shutil.move("in", "there"), shutil.move("out", "here")
    assert "5 already done" in run("binarize", "there", "--model", "cut.py", "-o", "here").stdout
    assert report("here")[0]["input"] == os.path.abspath("there/a.png")
