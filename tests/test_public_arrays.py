"""Every public name that takes an image or a mask gives one answer, in whatever type it comes."""

import inspect
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

import mrftext as mrf

SHARP = mrf.render_text(14)[:24, :32]
BYTES = np.rint(30 + 200 * SHARP + np.random.default_rng(0).normal(0, 4, SHARP.shape)).astype(np.uint8)
PAGE = BYTES / 255
OTHER = ndimage.gaussian_filter(PAGE, 0.7)
INK = SHARP < 0.6
CAMERA = mrf.Camera(2, 1.0, 0.02, [(0.2, -0.3)])
BLUR = mrf.Camera(1, 0.3, 0.5, [(0, 0)])
NETWORK = mrf.new_unet(1, 0, 1, [(2, 0, 0)])


def model(job):
    """The least that can be run and fine-tuned."""

    def energy(page, *, network):
        return mrf.ising_field(mrf.Spin("s", page.shape), network["level"] - page)

    module = types.ModuleType(job)
    vars(module).update(JOB=job, MARGIN=0, energy=energy, options=lambda: None, start=lambda page: 0.5 - page)
    vars(module).update(prepare=lambda: {"network": {"level": np.float32(0.5)}})
    return module


BINARIZER, DENOISER = model("binarize"), model("denoise")


def first_loss_on_grey(truth):
    def energy(page, *, gain):
        return mrf.example_fidelity(mrf.Real("x", page.shape), gain * page, beta=1)

    def objective(energy, truth, key):
        return mrf.compile(energy).energy(truth)

    return mrf.fit(energy, {"gain": 1.0}, [(OTHER, truth)], objective=objective, steps=1, progress=False).losses


def first_loss_on_ink(truth):
    def energy(page, *, level):
        return mrf.ising_field(mrf.Spin("s", page.shape), level - page)

    return mrf.fit(energy, {"level": 0.5}, [(PAGE, truth)], steps=1, progress=False).losses


