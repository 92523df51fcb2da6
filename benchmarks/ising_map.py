"""The exact MAP of an attractive Ising model, from given fields and couplings, against PyMaxflow's build and solve."""

import numpy as np

import mrftext as mrf
from mrftext.models import howe2013

from .harness import duration, isolated, measure, table
from .pages import book_pages, flipped, labelled


def problem(data, name):
    """The field, and the couplings to the right and down."""
    if name == "flipped bits":
        y = np.where(flipped(next(book_pages(data))[500:1700, 300:1300], 0.1), np.float32(-1), np.float32(1))
        return 1.1 * y, np.full_like(y, 0.7), np.full_like(y, 0.7)
    found = howe2013.prepare(next(labelled(data, name))[0])
    flat, edges = found["flat"], found["edges"]
    cuts = (np.where(flat < np.roll(flat, -1, axis), edges, np.roll(edges, -1, axis)) for axis in (1, 0))
    return found["field"].astype(np.float32), *(np.where(cut, 0, found["c"] / 2).astype(np.float32) for cut in cuts)


def pymaxflow(h, right, down):
    import maxflow

    graph = maxflow.Graph[float](h.size, 2 * h.size)
    nodes = graph.add_grid_nodes(h.shape)
    for J, place in ((right, 5), (down, 7)):
        graph.add_grid_edges(nodes, J, np.eye(9)[place].reshape(3, 3), symmetric=True)
    graph.add_grid_tedges(nodes, np.maximum(-h, 0), np.maximum(h, 0))
    graph.maxflow()
    return np.where(graph.get_grid_segments(nodes), 1, -1)


def product(h, right, down):
    s = mrf.Spin("s", h.shape)
    return mrf.compile(mrf.ising_field(s, h) + mrf.edge_coupling(s, mrf.per_clique(right, down))).map()


def compare(data, name):
    h, right, down = terms = problem(data, name)

    def energy(s):
        s = np.asarray(s, float)
        return -(h * s).sum() - (right[:, :-1] * s[:, :-1] * s[:, 1:]).sum() - (down[:-1] * s[:-1] * s[1:]).sum()

    peer, ours = (measure(lambda solve=solve: solve(*terms), seconds=0, least=2) for solve in (pymaxflow, product))
    least, best = energy(peer.result), ours.result
    excess = energy(best["s"]) - least
    assert excess <= best.gap * 1.001 <= 1.002e-4 * -least, "the energy is not within the reported gap"
    times = duration(peer.warm), duration(ours.warm), f"{peer.warm / ours.warm:.2f}×", duration(ours.compile)
    return name, f"{h.size / 1e6:.2f}", *times, f"{best.gap / -least:.1e}", f"{excess / -least:.1e}"


def run(data):
    names = ["flipped bits", "2009", "2011", "2013", "2016"]
    header = ["page", "megapixels", "PyMaxflow", "mrftext", "speed", "compile", "reported gap", "true excess"]
    table("Exact Ising MAP", header, (isolated(compare, data, name)[0] for name in names))
