"""Figures 1 to 3 of Chen and others (2020), and a measure of their claim.

    python examples/chen_figures.py [OUT] [--pages FOLDER...]

Each FOLDER holds `images/` and `truth/`, as a DIBCO set does. Without one, a rendered page is used.
"""

import argparse
from pathlib import Path

import jax
import numpy as np

import mrftext as mrf
from mrftext.pages.read import Page, read
from mrftext.pages.write import write

RATIOS = {"none": None, "1": 1, "1/2": 1 / 2, "1/3": 1 / 3, "1/4": 1 / 4, "1/5": 1 / 5}
EVOLUTIONS = {
    "no evolution": {"sweeps": 0},
    "free evolution, 3 sweeps": {"eta": 0, "sweeps": 3, "average": 1},
    "tied evolution": {"eta": 1.8},
}


def pages(folders):
    """The 256² pixels with the most ink of each page, and their truth."""
    if not folders:
        sharp = mrf.render_text(48)[:256, :256]
        yield 0.25 + 0.5 * sharp + np.random.default_rng(0).normal(0, 0.15, sharp.shape), sharp < 0.5
    for path in (path for folder in folders for path in sorted(folder.glob("images/*"))):
        truth = read(next(path.parents[1].glob(f"truth/{path.stem}.*")))[0].pixels < 0.5
        part = mrf.documents.busiest(truth, 256)
        yield read(path)[0].pixels[part], truth[part]


def restore(page, evolution, ratio):
    smoothing = {"steps": 30, "ratio": ratio, "tau": 0} if ratio else {"steps": 0}
    return mrf.denoise(page, model="chen2020", **EVOLUTIONS[evolution], **smoothing).image


def figure_1(page):
    """The plane evolving with no field: below, at and above the critical temperature."""
    y = np.where(mrf.documents.bit_plane(page), -1, 1)
    for temperature in (1.5, 2.269, 3.5):
        posterior = mrf.compile(mrf.ising_coupling(mrf.Spin("s", y.shape), J=1), np.full(100, temperature))
        chain = {"num_samples": 100, "num_warmup": 0, "num_chains": 1, "keep_samples": True, "init": {"s": y}}
        film = posterior.sample(jax.random.key(0), method="metropolis", **chain).samples["s"][0]
        yield from ((f"kT/J = {temperature}, sweep {n}", film[n - 1] < 0) for n in (1, 10, 100))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path, nargs="?", default=Path("out"))
parser.add_argument("--pages", type=Path, nargs="*", default=[])
arguments = parser.parse_args()
labelled = list(pages(arguments.pages))
page = labelled[0][0]

figure_2 = {"page": page, "eighth bit plane": mrf.documents.bit_plane(page)}
figure_2 |= {name: restore(page, name, None) for name in list(EVOLUTIONS)[1:]}
figure_3 = {f"{name}, ratio {r}": restore(page, name, RATIOS[r]) for r in list(RATIOS)[2:] for name in EVOLUTIONS}
for number, (panels, columns) in enumerate([(dict(figure_1(page)), 3), (figure_2, 2), (figure_3, 3)], 1):
    write(arguments.out / f"chen_figure_{number}.png", Page(mrf.side_by_side(panels, columns)))

print(f"Mean F-measure over {len(labelled)} pages\n\n| ratio | {' | '.join(EVOLUTIONS)} |\n|---|---|---|---|")
for name, ratio in RATIOS.items():
    scores = [[mrf.metrics.f_measure(restore(p, e, ratio) < 0.5, truth) for e in EVOLUTIONS] for p, truth in labelled]
    print(f"| {name} | {' | '.join(f'{score:.1f}' for score in np.mean(scores, axis=0))} |")
