"""Super-resolving one small image: JPEG, small type, and text that only its colour shows."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import mrftext as mrf
from mrftext.jobs.channels import BRIGHTNESS, text_channels
from mrftext.learning.compression import USUAL_STEPS, jpeg_error

SIDE = 128
"""Of every result, so that the tests share their compiled programs."""
SHEET = mrf.render_text(20)
BLACK, WHITE, YELLOW, DARK_RED = (0.05, 0.05, 0.05), (0.95, 0.95, 0.95), (0.95, 0.9, 0.1), (0.7, 0.1, 0.1)
RED, GREEN = (0.9, 0.25, 0.25), (0.2, 0.65, 0.3)


def picture(image):
    return Image.fromarray(np.rint(255 * image.clip(0, 1)).astype(np.uint8))


def resized(image, factor, reduction=Image.Resampling.BICUBIC):
    size = [round(factor * side) for side in image.shape[1::-1]]
    return np.asarray(picture(image).resize(size, reduction), np.float32) / 255


def jpeg(image, **options):
    file = io.BytesIO()
    picture(image).save(file, "JPEG", **options)
    return np.asarray(Image.open(file), np.float32) / 255


def rms(difference):
    return np.sqrt(np.mean(difference**2))


def bands(*inks_and_grounds, side=SIDE):
    """Text in horizontal bands of equal height."""
    ink, ground = np.repeat(inks_and_grounds, side // len(inks_and_grounds), axis=0).swapaxes(0, 1)[:, :, None]
    return (ink + (ground - ink) * SHEET[:side, :side, None]).astype(np.float32)


def photographed(page):
    frame = resized(ndimage.gaussian_filter(page, 0.6, axes=(0, 1)), 0.5, Image.Resampling.BOX)
    return np.float32(frame + np.random.default_rng(0).normal(0, 0.01, frame.shape)).clip(0, 1)


THUMBNAIL = resized(SHEET[:400, :400], 0.5, Image.Resampling.LANCZOS)


@pytest.mark.parametrize(
    "options", [{"quality": 50}, {"quality": 75}, {"quality": 88}, {"qtables": [(12 + USUAL_STEPS // 6).tolist()]}]
)
def test_jpegs_error_is_measured_on_a_crop(options):
    frame = jpeg(THUMBNAIL, **options)
    assert jpeg_error(frame[3:, 5:]) == pytest.approx(rms(frame - THUMBNAIL), rel=0.2)


def test_the_error_in_subsampled_colour_is_noticed():
    frame = jpeg(resized(bands((RED, GREEN), side=384), 0.5), quality=75, subsampling="4:2:0")
    assert 0.015 < jpeg_error(text_channels(frame[None])[0].of(frame)) < 0.06


@pytest.mark.parametrize(
    "frame",
    [
        THUMBNAIL,
        np.float32(SHEET > 0.5),
        np.float32(np.indices((96, 96)).sum(axis=0) % 8 < 3),
        np.random.default_rng(0).random((96, 96)),
        np.ones((96, 96)),
        THUMBNAIL[:1, :20],
    ],
    ids=["thumbnail", "1-bit", "hatching", "noise", "blank", "tiny"],
)
def test_no_jpeg_is_found_where_there_is_none(frame):
    assert jpeg_error(frame) == 0


def test_the_camera_counts_jpeg_as_noise_unless_the_noise_is_given():
    frame = jpeg(np.pad(THUMBNAIL, 40, constant_values=1), quality=60)
    error = rms(frame[40:-40, 40:-40] - THUMBNAIL)
    assert mrf.estimate_camera([frame]).camera.noise == pytest.approx(error, rel=0.25)
    assert mrf.estimate_camera([frame], noise=0.005).camera.noise == pytest.approx(0.005)


@pytest.mark.parametrize(
    ("size", "psf", "least"), [(14, 0.7, 0.75), (14, 1.4, 0.75), (16, 1.0, 0.75), (16, 1.6, 0.75), (22, 1.6, 0.87)]
)
def test_the_blur_of_small_type_errs_low(size, psf, least):
    page = np.pad(0.1 + 0.8 * mrf.render_text(size)[:300, :300], 30, constant_values=0.9)
    frames = np.asarray(mrf.Camera(2, psf, 0.02, [(0, 0)], radius=6)(page))
    frames = frames + np.random.default_rng(0).normal(0, 0.02, frames.shape)
    assert least < mrf.estimate_camera(frames).camera.psf / psf < 1.05


@pytest.mark.parametrize("quality", [50, 85])
def test_a_thumbnail_beats_bicubic_and_loses_its_ringing(quality):
    truth = SHEET[:SIDE, :SIDE]
    frame = jpeg(resized(truth, 0.5, Image.Resampling.LANCZOS), quality=quality)
    ours, plain = mrf.superres(frame).image - truth, resized(frame, 2) - truth
    paper = ndimage.minimum_filter(truth, 5) == 1
    assert rms(ours) < 0.8 * rms(plain)
    assert ours[paper].std() < 0.5 * plain[paper].std()


def test_the_paper_is_found_beside_a_larger_dark_desk():
    truth = 0.95 * SHEET[:SIDE, :SIDE]
    desk = 3 * SIDE // 5
    truth[:desk] = 0.15
    frame = jpeg(resized(truth, 0.5), quality=80)
    result = mrf.superres(frame)
    assert result.settings["paper"] == pytest.approx(0.95, abs=0.1)
    assert rms((result.image - truth)[desk:]) < 0.6 * rms((resized(frame, 2) - truth)[desk:])


@pytest.mark.parametrize(
    "page",
    [bands((BLACK, WHITE), (DARK_RED, WHITE)), bands((WHITE, BLACK)), bands((GREEN, GREEN))],
    ids=["red and black", "negative", "blank"],
)
def test_brightness_serves_for_most_pages(page):
    (channel,) = text_channels(photographed(page)[None])
    assert channel is BRIGHTNESS


def test_noise_in_the_colours_is_not_text():
    noise = np.random.default_rng(0).normal(0, 0.08, (1, 200, 200, 3))
    assert len(text_channels(0.5 + noise - (noise @ BRIGHTNESS.weights)[..., None])) == 1


@pytest.mark.parametrize(("ink", "ground"), [(RED, GREEN), (GREEN, RED), (YELLOW, WHITE)])
def test_a_channel_points_from_the_ink_to_its_ground(ink, ground):
    difference = np.subtract(ground, ink)
    channel = text_channels(photographed(bands((ink, ground)))[None])[0]
    np.testing.assert_allclose(channel.weights, difference / np.abs(difference).sum(), atol=0.02)


@pytest.mark.parametrize(
    "colours",
    [[(RED, GREEN)], [(BLACK, WHITE), (RED, GREEN)], [(BLACK, WHITE), (YELLOW, WHITE)]],
    ids=["red on green", "below black text", "yellow on white"],
)
def test_text_that_only_its_colour_shows_comes_out_sharper(colours):
    truth = bands(*colours)
    frame = photographed(truth)
    result = mrf.superres(frame)
    assert len(result.settings["channels"]) == 2
    errors = (np.split(image - truth, len(colours)) for image in (result.image, resized(frame, 2)))
    for ours, plain in zip(*errors, strict=True):
        assert rms(ours) < 0.8 * rms(plain)


def test_a_burst_is_registered_on_the_colour_of_its_text():
    shifts = [(0, 0), (2.6, -1.3), (-0.7, 3.1)]
    ground = np.subtract(GREEN, BRIGHTNESS.weights @ np.subtract(GREEN, RED))  # exactly as bright as the ink
    camera, page = mrf.Camera(2, 1.0, 0.01, shifts), bands((RED, ground), side=SIDE + 16)
    frames = np.stack([camera(plane) for plane in np.moveaxis(page, -1, 0)], axis=-1)[:, 4:-4, 4:-4]
    frames = frames + np.random.default_rng(0).normal(0, 0.01, frames.shape)
    found = mrf.estimate_camera(text_channels(frames)[0].of(frames)).camera
    np.testing.assert_allclose(found.shifts, shifts, atol=0.1)
