"""Estimating the camera, and colour."""

import numpy as np
import pytest
import scipy.optimize
from PIL import Image
from test_cli import run

import mrftext as mrf
from mrftext.learning import evidence

TEXT = 0.1 + 0.8 * mrf.render_text(22)[:200, :240]
NEAR, FAR = [(0, 0), (0.9, 0.2), (-0.3, 1.0), (0.8, -0.9)], [(0, 0), (9.3, -6.2), (-10.4, 3.5), (4.8, 10.1)]


def burst(shifts, angles=None, psf=1.2, image=TEXT):
    clean = np.asarray(mrf.Camera(2, psf, 0.02, shifts, angles)(image))[:, 10:-10, 10:-10]
    return clean + np.random.default_rng(0).normal(0, 0.02, clean.shape)


@pytest.mark.parametrize(("shifts", "degrees"), [(NEAR, None), (FAR, None), (FAR, [0, 2, -1, 14])])
def test_the_camera_is_found(shifts, degrees):
    camera, _, used = mrf.estimate_camera(burst(shifts, degrees and np.radians(degrees)))
    assert used == [0, 1, 2, 3]
    np.testing.assert_allclose(camera.shifts, shifts, atol=0.1)
    np.testing.assert_allclose([camera.psf, camera.noise], [1.2, 0.02], rtol=0.15)
    assert camera.angles is None if degrees is None else np.allclose(np.degrees(camera.angles), degrees, atol=0.1)


@pytest.mark.parametrize("stranger", [0, 2])
def test_a_stranger_is_dropped_and_brightness_is_matched(stranger):
    frames = burst(NEAR)
    given = frames * np.array([1, 1, 1, 0.8])[:, None, None] + np.array([0, 0, 0, 0.05])[:, None, None]
    given[stranger] = burst(NEAR, image=0.1 + 0.8 * mrf.render_text(22)[262:462, 200:440])[0]
    camera, matched, used = mrf.estimate_camera(given)
    assert used == [n for n in range(4) if n != stranger]
    np.testing.assert_allclose(camera.shifts, np.array(NEAR)[used] - NEAR[used[0]], atol=0.1)
    np.testing.assert_allclose(matched, frames[used], atol=0.02)


@pytest.mark.parametrize(("size", "psf"), [(12, 1.6), (16, 2.0)])
def test_pages_that_share_only_their_lines_are_no_burst(size, psf):
    sheet = 0.1 + 0.8 * mrf.render_text(size)
    pages = [burst(NEAR, psf=psf, image=sheet[top:, left:][:240, :240])[0] for top in (0, 260) for left in (0, 260)]
    assert len(mrf.estimate_camera(pages, psf=psf, noise=0.02).used) == 1


@pytest.mark.parametrize("psf", [1.0, 1.6])
def test_one_frame_of_small_text(psf):
    page = np.pad(0.1 + 0.8 * mrf.render_text(16)[:300, :300], 40, constant_values=0.9)
    camera = mrf.estimate_camera(burst([(0, 0)], psf=psf, image=page)).camera
    np.testing.assert_allclose([camera.psf, camera.noise], [psf, 0.02], rtol=0.25)


def test_one_frame_and_what_is_given():
    camera = mrf.estimate_camera(burst(NEAR)[:1]).camera
    np.testing.assert_allclose([camera.psf, camera.noise], [1.2, 0.02], rtol=0.25)
    camera = mrf.estimate_camera(burst(NEAR), psf=0.7, shifts=NEAR).camera
    np.testing.assert_allclose([camera.psf, *camera.shifts.ravel()], [0.7, *np.ravel(NEAR)], rtol=1e-6)


@pytest.mark.parametrize("noise", [0, 0.03])
def test_blank_frames(noise):
    camera = mrf.estimate_camera(np.random.default_rng(0).normal(0.8, noise, (3, 40, 40))).camera
    assert camera.noise == pytest.approx(max(noise, 0.004), rel=0.15)


def test_the_evidences_gradient():
    rng = np.random.default_rng(1)
    group = evidence.Patches(8 * rng.random((12, 2)), np.arange(12) % 2, rng.normal(0, 0.2, (12, 3)))
    point, powers = np.array([0.1, -2, -2, 0.2, 0, 0, 0.3, -0.2]), np.array([1.0, 4, 9, 20])
    expected = scipy.optimize.approx_fprime(point, lambda p: evidence._minus_log_evidence(group, p, powers, 20)[0])
    np.testing.assert_allclose(evidence._minus_log_evidence(group, point, powers, 20)[1], expected, atol=1e-4)


@pytest.mark.slow
def test_colour_frames_through_the_command(tmp_path):
    ink, paper = np.array([0.9, 0.8, 0.2]), np.array([0.1, 0.15, 0.4])
    truth = paper + (ink - paper) * (0.9 - TEXT[..., None]) / 0.8
    frames = np.stack([burst(NEAR, image=truth[..., channel]) for channel in range(3)], axis=-1)
    frames[2] = frames[2, ::-1]
    paths = [tmp_path / f"{n}.png" for n in range(4)]
    for path, frame in zip(paths, frames, strict=True):
        Image.fromarray(np.rint(255 * frame.clip(0, 1)).astype(np.uint8)).save(path)
    result = run("superres", *paths, "-o", tmp_path / "out.png", "--model", "total_variation")
    assert "Left out frame 3" in result.stderr
    assert "--psf 1." in result.stdout
    with Image.open(tmp_path / "out.png") as found, Image.open(paths[0]) as first:
        images = found, first.resize(found.size, Image.Resampling.BICUBIC)
        ours, plain = (np.std(np.asarray(image) / 255 - truth[20:-20, 20:-20], axis=(0, 1)) for image in images)
    assert (ours < 0.75 * plain).all()


def test_repeated_and_blank_frames_are_left_out():
    frames = burst(NEAR)[:, :40, :40]
    assert mrf.estimate_camera(frames[[0, 0, 1, 2]]).used == [0, 2, 3]
    frames[:2] = 1
    assert mrf.estimate_camera(frames).used == [2, 3]
    assert mrf.estimate_camera(frames[1:3]).used == [1]


def test_frames_that_share_no_patch_still_give_the_blur():
    shifts = [(0, 0), (10, 0), (0, 10), (-10, -10)]
    assert mrf.estimate_camera(burst(shifts, psf=1.6)[:, :24, :24], shifts=shifts).camera.psf > 1.2
