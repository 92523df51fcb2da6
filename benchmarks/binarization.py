"""The mean F-measure on the DIBCO pages, beside doxapy's methods with their default parameters."""

import numpy as np

import mrftext as mrf

from .harness import table
from .pages import YEARS, labelled

PEERS = ["OTSU", "SAUVOLA", "ISAUVOLA", "WOLF", "NICK", "SU", "GATOS"]
MODELS = ["howe2013", "learned_binarize"]


def doxa(name, page):
    import doxapy

    method = doxapy.Binarization(getattr(doxapy.Binarization.Algorithms, name))
    grey = np.rint(255 * mrf.as_grey(page)).astype(np.uint8)
    method.initialize(grey)
    result = np.empty_like(grey)
    method.to_binary(result, {})
    return result == 0


def rows(data):
    def row(name, scores):
        means = np.mean(scores, axis=0)
        best = means[: len(PEERS)].argmax()
        peers = f"{means[0]:.1f}", f"{means[1]:.1f}", f"{means[best]:.1f} ({PEERS[best].title()})"
        return name, len(scores), *peers, *(f"{mean:.1f}" for mean in means[len(PEERS) :])

    found = {}
    for name in [*YEARS, "phibd", "bickley"]:
        found[name] = []
        for page, truth in labelled(data, name, colour=True):
            masks = [doxa(peer, page) for peer in PEERS] + [mrf.binarize(page, model=m).image < 0.5 for m in MODELS]
            found[name].append([mrf.metrics.f_measure(mask, truth) for mask in masks])
        yield row(name, found[name])
    yield row("all DIBCO", [scores for year in YEARS for scores in found[year]])


def run(data):
    table("Binarisation: mean F-measure", ["set", "pages", "Otsu", "Sauvola", "doxapy's best", *MODELS], rows(data))
