"""`learned_binarize` on the contests that it was not trained on: its parts, dark surrounds, and its speed."""

import numpy as np

import mrftext as mrf
from mrftext.models import learned_binarize
from mrftext.pages.read import read
from training.sources import LEFT_OUT

from .ablation import alone
from .binarization import doxa
from .harness import duration, isolated, measure, table
from .pages import labelled

YEARS = ["2013", "2016"]
A4 = (3508, 2480)


def surrounded(page, width=100):
    """On a scanner's dark, grainy bed."""
    bed = np.random.default_rng(0).normal(0.08, 0.02, np.add(page.shape[:2], 2 * width)).clip(0).astype(np.float32)
    bed = np.dstack([bed] * 3)
    bed[width:-width, width:-width] = np.atleast_3d(page)
    return bed


def quality_rows(data):
    network = alone(learned_binarize)

    def fm(page, truth, **model):
        return mrf.metrics.f_measure(mrf.binarize(page, **model).image < 0.5, truth)

    for year in YEARS:
        scores = [
            (fm(p, t, model=network), fm(p, t), fm(surrounded(p), np.pad(t, 100)))
            for p, t in labelled(data, year, colour=True)
        ]
        part, whole, dark = np.transpose(scores)
        yield year, *(f"{v:.2f}" for v in (part.mean(), whole.mean(), whole.min(), dark.mean(), max(whole - dark)))


def left_out_row(data):
    """PHIBD's page with the sharpest bleed-through."""
    name, stem = LEFT_OUT
    page, truth = (
        read(next(data.glob(f"binarization/{name}/{part}/{stem}.*")), colour=True)[0].pixels
        for part in ("images", "truth")
    )
    return name, stem, f"{mrf.metrics.f_measure(mrf.binarize(page).image < 0.5, mrf.as_grey(truth) < 0.5):.1f}"


def a4(data, year):
    """The year's first page, repeated."""
    page = next(labelled(data, year))[0]
    return np.pad(page, [(0, max(a - b, 0)) for a, b in zip(A4, page.shape, strict=True)], "wrap")[: A4[0], : A4[1]]


def seconds(data, year, peer):
    page = np.rint(255 * a4(data, year)).astype(np.uint8)
    return measure((lambda: doxa("GATOS", page / 255)) if peer else (lambda: mrf.binarize(page).image), least=2).warm


def speed_rows(data):
    for year in YEARS:
        theirs, ours = (isolated(seconds, data, year, peer)[0] for peer in (True, False))
        yield year, duration(theirs), duration(ours), f"{theirs / ours:.2f}×"


def run(data):
    header = ["set", "network alone", "whole MRF", "worst page", "with a dark surround", "worst loss to it"]
    table("Unseen contests: F-measure", header, quality_rows(data))
    table("A page left out of training", ["set", "page", "F-measure"], [left_out_row(data)])
    table("An A4 page at 300 dpi, warm", ["filled from", "doxapy's Gatos", "mrftext", "speed"], speed_rows(data))
