"""`binarize` keeps what is on an everyday page. The pages are drawn here, and not by the training's generator."""

import re
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import mrftext as mrf

SHAPE, FINE = (240, 256), 3
WORDS = "Five dozen jugs of 48 quinces, by the weekly box"
ROWS, COLUMNS = np.indices(SHAPE)
WHITE, BLACK = np.full(3, 0.9), np.full(3, 0.1)


def written(size, tops, face="STIXGeneral"):
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf", f"{face}.ttf"), FINE * size)
    image = Image.new("L", (FINE * SHAPE[1], FINE * SHAPE[0]))
    for n, top in enumerate(tops):
        ImageDraw.Draw(image).text((FINE * 10, FINE * top), WORDS[3 * n % 12 :], 255, font)
    return np.asarray(image.reduce(FINE)) / 255


def scanned(*impressions, paper=WHITE):
    page = np.broadcast_to(paper, (*SHAPE, 3))
    for cover, colour in impressions:
        page = page + cover[..., None] * (np.asarray(colour) - page)
    noise = np.random.default_rng(0).normal(0, 0.01, (*SHAPE, 1))
    return ndimage.gaussian_filter(page, (0.5, 0.5, 0)) + noise


BODY = written(22, range(10, 220, 56))
BETWEEN = written(22, range(38, 220, 56), "STIXGeneralItalic")
INSIDE = (abs(ROWS - 120) < 111) & (abs(COLUMNS - 128) < 119)
BAND = (ROWS < 64) * (1 - written(30, [14], "STIXGeneralBol"))
CONTENTS = {
    "small print": (written(10, range(40, 220, 56)), BLACK),
    "rules": (INSIDE & ((ROWS % 56 == 44) | (COLUMNS % 80 == 10)), BLACK),
    "leaders": (INSIDE & (ROWS % 56 // 2 == 25) & (COLUMNS % 8 < 2), BLACK),
    "bars": (INSIDE & (ROWS % 56 > 38) & (np.random.default_rng(0).random(128) < 0.5).repeat(2), BLACK),
    "red ink": (BETWEEN, (0.85, 0.25, 0.2)),
    "pale ink": (BETWEEN, (0.6, 0.6, 0.6)),
}


def assert_kept(page, cover, **settings):
    found = mrf.binarize(page, **settings).image < 0.5
    assert found[cover > 0.7].mean() >= 0.95
    assert found[ndimage.maximum_filter(cover, 3) == 0].mean() < 0.005
    return found


@pytest.mark.parametrize("name", CONTENTS)
def test_content_beside_black_print(name):
    cover, colour = CONTENTS[name]
    found = assert_kept(scanned((BODY, BLACK), (1.0 * cover, colour)), np.maximum(BODY, cover))
    assert found[cover > 0.7].mean() >= 0.95


def test_a_headline_is_not_hollow():
    cover = written(300, [-40], "STIXGeneralBol")
    assert_kept(scanned((cover, BLACK)), cover)


def test_a_band_at_the_edge_is_ink_and_its_letters_are_paper():
    cover = np.maximum(BAND, BODY * (ROWS > 64))
    found = assert_kept(scanned((cover, BLACK)), cover)
    assert found[(ROWS < 64) & (BAND < 0.3)].mean() < 0.05


@pytest.mark.parametrize("colour", [(0.35, 0.42, 0.1), (0.75, 0.15, 0.12)])
def test_a_coloured_band_is_ink_on_a_page_of_high_resolution(colour):
    zoom = 8
    band, body = (
        ndimage.zoom(cover, (zoom, zoom), order=1).clip(0, 1) for cover in (BAND * INSIDE, BODY * (ROWS > 64))
    )
    page = WHITE + band[..., None] * (colour - WHITE) + body[..., None] * (BLACK - WHITE)
    found = assert_kept(page, np.maximum(band, body))
    assert found[band > 0.7].mean() >= 0.95


def test_weak_print_out_of_focus_is_not_taken_for_bleed_through():
    heading, body = written(60, [0], "STIXGeneralBol"), written(32, range(70, 220, 36))
    page = ndimage.gaussian_filter(0.97 - 0.35 * heading - 0.22 * body, 1.8)
    found = mrf.binarize(page + np.random.default_rng(0).normal(0, 0.004, SHAPE)).image < 0.5
    assert found[body > 0.7].mean() >= 0.95
    assert found[ndimage.maximum_filter(heading + body, 7) == 0].mean() < 0.005


def test_letters_that_differ_only_in_hue():
    assert_kept(scanned((BODY, (1, 0.3, 0.17)), paper=np.array([0.2, 0.7, 0.2])), BODY)


def test_a_tint_is_paper():
    assert_kept(scanned((1.0 * (abs(ROWS - 100) < 45), (0.55, 0.7, 0.85)), (BODY, BLACK)), BODY)


def test_one_hot_pixel_changes_nothing():
    page = np.uint16(1000 * mrf.as_grey(scanned((BODY, BLACK))))
    plain = mrf.binarize(page).image
    page[5, 5] = 65535
    assert np.count_nonzero(mrf.binarize(page).image != plain) <= 5


@pytest.mark.parametrize("dtype", [bool, np.uint8, float])
def test_a_1_bit_page_is_unchanged(dtype):
    paper = (np.maximum(BAND, BODY) < 0.5) ^ (np.random.default_rng(0).random(SHAPE) < 0.01)
    for page in paper, ~paper:
        np.testing.assert_array_equal(
            mrf.binarize((255 * page if dtype is np.uint8 else page).astype(dtype)).image, page
        )


def test_the_manuals_added_clique_reads_colour_too(tmp_path):
    manual = (Path(__file__).parents[1] / "docs/learned.md").read_text(encoding="utf-8")
    (tmp_path / "lines.py").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    page = scanned((BODY, (1, 0.3, 0.17)), paper=np.array([0.2, 0.7, 0.2]))
    assert_kept(page, BODY, model=tmp_path / "lines.py")
