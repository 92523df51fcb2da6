"""Retrain a learned model from nothing, and write its weights beside its file. Run it again to resume."""

import argparse
import functools
import math
import os
import time
from pathlib import Path

import mrftext as mrf
from mrftext.jobs.fitting import network_optimizer
from mrftext.learning.checkpoints import Checkpoint
from mrftext.learning.training import train
from mrftext.models import learned_denoise, learned_superres

from . import binarize, denoise, superres
from .descent import OutOfTime

# Steps, examples in each, and the learning rate.
PLANS = {"superres": (8400, 4, 2e-3), "denoise": (4500, 4, 2e-3)}


def learn(job, data, checkpoint, steps):
    usual, batch, rate = PLANS[job]
    options = {"steps": steps or usual, "batch": batch, "optimizer": network_optimizer(rate, 0.04), "seed": 0}
    source = {"superres": superres, "denoise": denoise}[job]
    pairs, start = functools.partial(source.example, data), {"network": source.fresh()}
    if job == "denoise":
        return mrf.fit(learned_denoise.energy, start, pairs, checkpoint=checkpoint, **options).parameters["network"]

    def loss(parameters, pair, key):
        return learned_superres.loss(pair[1], **pair[0], **parameters)

    saved = Checkpoint.of(checkpoint, start, generated=True)
    return train(loss, start, pairs, checkpoint=saved, progress=True, **options)[0]["network"]


def learn_binarize(chosen):
    run = binarize.Run(chosen.data, chosen.work, chosen.workers, time.monotonic() + 60 * chosen.minutes)
    course = binarize.COURSES[chosen.plan]
    course = course._replace(windows=course.windows._replace(steps=chosen.steps or course.windows.steps))
    try:
        start = mrf.load_weights(chosen.start, needs="layout") if chosen.start else binarize.fresh(run, course)
        return binarize.learn(run, course, start)
    except OutOfTime:
        raise SystemExit("The time is up. Run this again to go on.") from None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("job", choices=["binarize", *PLANS])
    parser.add_argument("--data", type=Path, required=True, help="the folder with books/ and binarization/")
    parser.add_argument("--work", type=Path, default=Path("checkpoints"), help="the folder for checkpoints")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--plan", choices=binarize.COURSES, default="cpu", help="for binarize: its batch sizes")
    parser.add_argument("--start", type=Path, help="for binarize: weights to go on from; their layout is kept")
    parser.add_argument("--minutes", type=float, default=math.inf, help="for binarize: stop after this long")
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="for binarize: processes that make pages")
    chosen = parser.parse_args()
    chosen.work.mkdir(parents=True, exist_ok=True)
    if chosen.job == "binarize":
        found = learn_binarize(chosen)
    else:
        found = learn(chosen.job, chosen.data, chosen.work / f"{chosen.job}.npz", chosen.steps)
    mrf.save_weights(Path(__file__).parents[1] / "models" / f"learned_{chosen.job}.npz", found, half=True)
