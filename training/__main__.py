"""Retrain a learned model from nothing, and write its weights beside its file. Run it again to resume."""

import argparse
import functools
from pathlib import Path

import mrftext as mrf
from mrftext.jobs.fitting import network_optimizer
from mrftext.learning.checkpoints import Checkpoint
from mrftext.learning.training import train
from mrftext.models import learned_binarize, learned_denoise, learned_superres

from . import binarize, denoise, superres

# Steps, examples in each, and the learning rate.
PLANS = {"superres": (8400, 4, 2e-3), "binarize": (21000, binarize.BATCH, 1.3e-3), "denoise": (4500, 4, 2e-3)}


def learn(job, data, checkpoint, steps):
    usual, batch, rate = PLANS[job]
    options = {"steps": steps or usual, "batch": batch, "optimizer": network_optimizer(rate, 0.04), "seed": 0}
    source = {"superres": superres, "binarize": binarize, "denoise": denoise}[job]
    pairs, start = functools.partial(source.example, data), {"network": source.fresh()}
    if job == "binarize":
        options |= {"objective": binarize.objective}
    if job != "superres":
        energy = functools.partial(learned_binarize.energy, bias=0.0) if job == "binarize" else learned_denoise.energy
        return mrf.fit(energy, start, pairs, checkpoint=checkpoint, **options).parameters

    def loss(parameters, pair, key):
        return learned_superres.loss(pair[1], **pair[0], **parameters)

    saved = Checkpoint.of(checkpoint, start, generated=True)
    return train(loss, start, pairs, checkpoint=saved, progress=True, **options)[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("job", choices=PLANS)
    parser.add_argument("--data", type=Path, required=True, help="the folder with books/ and binarization/")
    parser.add_argument("--work", type=Path, default=Path("checkpoints"), help="the folder for checkpoints")
    parser.add_argument("--steps", type=int)
    chosen = parser.parse_args()
    chosen.work.mkdir(parents=True, exist_ok=True)
    found = learn(chosen.job, chosen.data, chosen.work / f"{chosen.job}.npz", chosen.steps)
    mrf.save_weights(Path(__file__).parents[1] / "models" / f"learned_{chosen.job}.npz", found["network"], half=True)
