"""Sheets of text in many openly licensed faces and scripts, and worn impressions of them at any size."""

import functools
import os
import re
import string
from pathlib import Path
from pydoc_data.topics import topics

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from .textures import between, clouds, pick, window

PACKAGES = """fonts-blankenburg fonts-breip fonts-cmu fonts-comic-neue fonts-dancingscript fonts-dejavu
fonts-dkg-handwriting fonts-ebgaramond fonts-ecolier-court fonts-freefont-ttf fonts-ipafont-mincho fonts-joscelyn
fonts-junicode fonts-kristi fonts-lato fonts-liberation fonts-linuxlibertine fonts-noto-core fonts-oldstandard
fonts-open-sans fonts-rufscript fonts-sil-charis fonts-sil-gentium fonts-sjfonts fonts-urw-base35 fonts-wqy-microhei"""
EM, SIDE, SHEETS = 56, 840, 700

# A share of the sheets, the letters (Latin if none), and the faces.
STYLES = [
    (46, "", "C059-Roman C059-Roman OldStandard-Regular OldStandard-Regular cmunrm cmunorm NimbusRoman-Regular "
     "LiberationSerif-Regular P052-Roman URWBookman-Light EBGaramond12-Regular EBGaramond08-Regular LinLibertine_R "
     "JunicodeTwoBeta-Regular JunicodeTwoBeta-Medium Gentium-R CharisSIL-Regular NotoSerif-Regular DejaVuSerif"),
    (7, "", "C059-Italic OldStandard-Italic cmunti NimbusRoman-Italic P052-Italic EBGaramond12-Italic LinLibertine_RI"),
    (5, "", "C059-Bold OldStandard-Bold cmunbx NimbusRoman-Bold P052-Bold DejaVuSerif-Bold URWBookman-Demi"),
    (15, "", "DejaVuSans DejaVuSans LiberationSans-Regular NimbusSans-Regular NotoSans-Regular OpenSans-Regular cmunss "
     "Lato-Regular URWGothic-Book LiberationSans-Bold LiberationSans-Italic NimbusSansNarrow-Regular Lato-Black"),
    (5, "", "NimbusMonoPS-Regular NimbusMonoPS-Bold LiberationMono-Regular DejaVuSansMono cmuntt"),
    (9, "", "DancingScript-Regular Breip dkg Ecolier-court Joscelyn-Regular Kristi Rufscript010 SteveHand "
     "Z003-MediumItalic ComicNeue-Regular Blankenburg_UNZ1A Blankenburg_UNZ1A"),
    (3, "\u0430\u044f", "OldStandard-Regular LiberationSerif-Regular NotoSans-Regular cmunrm"),
    (2, "\u03b1\u03c9", "OldStandard-Regular Gentium-R DejaVuSans"),
    (2, "\u0627\u063a", "NotoNaskhArabic-Regular NotoSansArabic-Regular FreeSerif"),
    (1, "\u05d0\u05ea", "NotoSerifHebrew-Regular NotoSansHebrew-Regular"),
    (2, "\u0915\u0939", "NotoSerifDevanagari-Regular NotoSansDevanagari-Regular"),
    (1, "\u0e01\u0e2e", "NotoSerifThai-Regular"),
    (2, "\u4e00\u6fff", "ipam wqy-microhei"),
]  # fmt: skip
PROSE = re.findall(r"(?<= )[A-Za-z][a-z]*[,.;]?(?= )", " ".join(topics.values()))
SIGNS = list(2 * string.ascii_letters + 4 * string.digits + string.punctuation + "éèàüöäçñ")


@functools.cache
def _font_files():
    folders = [os.environ.get("MRFTEXT_FONTS", "/usr/share/fonts"), Path(matplotlib.get_data_path(), "fonts")]
    return {path.stem: path for folder in folders for path in Path(folder).rglob("*.[ot]t[fc]")}


@functools.lru_cache(maxsize=256)
def face(name, size=EM):
    if name not in _font_files():
        raise SystemExit(f"The font {name} is missing. Install these Debian packages:\n{PACKAGES}")
    return ImageFont.truetype(_font_files()[name], size)


def words(rng, letters):
    """Mostly English for Latin letters; a third of the sheets are random, so that language is not relied on."""
    kind, at = rng.random(), rng.integers(len(PROSE))
    signs = [chr(code) for code in range(ord(letters[0]), ord(letters[1]) + 1)] if letters else SIGNS
    signs = np.array(list(string.ascii_lowercase) if kind < 0.12 and not letters else signs)
    while True:
        at += 1
        if letters or kind < 0.3 or rng.random() < 0.04:
            yield "".join(rng.choice(signs, rng.integers(2, 9)))
        else:
            word, luck = PROSE[at % len(PROSE)], rng.random()
            yield word.upper() if kind > 0.95 else word.title() if luck < 0.08 else word


@functools.cache
def sheet(number):
    """Ink is 255."""
    rng = np.random.default_rng([0, number])
    _, letters, faces = pick(rng, STYLES, [style[0] for style in STYLES])
    font, text = face(rng.choice(faces.split())), words(rng, letters)
    image = Image.new("L", (SIDE, SIDE))
    draw = ImageDraw.Draw(image)
    for baseline in np.linspace(0, SIDE, rng.integers(9, 15), endpoint=False) + 0.8 * EM:
        left, space = -rng.uniform(0, 2 * EM), rng.uniform(0.22, 0.55) * EM
        end = SIDE if rng.random() < 0.88 else rng.uniform(0, SIDE)
        while left < end:
            draw.text((left, round(baseline)), word := next(text), 255, font, "ls")
            left += font.getlength(word) + space
    for _ in range(rng.integers(1, 6) * (rng.random() < 0.15)):  # rules and drawings
        x, y, far = rng.uniform(0, SIDE, 3)
        ends = [(0, y, SIDE, y), (x, 0, x, SIDE), (x, 0, far, SIDE)][rng.integers(3)]
        draw.line(ends, 255, rng.integers(2, 9))
    return image


def impression(rng, side, em, wear=1.0):
    """`(side, side)` cover of ink in [0, 1], of text `em` pixels high, printed too light or too heavy and ragged."""
    source = sheet(rng.integers(SHEETS))
    stretch, angle = between(rng, 0.88, 1.12), rng.normal(0, 0.008 if rng.random() < 0.85 else 0.1)
    cover = window(rng, source, side, EM / em, angle, stretch)
    return worn(rng, cover, em, wear) if wear else cover


def worn(rng, cover, em, wear=1.0):
    """Printed too light or too heavy, and ragged."""
    soft = ndimage.gaussian_filter(cover, em * rng.uniform(0.008, 0.026))
    grain = wear * between(rng, 0.015, 0.11) * clouds(rng, cover.shape, max(em * rng.uniform(0.025, 0.09), 1.01))
    level = rng.uniform(0.24, 0.55) + 0.03 * clouds(rng, cover.shape, 2 * em)
    return np.clip(0.5 + 8 * (soft + grain * (soft > 0.03) - level), 0, 1)
