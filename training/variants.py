"""The energies that `learned_binarize` is compared with. All read one network, and are trained together."""

import jax
import jax.numpy as jnp

import mrftext as mrf
from mrftext.models import learned_binarize as model

from .binarize import fields_of, misfit

SHIPPED, SECOND_PASS = "4 neighbours", "a second pass"
OUTPUTS = {SHIPPED: slice(0, 3), "8 neighbours": slice(3, 8), "no couplings": slice(8, 9)}
"""Each one's field and couplings, among the network's outputs."""
ORIGINS = [0, 1, 2, 0, 1, 2, 1, 2, 0]
"""Which output of the shipped network each starts as."""
DIAGONALS = slice(6, 8)
DIAGONAL_START = -3.0
"""Added to those outputs at first, so that 8 neighbours start as nearly the shipped energy."""
SECOND_LEVELS = [(16, 1, 0), (32, 1, 1)]


def spread(network):
    """Weights in which every energy starts from the field and the couplings of the shipped `network`."""
    unet, rows = network["unet"], len(network["unet"]["head"])
    head = unet["head"].reshape(rows, -1, len(unet["bias"]))[..., ORIGINS].reshape(rows, -1)
    bias = unet["bias"][ORIGINS]
    bias[DIAGONALS] += DIAGONAL_START
    return network | {"unet": unet | {"head": head, "bias": bias}, "second": mrf.new_unet(3, 0, 3, SECOND_LEVELS, 2)}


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


def loss(network, window):
    """The mean over the energies. The signs of the mean field stand in for the first minimum."""
    outputs = mrf.unet(network["unet"], window.planes, window.conditions).astype(float)
    fields = {name: fields_of(energy(outputs[part])) for name, part in OUTPUTS.items()}
    second = corrected(network["second"], outputs[OUTPUTS[SHIPPED]], jnp.sign(fields[SHIPPED]), window.planes)
    fields[SECOND_PASS] = fields_of(energy(second))
    return sum(misfit(each, window) for each in fields.values()) / len(fields)
