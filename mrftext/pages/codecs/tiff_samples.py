"""Decoding one image of a TIFF file: with tifffile, or with Pillow for what libtiff alone does well."""

import io
import mmap
import struct
from typing import BinaryIO, Self, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage

from ...imaging.arrays import inferred_white
from .samples import from_pillow, with_stated_white, with_usual_white

# Real files in these codecs stray from the standard in many ways, which libtiff has learnt.
_LIBTIFF_CODECS = (
    COMPRESSION.CCITTRLE,
    COMPRESSION.CCITTFAX3,
    COMPRESSION.CCITTFAX4,
    COMPRESSION.CCIRLEW,
    COMPRESSION.OJPEG,
    COMPRESSION.THUNDERSCAN,
)
_COLOUR_CHANNELS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}


def needs_pillow(entry: TiffPage) -> bool:
    if entry.compression == COMPRESSION.JPEG:
        return entry.bitspersample == 8
    if entry.photometric == PHOTOMETRIC.YCBCR:  # tifffile makes it RGB only in JPEG.
        return True
    return entry.compression in _LIBTIFF_CODECS or entry.photometric not in _COLOUR_CHANNELS


def pillow_samples(file: BinaryIO, entry: TiffPage) -> NDArray:
    """The samples, turned upright if the entry states an orientation.

    Pillow cannot reach a SubIFD, and libtiff walks the whole chain to each page. So they are shown a view of the
    file whose header points straight at this entry.
    """
    layout = entry.parent.tiff
    with _View(file.fileno(), 0, access=mmap.ACCESS_COPY) as view:
        struct.pack_into(layout.offsetformat, view, layout.offsetsize, entry.offset)  # the header's second half
        try:
            return from_pillow(Image.open(cast(BinaryIO, view), formats=["TIFF"]))
        except UnidentifiedImageError as error:
            kind = " in ".join(str(getattr(code, "name", code)) for code in (entry.photometric, entry.compression))
            raise ValueError(f"a TIFF of this kind is not supported: {entry.bitspersample}-bit {kind}") from error


class _View(mmap.mmap):
    """Looks to Pillow like a `BytesIO`, whose bytes it hands to libtiff without copying them."""

    def getvalue(self) -> Self:
        return self

    def seek(self, position: int, whence: int = io.SEEK_SET) -> None:  # type: ignore[override]
        """A stray tag may point past the end, which a plain `mmap` refuses."""
        super().seek(min(position, len(self)), whence)  # type: ignore[arg-type]

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


def tifffile_samples(entry: TiffPage) -> NDArray:
    """The samples as they are stored, made grey or RGB with white the greatest, and with any alpha."""
    if entry.imagedepth > 1:
        raise ValueError("it holds a volume, not pages")
    # The samples are planes before the rows, or interleaved after the columns.
    planes = entry.asarray(squeeze=False)[:, 0]
    stored = np.moveaxis(planes, 0, -1).reshape(entry.imagelength, entry.imagewidth, -1)
    channels = _COLOUR_CHANNELS[PHOTOMETRIC(entry.photometric)]
    colours = _colours(stored[..., :channels], entry)
    meanings = list(entry.extrasamples) or [EXTRASAMPLE.UNASSALPHA] * (channels == 3 and stored.shape[2] == 4)
    for index, meaning in enumerate(meanings[: stored.shape[2] - channels], channels):
        if meaning != EXTRASAMPLE.UNSPECIFIED:
            alpha = _scaled(stored[..., index : index + 1], entry)
            return _with_alpha(colours, alpha, premultiplied=meaning == EXTRASAMPLE.ASSOCALPHA)
    return colours


def _colours(stored: NDArray, entry: TiffPage) -> NDArray:
    if entry.photometric == PHOTOMETRIC.PALETTE:
        table = np.asarray(entry.colormap).T
        table = table >> 8 if table.max() > 255 else table  # Some programs write 8-bit entries, against the standard.
        return table.astype(np.uint8)[stored[..., 0].astype(np.uint16)]
    samples = _scaled(stored, entry)
    if entry.photometric == PHOTOMETRIC.SEPARATED:
        unprinted = 1 - _fractions(samples)
        return unprinted[..., :3] * unprinted[..., 3:]
    if entry.photometric != PHOTOMETRIC.MINISWHITE:
        return samples
    if samples.dtype in (bool, np.uint8):
        return ~samples
    return 1 - np.divide(samples, inferred_white(samples) or 1, dtype=np.float32)


def _scaled(stored: NDArray, entry: TiffPage) -> NDArray:
    if stored.dtype.kind == "b" or isinstance(entry.bitspersample, tuple):  # tifffile stretches RGB 565 to 8 bits.
        return stored
    if stored.dtype.kind == "u" and entry.bitspersample < 32:
        return with_stated_white(stored, 2**entry.bitspersample - 1)
    return with_usual_white(stored)


def _with_alpha(colours: NDArray, alpha: NDArray, *, premultiplied: bool) -> NDArray:
    if premultiplied:
        return _fractions(colours) + (1 - _fractions(alpha))
    if colours.dtype == alpha.dtype:
        return np.dstack([colours, alpha])
    return np.dstack([_fractions(colours), _fractions(alpha)])


def _fractions(samples: NDArray) -> NDArray[np.float32]:
    """Of the type's whole range."""
    return np.divide(samples, np.iinfo(samples.dtype).max if samples.dtype.kind == "u" else 1, dtype=np.float32)
