"""`denoise` tells random flips from dots, leaders and halftones, and leaves a page without flips as it is."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import mrftext as mrf
from mrftext.imaging.flips import halftones
from mrftext.jobs.loader import load
from mrftext.learning.objectives import automatic
from mrftext.models import learned_denoise

flip_rate = mrf.documents.flip_rate

SHAPE = 240, 256
ROWS, COLUMNS = np.indices(SHAPE)
TEXT = mrf.render_text(44)[:240, :256] < 0.5
BOX = ROWS >= 120
RAMP = COLUMNS / 255


def diffused(darkness):
    grey = np.uint8(255 * (1 - np.broadcast_to(darkness, SHAPE)))
    return ~np.asarray(Image.fromarray(grey).convert("1"))


def ordered(darkness):
    bayer = np.zeros((1, 1), int)
    for _ in range(4):
        bayer = np.block([[4 * bayer, 4 * bayer + 2], [4 * bayer + 3, 4 * bayer + 1]])
    return 256 * darkness > bayer[ROWS % 16, COLUMNS % 16]


def screened(darkness):
    return darkness > 0.5 + (np.cos(0.7 * (ROWS + COLUMNS)) + np.cos(0.7 * (ROWS - COLUMNS))) / 4


def flipped(ink, rate):
    return ink ^ (np.random.default_rng(3).random(ink.shape) < rate)


def with_full_stops(ink):
    """One-pixel dots at irregular places, each two pixels clear of a letter."""
    beside = ndimage.distance_transform_cdt(~ink) == 3
    dots = beside & (np.random.default_rng(4).random(ink.shape) < 0.02)
    return ink | dots


CLEAN = {
    "full stops": with_full_stops(TEXT),
    "leaders": np.where(COLUMNS < 60, TEXT, (ROWS % 14 == 0) & (COLUMNS % 4 == 0)),
    "dotted paper": (ROWS % 20 == 5) & (COLUMNS % 20 == 5),
    "text and a dithered box": np.where(BOX, diffused(0.15), with_full_stops(TEXT)),
    "text and a stippled patch": np.where(ROWS > 160, flipped(ROWS < 0, 0.1), TEXT),
    **{
        f"{dither.__name__} {name}": dither(darkness)
        for dither in (diffused, ordered, screened)
        for name, darkness in {"1%": 0.01, "6%": 0.06, "50%": 0.5, "ramp": RAMP}.items()
    },
}


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_page_has_no_flips(name):
    assert flip_rate(CLEAN[name]) == flip_rate(~CLEAN[name]) == 0


@pytest.mark.parametrize("name", ["leaders", "text and a dithered box", "diffused ramp"])
def test_a_clean_page_comes_back_unchanged(name):
    for page in CLEAN[name], ~CLEAN[name]:
        result = mrf.denoise(page)
        np.testing.assert_array_equal(result.image, page)
        assert result.settings["rate"] == 0
        assert result.converged
        assert result.doubt < 1e-3


def test_a_jpeg_of_a_clean_page_keeps_its_dots():
    ink, file = CLEAN["text and a dithered box"], io.BytesIO()
    Image.fromarray(np.where(ink, np.uint8(30), np.uint8(225))).save(file, "JPEG", quality=75)
    np.testing.assert_array_equal(mrf.denoise(np.asarray(Image.open(file))).image, ~ink)


@pytest.mark.parametrize("rate", [0.0005, 0.002, 0.02, 0.1, 0.3])
@pytest.mark.parametrize("mount", [None, False, True], ids=["bare", "white mount", "black mount"])
def test_the_rate_is_measured(rate, mount):
    noisy = flipped(np.tile(TEXT, (3, 3)), rate)
    noisy = noisy if mount is None else np.pad(noisy, [(5, 300), (450, 13)], constant_values=mount)
    assert flip_rate(noisy) == flip_rate(~noisy) == pytest.approx(rate, rel=0.15)
    assert not halftones(noisy, flip_rate(noisy)).any()


def test_a_skewed_scan_on_a_mount_is_measured():
    rows, columns = np.indices((720, 768))
    scan = abs(rows - 360) + abs(columns - 384) < 300
    assert flip_rate(flipped(np.tile(TEXT, (3, 3)), 0.05) & scan) == pytest.approx(0.05, rel=0.1)


def test_uneven_and_one_sided_specks_are_noise():
    blank = np.zeros(SHAPE, bool)
    assert flip_rate(flipped(TEXT, 0.01 + 0.03 * RAMP)) == pytest.approx(0.025, rel=0.2)
    assert flip_rate(TEXT | flipped(blank, 0.05)) == pytest.approx(0.05, rel=0.1)
    assert flip_rate((COLUMNS % 64 < 20) & ~flipped(blank, 0.05)) > 0


@pytest.mark.parametrize("dither", [diffused, ordered])
def test_noisy_text_is_cleaned_and_a_halftone_beside_it_is_kept(dither):
    ink = np.where(BOX, dither(0.2), TEXT)
    noisy = flipped(ink, 0.02)
    result = mrf.denoise(~noisy)
    found = result.image < 0.5
    assert result.settings["rate"] == pytest.approx(0.02, rel=0.2)
    assert np.mean((found != ink)[~BOX]) < 0.004
    assert np.mean((found != noisy)[BOX]) < 0.004


def test_the_settings_overrule_the_measurement():
    noisy, dotted = flipped(TEXT, 0.05), CLEAN["dotted paper"]
    np.testing.assert_array_equal(mrf.denoise(noisy, rate=0).image, noisy)
    result = mrf.denoise(~dotted, rate=0.05)
    assert result.image.all()
    assert result.settings["rate"] == 0.05


def test_other_weights_decide_for_themselves_unless_told_to_keep():
    page, weights = np.float32(~TEXT), learned_denoise.__file__.replace(".py", ".npz")
    assert not learned_denoise.prepare(page, weights=weights)["keep"].any()
    assert learned_denoise.prepare(page, weights=weights, keep=True)["keep"].all()
    assert learned_denoise.prepare(page, weights=weights, rate=0)["keep"].all()
    assert not learned_denoise.prepare(page, keep=False)["keep"].any()


def test_fine_tuning_learns_from_a_page_without_flips():
    page, truth = np.float32(~TEXT[:32, :32]), np.ones((32, 32), np.int8)
    keywords = {**learned_denoise.prepare(page), "network": {"unet": mrf.new_unet(1, 2, 3, [(2, 0, 0)])}}
    unkept = learned_denoise.energy(page, **{**keywords, "keep": None})
    fitted = load("learned_denoise").call("loss", (truth, page), keywords)
    assert automatic(fitted, {"s": truth}, None) == automatic(unkept, {"s": truth}, None)


@pytest.mark.parametrize("shape", [(0, 0), (1, 1), (1, 40), (3, 2), (9, 33)])
def test_tiny_pages_have_no_rate(shape):
    assert flip_rate(flipped(np.zeros(shape, bool), 0.02)) == 0
