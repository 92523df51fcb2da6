"""Which strokes to distrust: restore a blurred page, and draw its uncertainty beside its true error."""

import jax
import numpy as np

import mrftext as mrf
from mrftext.pages.write import Page, write

truth = 0.1 + 0.8 * mrf.render_text(20)[:48, :96]
camera = mrf.Camera(zoom=2, psf=1.0, noise=0.02, shifts=[(0, 0), (0.9, 0.2), (-0.3, 1.0), (0.8, -0.9)])
frames = camera(truth) + np.random.default_rng(0).normal(0, 0.02, (4, 24, 48))

x = mrf.Real("x", truth.shape)
draws = mrf.compile(mrf.observed(x, frames, camera) + mrf.smoothness(x, weight=6)).sample(jax.random.key(0))
print(f"The 90% intervals cover {mrf.calibration.coverage(draws.mean['x'], draws.std['x'], truth):.0%} of the truth.")
write("out/uncertainty_map.png", Page(mrf.uncertainty_picture(draws.mean["x"], draws.std["x"], truth)))