# Filters and operators. They also take floats on any scale, so spins are to them the numbers -1 and +1.
FILTERS = {
    "gaussian": lambda image: mrf.gaussian(image, 1.0),
    "local_maximum": lambda image: mrf.local_maximum(image, 1),
    "gradient": mrf.gradient,
    "canny": mrf.canny,
    "two_modes": mrf.two_modes,
    "bicubic": lambda image: mrf.bicubic(image, CAMERA),
    "unet": lambda image: mrf.unet(NETWORK, [image], []),
    "nearest_patch": lambda image: mrf.nearest_patch(image, mrf.patch_index([OTHER], size=3), probes=1),
    "Camera.__call__": CAMERA,
    "Camera.project": lambda image: BLUR.project(image).sums,
    "Camera.residual": lambda image: BLUR.residual(image, [image]),
}
HOST_FILTERS = {
    "patch_index": lambda image: np.sort(mrf.patch_index([image], size=3).values, axis=None),
    "documents.valley_depth": mrf.documents.valley_depth,
}
PAGES = {
    "as_grey": mrf.as_grey,
    "levels": mrf.levels,
    "shading": mrf.shading,
    "flatten": mrf.flatten,
    "text_size": mrf.text_size,
    "match_levels": lambda page: mrf.match_levels([page], CAMERA, [page]),
    "estimate_camera": lambda page: mrf.estimate_camera([page], psf=1.0)[:2],
    "documents.bit_plane": lambda page: mrf.documents.bit_plane(page, 7),
    "documents.even_paper": mrf.documents.even_paper,
    "documents.relief": mrf.documents.relief,
    "documents.survey": mrf.documents.survey,
    "documents.two_levels": mrf.documents.two_levels,
    "documents.text_edges": lambda page: mrf.documents.text_edges(page, sigma=0.5, high=1.3, low=0.25),
    "documents.bright_outliers": lambda page: mrf.documents.bright_outliers(page, 1.0),
    "score": lambda page: mrf.score(page, ~INK),
    "metrics.score": lambda page: mrf.metrics.score(OTHER, page),
    "metrics.rmse": lambda page: mrf.metrics.rmse(OTHER, page),
    "metrics.psnr": lambda page: mrf.metrics.psnr(page, OTHER),
    "metrics.ssim": lambda page: mrf.metrics.ssim(page, OTHER),
    "metrics.rmseb": lambda page: mrf.metrics.rmseb(page, OTHER),
    "calibration.coverage": lambda page: mrf.calibration.coverage(page, 0.03, OTHER),
    "calibration.rank_correlation": lambda page: mrf.calibration.rank_correlation(OTHER, 1 - OTHER, page),
    "binarize": lambda page: mrf.binarize(page, model=BINARIZER).image,
    "denoise": lambda page: mrf.denoise(page, model=DENOISER).image,
    "superres": lambda page: mrf.superres(page, model="bicubic", psf=1.0, noise=0.02).image,
}
MASKS = {
    "signed_distance": mrf.signed_distance,
    "documents.flip_rate": mrf.documents.flip_rate,
    "documents.halftones": lambda ink: mrf.documents.halftones(ink, 0.01),
    "documents.busiest": lambda ink: mrf.documents.busiest(ink, 8),
    "documents.most_stable": lambda ink: mrf.documents.most_stable([ink, ink[::-1], ink[::-1], ink, ink]),
    "metrics.f_measure": lambda ink: mrf.metrics.f_measure(ink, OTHER < 0.6),
    "metrics.pseudo_f_measure": lambda ink: mrf.metrics.pseudo_f_measure(OTHER < 0.6, ink),
    "metrics.drd": lambda ink: mrf.metrics.drd(ink, OTHER < 0.6),
    "calibration.reliability": lambda ink: mrf.calibration.reliability(1 - OTHER, ink),
}
# Each call of these compiles or draws anew, so they get one other type of grey image, and one of mask.
SLOW = {
    "fit": (first_loss_on_grey, first_loss_on_ink),
    "fine_tune": (lambda page: mrf.fine_tune(DENOISER, [(page, page)], steps=1, progress=False).losses,) * 2,
    "side_by_side": (lambda page: mrf.side_by_side({"page": page}, 1, 1),) * 2,
    "uncertainty_picture": (lambda page: mrf.uncertainty_picture(page, 1 - OTHER, OTHER),) * 2,
}
# A grid in a declaration may hold counts or labels, so it keeps its values.
DECLARATIONS = """Energy Posterior batch clique compile derived edge_coupling edge_gated_coupling edge_gated_smoothness
    example_fidelity factor ising_coupling ising_field label_cost least_squares log_normaliser observed per_clique
    potts previous smoothness"""
NO_IMAGE = """ConvergenceWarning DOWN DeclarationError Draws Estimate Fit Heat Labels NEIGHBOURS_4 NEIGHBOURS_8
    PatchIndex RIGHT Real Restoration SITE SolveError Spin Status Stencil load_weights new_unet patch render_text
    save_weights smooth_distance trace_edges calibration.Reliability documents.Edges documents.Relief Camera.cropped
    documents.NEUTRAL documents.Overview documents.WHITE documents.below documents.overview
    Camera.grid Camera.replace Camera.tree_flatten Camera.tree_unflatten"""
MISSING_DATA = """two_modes Camera.residual score metrics.score metrics.rmse metrics.psnr metrics.f_measure
    calibration.coverage calibration.rank_correlation calibration.reliability"""
"""To these, masked entries have a meaning, as they have to `fit` and the pictures. `test_missing.py` checks it."""


def public_names():
    for name in mrf.__all__:
        value = getattr(mrf, name)
        if inspect.ismodule(value):
            own = getattr(value, "__all__", None) or [
                key for key, member in vars(value).items() if getattr(member, "__module__", "") == value.__name__
            ]
            yield from (f"{name}.{key}" for key in own if not key.startswith("_"))
        elif value is mrf.Camera:
            yield from (f"Camera.{key}" for key in vars(value) if key == "__call__" or not key.startswith("_"))
        else:
            yield name


def test_every_public_name_is_classified():
    tested = [*FILTERS, *HOST_FILTERS, *PAGES, *MASKS, *SLOW]
    assert sorted(public_names()) == sorted(tested + DECLARATIONS.split() + NO_IMAGE.split())


