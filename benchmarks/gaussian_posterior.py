"""The time to a map of posterior standard deviations within 5% RMS of the exact one, for the quadratic MAP's energy.

Each contender's number of draws grows until its map is that good, and then it is timed. NUTS's clock leaves out
compilation but covers a warm-up of 100 steps; the banded Cholesky's leaves out building the matrix.
"""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
import scipy.sparse

import mrftext as mrf

from .harness import duration, isolated, measure, table
from .scenes import ALPHA, BETA, blur_matrices, quadratic_energy, scene

KEY = jax.random.key(0)


def banded_hessian(scene):
    """In LAPACK's upper band form."""
    pairs = zip(blur_matrices(scene, 0), blur_matrices(scene, 1), strict=True)
    hessian = sum(scipy.sparse.kron(*(scipy.sparse.csr_array(m.T @ m) for m in pair), "csr") for pair in pairs)
    one, (rows, columns) = scipy.sparse.eye_array(scene.g.size, format="csr"), scene.g.shape
    hessian, sites = hessian / float(scene.camera.noise) ** 2 + 2 * BETA * one, np.arange(rows * columns)
    sites, edges = sites.reshape(rows, columns), scene.edges.ravel()
    for a, b in ((sites[1:].ravel(), sites[:-1].ravel()), (sites[:, 1:].ravel(), sites[:, :-1].ravel())):
        differences = (one[a] - one[b])[edges[a] == edges[b]]
        hessian += 2 * ALPHA * differences.T @ differences
    upper = scipy.sparse.triu(hessian, format="coo")
    band = np.zeros((np.max(upper.col - upper.row) + 1, rows * columns), order="F")
    band[upper.row - upper.col - 1, upper.col] = upper.data
    return band


def exact_std(scene, sites):
    units = np.zeros((scene.g.size, len(sites)))
    units[sites, range(len(sites))] = 1
    return np.sqrt(scipy.linalg.solveh_banded(banded_hessian(scene), units)[sites, range(len(sites))])


def cholesky(scene, count):
    band = banded_hessian(scene)

    def run():
        noise = np.random.default_rng(0).standard_normal((count, scene.g.size)).T
        draws, _ = scipy.linalg.lapack.dtbtrs(scipy.linalg.cholesky_banded(band, check_finite=False), noise)
        return np.sqrt(np.mean(draws**2, axis=1))

    return run


def nuts(scene, count):
    from numpyro.infer.hmc import hmc

    down, across = blur_matrices(scene, 0), blur_matrices(scene, 1).swapaxes(1, 2)
    gates = [np.diff(scene.edges, axis=axis) == 0 for axis in (0, 1)]

    def energy(x):
        misfit = jnp.sum((down @ x @ across - scene.frames) ** 2) / (2 * scene.camera.noise**2)
        smooth = sum(jnp.sum(gate * jnp.diff(x, axis=axis) ** 2) for axis, gate in enumerate(gates))
        return misfit + BETA * jnp.sum((x - scene.g) ** 2) + ALPHA * smooth

    @jax.jit
    def run():
        start, step = hmc(energy)
        first = start(scene.g, 100, adapt_mass_matrix=False, rng_key=KEY)
        return jax.lax.scan(lambda state, _: (step(state), state.z), first, length=101 + count)[1][101:].std(axis=0)

    return run


def product(scene, count):
    posterior = mrf.compile(quadratic_energy(scene))
    return lambda: posterior.sample(KEY, num_samples=count).std["x"]


# Each contender, and its first number of draws. Plain independent draws need about 200.
CONTENDERS = {"NumPyro NUTS": (nuts, 400), "SciPy banded Cholesky": (cholesky, 210), "mrftext": (product, 16)}


def timed(name, side, sites, exact):
    contender, count = CONTENDERS[name]
    while True:
        timing = measure(contender(scene((side, side)), count), seconds=0.5, least=1)
        error = np.sqrt(np.mean((np.ravel(timing.result)[sites] / exact - 1) ** 2))
        if error <= 0.05:
            return count, f"{error:.1%}", timing.warm, timing.compile
        count = int(1.05 * count * (error / 0.05) ** 2) + 1


def rows():
    for side in (48, 128):
        sites = np.random.default_rng(0).choice(side**2, 300, replace=False)
        exact = exact_std(scene((side, side)), sites)
        results = {name: isolated(timed, name, side, sites, exact)[0] for name in CONTENDERS}
        for name, (count, error, warm, compiling) in results.items():
            ratio = f"{warm / results['mrftext'][2]:.1f}×"
            yield f"{side}²", name, count, error, duration(warm), ratio, duration(compiling)


def large(side):
    return measure(product(scene((side, side)), 16), seconds=0, least=1).warm


def large_rows():
    for side in (512, 1024):
        warm, peak = isolated(large, side)
        yield f"{side}²", duration(warm), duration(warm / side**2 * 1e6), f"{peak:.0f} MiB"


def run(data):
    table("Gaussian posterior", ["grid", "contender", "draws", "error", "warm", "mrftext's lead", "compile"], rows())
    table("Large maps, 16 draws", ["grid", "warm", "a megapixel", "peak"], large_rows())
