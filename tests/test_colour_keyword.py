"""How the page's colour reaches the hooks of a model for `binarize`."""

from types import ModuleType

import numpy as np
import pytest
from PIL import Image

import mrftext as mrf
from mrftext.jobs.loader import load
from mrftext.pages.batch import restore_files
from mrftext.pages.pairs import read_pairs
from mrftext.pages.read import read
from mrftext.pages.recipe import Recipe

RED = np.random.default_rng(0).random((40, 70)) < 0.2
PAGE = np.uint8(np.where(RED[..., None], (255, 0, 0), 255))
SOURCE = """
import numpy as np
import mrftext as mrf
JOB, MARGIN = "binarize", 0
def prepare(page):
    assert page.ndim == 2
    return {"network": {"gain": np.ones(())}}
def energy(page, *, network, colour=None):
    return mrf.ising_field(mrf.Spin("s", page.shape), network["gain"] * (colour[..., 0] - colour[..., 1] - 0.5))
"""


def model(job="binarize", **hooks):
    made = ModuleType("made")
    vars(made).update(JOB=job, MARGIN=0, **hooks)
    return made


def test_tiles_the_command_and_fine_tuning_get_it(tmp_path):
    (tmp_path / "red.py").write_text(SOURCE)
    for folder, pixels in ("images", PAGE), ("truth", ~RED):
        (tmp_path / folder).mkdir()
        Image.fromarray(pixels).save(tmp_path / folder / "a.png")
    path = str(tmp_path / "red.py")
    np.testing.assert_array_equal(mrf.binarize(PAGE, model=path, tile=32).image == 0, RED)
    restore_files(Recipe("binarize", path, {"tile": 32}), [tmp_path / "images"], tmp_path / "out")
    np.testing.assert_array_equal(read(next((tmp_path / "out").glob("a.*")))[0].pixels == 0, RED)
    fit = mrf.fine_tune(path, read_pairs(tmp_path, bursts=False, colour=True), steps=2, progress=False)
    assert fit.parameters["gain"] > 1


def test_it_is_no_setting_and_only_hooks_that_name_it_get_it():
    seen = []

    def prepare(page, *, colour=None):
        seen.append(colour)
        return {}

    def energy(page, **keywords):
        assert not keywords
        return mrf.ising_field(mrf.Spin("s", page.shape), 0.5 - page)

    made = model(prepare=prepare, energy=energy)
    for page in PAGE, PAGE[..., 1], PAGE[..., [1, 1, 1]]:
        assert mrf.binarize(page, model=made, tile=32).settings == {"model": "made"}
    np.testing.assert_array_equal(seen[0], PAGE.astype(np.float32) / 255, strict=True)
    assert seen[1:] == [None, None]
    assert load(made).defaults == {}
    with pytest.raises(ValueError, match="no setting 'colour'"):
        mrf.binarize(PAGE, model=made, colour=1)


@pytest.mark.parametrize(("job", "default"), [("binarize", "red"), ("denoise", None)])
def test_a_model_keeps_its_own_setting_of_that_name(job, default):
    def energy(page, *, colour=default):
        return mrf.ising_field(mrf.Spin("s", page.shape), 0.5 - page if colour == "blue" else page - 0.5)

    made = model(job, energy=energy)
    assert load(made).defaults == {"colour": default}
    result = getattr(mrf, job)(PAGE, model=made, tile=32, colour="blue")
    assert result.settings["colour"] == "blue"
    np.testing.assert_array_equal(result.image == 0, RED)
