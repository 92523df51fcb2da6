"""A posterior inside a NumPyro model: infer a prior's weight together with the image."""

import jax
import numpy as np
import numpyro

import mrftext as mrf
from mrftext.pages.write import Page, write

truth = mrf.gaussian(mrf.render_text(16)[4:18, :14], 1.0)
noisy = truth + np.random.default_rng(0).normal(0, 0.05, truth.shape)
x = mrf.Real("x", truth.shape)


def model():
    prior = mrf.smoothness(x, weight=numpyro.sample("weight", numpyro.distributions.LogNormal(3, 2)))
    mrf.compile(mrf.observed(x, noisy, jax.numpy.asarray, noise=0.05) + prior).to_numpyro()
    # Without its normalising constant, the prior would always prefer a weight of zero.
    numpyro.factor("normaliser", -mrf.log_normaliser(prior, flat=1))


mcmc = numpyro.infer.MCMC(
    numpyro.infer.NUTS(model, max_tree_depth=4), num_warmup=50, num_samples=50, progress_bar=False
)
mcmc.run(jax.random.key(0))
draws = mcmc.get_samples()
print(f"weight: {draws['weight'].mean():.0f} ± {draws['weight'].std():.0f}")
write("out/unknown_weight.png", Page(mrf.uncertainty_picture(draws["x"].mean(0), draws["x"].std(0), truth)))
