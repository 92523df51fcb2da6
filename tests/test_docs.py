"""The code in the README, in docs/, in examples/ and in docstrings runs."""

import doctest
import importlib
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in path.read_text()]
SHORTER = {"park_experiments": ["--crops", "1", "--priors", "Park", "--sizes", "1.1"]}
LONG = {"chen_figures", "unknown_weight"}
SCRIPTS = [
    pytest.param(path, marks=[pytest.mark.optimised] * (path.stem in LONG))
    for path in sorted(ROOT.glob("examples/*.py"))
]
SOURCES = [path for path in sorted(ROOT.glob("mrftext/**/*.py")) if ">>> " in path.read_text()]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), {})


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_docstrings(source):
    module = importlib.import_module(".".join(source.relative_to(ROOT).with_suffix("").parts))
    assert doctest.testmod(module).failed == 0


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
@pytest.mark.slow
def test_examples(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [script.name, *SHORTER.get(script.stem, [])])
    runpy.run_path(str(script), run_name="__main__")
    assert list(tmp_path.glob("out/*.png"))