def grey_forms():
    """Each form, with the floats that it stands for."""
    words, twelve_bits = BYTES.astype(np.uint16) * 257, BYTES.astype(np.uint16) * 16
    yield from ((form, PAGE) for form in (BYTES, words, jnp.asarray(BYTES), jnp.asarray(words)))
    yield twelve_bits, twelve_bits / 4095


def host_forms():
    """Those that JAX itself would not take as one array."""
    words = BYTES.astype(np.uint16) * 257
    return words.astype(">u2"), PAGE.astype(">f8"), PAGE.tolist(), list(BYTES), np.ma.array(BYTES, mask=False)


def mask_forms(mask):
    return mask, mask.astype(int), mask.astype(np.uint8), mask * np.uint8(255), mask * np.uint16(65535)


def signed_forms(mask):
    spins = np.where(mask, 1, -1)
    return spins.astype(np.int8), spins.astype(np.float32), jnp.asarray(spins), spins.tolist(), mask * 255, mask * 255.0


def assert_same(found, expected):
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(np.asarray(one, float), np.asarray(other, float), rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("name", FILTERS | HOST_FILTERS | PAGES)
def test_an_image_gives_one_answer(name):
    call = (FILTERS | HOST_FILTERS | PAGES)[name]
    for form, floats in grey_forms():
        assert_same(call(form), call(floats))
    for form in host_forms():
        assert_same(call(form), call(PAGE))
    expected = call((~INK).astype(float))
    for form in mask_forms(~INK) + (signed_forms(~INK) if name in PAGES else ()):
        assert_same(call(form), expected)


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_gives_one_answer(name):
    for form in mask_forms(INK) + signed_forms(INK):
        assert_same(MASKS[name](form), MASKS[name](INK))
    with pytest.raises(ValueError, match="ink masks"):
        MASKS[name](BYTES)


@pytest.mark.parametrize("name", SLOW)
def test_the_slow_calls_give_one_answer(name):
    of_grey, of_mask = SLOW[name]
    assert_same(of_grey((BYTES.astype(np.uint16) * 257).astype(">u2")), of_grey(PAGE))
    assert_same(of_mask(np.where(INK, -1, 1)), of_mask(~INK))


@pytest.mark.parametrize("name", sorted((FILTERS | HOST_FILTERS | PAGES | MASKS).keys() - set(MISSING_DATA.split())))
def test_masked_entries_are_refused(name):
    holed = np.ma.array(INK if name in MASKS else PAGE, mask=np.eye(*PAGE.shape))
    call = (FILTERS | HOST_FILTERS | PAGES | MASKS)[name]
    for form in holed, list(holed):
        with pytest.raises(ValueError, match="entries are masked"):
            call(form)


@pytest.mark.parametrize("name", ["gaussian", "local_maximum", "bicubic", "Camera.__call__", "two_modes"])
def test_filters_take_any_scale_and_any_traced_type(name):
    call, twelve_bits = FILTERS[name], BYTES.astype(np.uint16) * 16
    for numbers in BYTES - 100.0, BYTES.astype(np.int32) - 100:
        assert_same(jax.tree.map(lambda part: (part + 100) / 255, call(numbers)), call(PAGE))
    assert_same(jax.jit(call)(twelve_bits), call(twelve_bits / 4095))


@pytest.mark.parametrize("name", sorted(FILTERS.keys() - {"canny"}))
def test_derivatives_are_finite_on_flat_paper(name):
    def total(image):
        return sum(part.sum() for part in jax.tree.leaves(FILTERS[name](image)))

    derivative = jax.jit(jax.grad(total))
    for page in [*(np.full(INK.shape, level) for level in (0.0, 0.3, 0.7, 0.9, 1.0)), np.where(INK, 0.0, 1.0)]:
        assert np.isfinite(derivative(page)).all()


@pytest.mark.optimised  # XLA's folding of constants is what can turn these into NaN.
def test_flat_paper_has_both_modes_at_its_level():
    for level in np.linspace(0, 1, 21):
        page = np.full((16, 16), level)
        np.testing.assert_allclose(mrf.two_modes(page), level, atol=1e-5)
        assert np.abs(jax.grad(lambda page: mrf.two_modes(page)[1])(page)).max() <= 1
