"""What Tesseract reads after `superres` with nothing given, on unseen books and on random strings.

The truth is a page at 150 dpi, and the one frame has 75 dpi, a psf of 1.0 or 1.6 and noise 0.02. Tesseract reads
every image as one block of text, and is told its true resolution.
"""

import io
import os
import string
import subprocess
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rapidfuzz.distance import Levenshtein

import mrftext as mrf

from . import books
from .harness import table
from .pages import UNSEEN, book_pages

PLAIN = str.maketrans({"\u201c": '"', "\u201d": '"', "\u2018": "'", "\u2019": "'"})
SCAN_DPI = 300
TRUTH_DPI = 150
ONE_BLOCK = 6
"""Tesseract's page segmentation mode. Its default finds no text on a badly blurred page, and so reads none."""


def tidy(text):
    return " ".join(text.translate(PLAIN).replace("-\n", "").split())


def tesseract(image, dpi, mode=ONE_BLOCK):
    file = io.BytesIO()
    Image.fromarray(np.rint(255 * np.clip(image, 0, 1)).astype(np.uint8)).save(file, "PNG")
    command = ["tesseract", "-", "-", "--psm", str(mode), "--dpi", str(dpi)]
    threads = {**os.environ, "OMP_THREAD_LIMIT": "1"}
    return subprocess.run(command, input=file.getvalue(), capture_output=True, check=True, env=threads).stdout.decode()


def one_frame(truth, psf):
    """The frame, and its bicubic enlargement."""
    camera = mrf.Camera(2, psf, 0.02, [(0, 0)])
    frame = np.asarray(camera(truth))[0]
    frame = frame + 0.02 * np.random.default_rng(0).standard_normal(frame.shape, np.float32)
    return frame, mrf.bicubic(frame, camera)


def page_rows(data):
    truths = [page for book in UNSEEN for page in books.pages(data, book)]
    texts = [tidy(path.read_text()) for book in UNSEEN for path in sorted((data / "books").glob(f"{book}*.txt"))]

    def errors(images, dpi=TRUTH_DPI):
        return sum(Levenshtein.distance(tidy(tesseract(i, dpi)), text) for i, text in zip(images, texts, strict=True))

    count, floor = sum(map(len, texts)), errors(truths)
    for blur, psf in books.BLURS.items():
        frames, enlarged = zip(*(one_frame(truth, psf) for truth in truths), strict=True)
        plain, ours = errors(enlarged), errors(mrf.superres(frame).image for frame in frames)
        yield f"75 dpi, {blur}", count, floor, plain, ours, f"{(ours - floor) / (plain - floor):.2f}"
    scans, plain = book_pages(data, UNSEEN), mrf.Camera(2, 1, 1, [(0, 0)])
    results = scans, (mrf.bicubic(t, plain) for t in truths), (mrf.superres(t).image for t in truths)
    yield "150 dpi, sharp, against the 300 dpi scan", count, *(errors(images, SCAN_DPI) for images in results), ""


def random_strings(size=22, shape=(768, 768), fine=4):
    """A page in a face that no model was trained on, its letters, and the box of each."""
    rng, image, letters, boxes = np.random.default_rng(0), Image.new("L", (fine * shape[1], fine * shape[0])), "", []
    face = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/STIXGeneral.ttf"), fine * size)
    draw = ImageDraw.Draw(image)
    for baseline in fine * np.arange(2 * size, shape[0] - size, 1.3 * size):
        left = fine * size
        while left < fine * (shape[1] - 7 * size):
            for letter in rng.choice(list(string.ascii_lowercase), rng.integers(3, 8)):
                draw.text((left, baseline), letter, 255, face, "ls")
                x0, y0, x1, y1 = (round(at / fine) for at in draw.textbbox((left, baseline), letter, face, "ls"))
                boxes.append(np.s_[y0 - 1 : y1 + 1, x0:x1])
                letters, left = letters + letter, left + face.getlength(letter)
            left += 0.4 * fine * size
    return 0.9 - 0.8 * np.asarray(image.reduce(fine), np.float32) / 255, letters, boxes


def string_rows():
    truth, letters, boxes = random_strings()

    def misread(image):
        edits = Levenshtein.editops(letters, "".join(tesseract(image, TRUTH_DPI).split()))
        return {edit.src_pos for edit in edits if edit.tag != "insert"}

    hard = misread(truth)
    for blur, psf in books.BLURS.items():
        frame, enlarged = one_frame(truth, psf)
        result = mrf.superres(frame, uncertainty=True)
        wrong = misread(result.image) - hard
        squares = (result.image - truth) ** 2 - (1.645 * result.uncertainty) ** 2
        yield (
            blur,
            len(letters),
            len(misread(enlarged) - hard),
            len(wrong),
            sum(squares[boxes[n]].sum() > 0 for n in wrong),
        )


def run(data):
    header = ["input", "characters", "on the truth", "bicubic", "mrftext", "excess over bicubic's"]
    table("Tesseract's character errors", header, page_rows(data))
    table("Random strings", ["blur", "letters", "wrong, bicubic", "wrong, mrftext", "of them confident"], string_rows())
