"""The energies that `learned_binarize` is compared with. All read one network, and are trained with it."""

import jax
import jax.numpy as jnp

import mrftext as mrf
from mrftext.models import learned_binarize as model

OUTPUTS = {"4 neighbours": slice(0, 3), "8 neighbours": slice(3, 8), "no couplings": slice(8, 9)}
"""Each one's field and couplings, among the network's outputs."""
SHIPPED, SECOND_PASS = "4 neighbours", "a second pass"
COUNT = 9


def fresh_second_pass():
    return mrf.new_unet(3, 0, 3, [(16, 1, 0), (32, 1, 1)], seed=2)


def energy(outputs, bias=0.0):
    h, couplings = model.as_terms(outputs)
    s = mrf.Spin("s", h.shape)
    field = mrf.ising_field(s, h + bias)
    if not len(couplings):
        return field
    stencil = mrf.NEIGHBOURS_4 if len(couplings) == 2 else mrf.NEIGHBOURS_8
    return field + mrf.edge_coupling.on(stencil)(s, mrf.per_clique(*couplings))


def corrected(weights, outputs, spins, planes):
    """The shipped `outputs`, after a small network has seen the `spins` that they gave."""
    seen = jax.lax.stop_gradient([spins, jnp.tanh(outputs[0]), planes[2]])
    return jax.lax.stop_gradient(outputs) + mrf.unet(weights, seen, []).astype(float)


def spread(network):
    """The reverse of `shipped`: every energy starts from the field and the couplings of these weights."""
    unet, copies = network["unet"], [0, 1, 2, 0, 1, 2, 1, 2, 0]
    head = unet["head"].reshape(len(unet["head"]), -1, 3)[..., copies].reshape(len(unet["head"]), -1)
    return network | {"unet": unet | {"head": head, "bias": unet["bias"][copies]}, "second": fresh_second_pass()}


def shipped(network):
    """The weights without the other energies' parts."""
    unet, part = network["unet"], OUTPUTS[SHIPPED]
    head = unet["head"].reshape(len(unet["head"]), -1, COUNT)[..., part].reshape(len(unet["head"]), -1)
    return {"layout": network["layout"], "unet": unet | {"head": head, "bias": unet["bias"][part]}}
