"""Plug-and-play: any JAX denoiser becomes a prior, as a derived node that the image is pulled towards."""

import jax.numpy as jnp
import numpy as np

import mrftext as mrf
from mrftext.pages.write import Page, write


def denoiser(x, *, steepness):
    """Smooth a little, then push each pixel towards ink or paper."""
    return 0.5 + 0.42 * jnp.tanh(steepness * (mrf.gaussian(x, 0.5) - 0.5))


truth = 0.1 + 0.8 * mrf.render_text(24)[:64, :128]
camera = mrf.Camera(zoom=2, psf=1.0, noise=0.02, shifts=[(0, 0), (0.9, 0.2), (-0.3, 1.0), (0.8, -0.9)])
frames = camera(truth) + np.random.default_rng(0).normal(0, 0.02, (4, 32, 64))

x, first = mrf.Real("x", truth.shape), mrf.bicubic(frames, camera)
prior = mrf.example_fidelity(x, mrf.derived(denoiser, x, steepness=4), beta=40)
best = mrf.compile(mrf.observed(x, frames, camera) + prior).map({"x": first}, refreshes=10)
panels = {"bicubic": first, "plug-and-play": best["x"], "truth": truth}
print({name: round(mrf.metrics.rmse(image, truth), 4) for name, image in panels.items()})
write("out/plug_and_play.png", Page(mrf.side_by_side(panels, 3)))
