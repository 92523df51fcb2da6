"""Retrain a learned model from nothing, and write its weights beside its file. Run it again to resume."""

import argparse
import functools
from pathlib import Path

import mrftext as mrf
from mrftext.jobs.fitting import network_optimizer
from mrftext.learning.training import Checkpoint, train
from mrftext.models import learned_binarize, learned_denoise, learned_superres

from . import binarize, denoise, superres

STEPS = {"superres": 14000, "binarize": 16000, "denoise": 5000}


def learn(job, data, checkpoint, steps):
    options = {"steps": steps, "batch": 8, "optimizer": network_optimizer(3e-3, 0.03), "seed": 0, "progress": True}
    if job == "superres":

        def loss(parameters, pair, key):
            return learned_superres.loss(pair[1], **pair[0], **parameters)

        pairs, start = functools.partial(superres.example, data), {"network": superres.fresh()}
        return train(loss, start, pairs, checkpoint=Checkpoint.of(checkpoint, start), **options)[0]
    model, source = {"binarize": (learned_binarize, binarize), "denoise": (learned_denoise, denoise)}[job]
    pairs, start = functools.partial(source.example, data), {"network": source.fresh()}
    return mrf.fit(model.energy, start, pairs, checkpoint=checkpoint, **options).parameters


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("job", choices=STEPS)
    parser.add_argument("--data", type=Path, required=True, help="the folder with books/ and binarization/")
    parser.add_argument("--work", type=Path, default=Path("checkpoints"), help="the folder for checkpoints")
    parser.add_argument("--steps", type=int)
    chosen = parser.parse_args()
    chosen.work.mkdir(parents=True, exist_ok=True)
    found = learn(chosen.job, chosen.data, chosen.work / f"{chosen.job}.npz", chosen.steps or STEPS[chosen.job])
    mrf.save_weights(Path(__file__).parents[1] / "models" / f"learned_{chosen.job}.npz", found["network"], half=True)
