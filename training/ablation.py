"""Train variants of `learned_binarize` from its weights, and score them: python -m training.ablation DATA WORK."""

import math
import sys
from pathlib import Path
from types import ModuleType

import numpy as np

import mrftext as mrf
from benchmarks.harness import table
from benchmarks.learned_pages import YEARS
from benchmarks.pages import labelled
from mrftext.models import learned_binarize as model

from . import binarize, variants

USUAL = binarize.COURSES["cpu"]
COURSE = USUAL._replace(windows=USUAL.windows._replace(steps=800, rate=3e-4))


def variant(name):
    def energy(page, *, network, depth, contrast, negative, bias=model.BIAS + model.LEAN):
        planes = model.planes(page, depth, contrast, negative)
        outputs = mrf.unet(network["unet"], planes, model.conditions(contrast))
        if name != variants.SECOND_PASS:
            return variants.energy(outputs[variants.OUTPUTS[name]], bias)
        first = outputs[variants.OUTPUTS[variants.SHIPPED]]
        minimum = mrf.compile(variants.energy(first)).map(**model.options())["s"]
        return variants.energy(variants.corrected(network["second"], first, minimum, planes), bias)

    module = ModuleType(name)
    vars(module).update(JOB=model.JOB, MARGIN=model.MARGIN, prepare=model.prepare, options=model.options, energy=energy)
    return module


def rows(data, weights):
    for name in [*variants.OUTPUTS, variants.SECOND_PASS]:
        chosen = variant(name)

        def score(page, truth, chosen=chosen):
            return mrf.metrics.f_measure(mrf.binarize(page, model=chosen, weights=weights).image < 0.5, truth)

        means = (np.mean([score(*pair) for pair in labelled(data, year, colour=True)]) for year in YEARS)
        yield name, *(f"{mean:.2f}" for mean in means)


def run(data, work):
    work.mkdir(parents=True, exist_ok=True)
    start = variants.spread(mrf.load_weights(Path(model.__file__).with_suffix(".npz")))
    network = binarize.learn(binarize.Run(data, work, 1, math.inf), COURSE, start, variants.loss)
    mrf.save_weights(work / "variants.npz", network)
    table("Mean F-measure", ["energy", *YEARS], rows(data, str(work / "variants.npz")))


if __name__ == "__main__":
    run(*map(Path, sys.argv[1:]))
