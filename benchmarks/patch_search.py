"""The nearest 5×5 patch for each pixel of a 512² image, among 50,176 examples of rendered text.

Indexes are built before the clock starts. mrftext answers every query; a peer, whose time is proportional to
the number of queries, answers an even sample of them. The answers must be equally near, to rounding.
"""

import importlib.util
import time

import jax
import jax.numpy as jnp
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

import mrftext as mrf

from .harness import duration, isolated, measure, table

FONT_SIZE = 24
NOISE = 0.02


def windows(image):
    return sliding_window_view(image, (5, 5)).reshape(-1, 25)


def workload(noisy):
    """The image to search for, the blurred examples, and the share of examples that are blank."""
    rng = np.random.default_rng(0)
    page = 0.1 + 0.8 * mrf.render_text(FONT_SIZE * 1.05)
    image = gaussian_filter(page, 0.7) + NOISE * rng.standard_normal(page.shape, np.float32)
    sharp = 0.1 + 0.8 * mrf.render_text(FONT_SIZE)[:228, :228]
    blank = np.mean(np.ptp(windows(sharp), axis=1) == 0)
    sharp = sharp + noisy * NOISE * rng.standard_normal(sharp.shape, np.float32)
    return image, gaussian_filter(sharp, 0.5, radius=1), blank


def chunked_matmul(examples):
    @jax.jit
    def search(queries, examples):
        half = jnp.sum(examples**2, axis=1) / 2

        def nearest(query):
            return jnp.argmin(half - jnp.dot(examples, query, precision="highest"))

        return jax.lax.map(nearest, queries, batch_size=128)

    examples = jnp.asarray(examples)
    return lambda queries: search(queries, examples)


def faiss_flat(examples):
    import faiss

    index = faiss.IndexFlatL2(25)
    index.add(examples)
    return lambda queries: index.search(queries, 1)[1][:, 0]


def kd_tree(examples):
    tree = KDTree(examples)
    return lambda queries: tree.query(queries, workers=-1)[1]


# Each peer, and the step between the queries that it answers.
PEERS = {
    "chunked JAX matmul": (chunked_matmul, 7),
    "faiss flat": (faiss_flat, 7),
    "SciPy KDTree": (kd_tree, 7 * 19),
}


def timed(name, noisy):
    """Queries a second, seconds to build, seconds to compile, and the squared distance of each answer."""
    image, blurred, _ = workload(noisy)
    queries, examples = windows(np.pad(image, 2, mode="edge")), windows(blurred)
    step = PEERS[name][1] if name in PEERS else 1
    queries = np.ascontiguousarray(queries[::step])
    began = time.perf_counter()
    if name in PEERS:
        examples = np.unique(examples, axis=0)
        search, asked = PEERS[name][0](examples), queries
    else:
        numbers = np.pad(np.arange(len(examples)).reshape(np.subtract(blurred.shape, 4)), 2)
        index = mrf.patch_index([blurred], [numbers])
        search, asked = jax.tree_util.Partial(mrf.nearest_patch, index=index), image
    build = time.perf_counter() - began
    timing = measure(lambda: search(asked), least=2)
    answers = examples[np.ravel(timing.result).astype(int)]
    distances = np.sum((queries - answers) ** 2, axis=1, dtype=float)
    return len(queries) / timing.warm, build, timing.compile, distances


def rows():
    peers = [name for name in PEERS if name != "faiss flat" or importlib.util.find_spec("faiss")]
    for noisy in (True, False):
        _, blurred, blank = workload(noisy)
        distinct = len(np.unique(windows(blurred), axis=0))
        label = f"{'noisy' if noisy else 'clean'}, {blank:.0%} blank, {distinct:,} distinct"
        results = {name: isolated(timed, name, noisy) for name in [*peers, "mrftext"]}
        fastest = max(results[name][0][0] for name in peers)
        ours = results["mrftext"][0][3]
        for name, ((rate, build, compiling, distances), peak) in results.items():
            gap = np.abs(distances - ours[:: PEERS[name][1] if name in PEERS else 1]).max()
            assert gap < 2e-5, f"{name} and mrftext differ by {gap} in a squared distance"
            speed = f"{rate:,.0f}", f"{rate / fastest:.2f}×"
            yield label, name, *speed, duration(build), duration(compiling), f"{peak:.0f} MiB"


def run(data):
    header = ["examples", "contender", "queries/s", "speed over fastest peer", "index", "compile", "peak"]
    table("Exact nearest patch", header, rows())
