"""Files that a released version wrote still open whole."""

import json
import shutil
from pathlib import Path

import numpy as np

import mrftext as mrf
from mrftext.pages.report import Report

STORED = Path(__file__).parent / "stored"


def test_binarize_weights_that_read_only_grey_give_the_result_that_they_gave():
    stored = np.load(STORED / "weights-1-result.npz")
    found = mrf.binarize(stored["page"], weights=STORED / "weights-1.npz").image < 0.5
    assert np.count_nonzero(found != stored["ink"]) <= 3


def test_a_report_in_format_1(tmp_path):
    path = Path(shutil.copy(STORED / "report-1.jsonl", tmp_path))
    lines = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    report = Report(path)
    with report.opened():
        assert [line for name in dict.fromkeys(line["name"] for line in lines) for line in report.lines(name)] == lines
