"""Finding images that cannot be decoded. PDFium leaves them white, wholly or in part, and reports nothing."""

import io
import math
import zlib
from dataclasses import dataclass

import pikepdf
from pikepdf import Array, Dictionary, Name, Object, StreamDecodeLevel
from PIL import Image

from ..jpeg2000 import has_end
from . import fax, jbig2, jpeg
from .images import PlacedImage

_ABBREVIATIONS = pikepdf.PdfInlineImage.VALUE_ABBREVS
_COMPONENTS = {"/DeviceRGB": 3, "/CalRGB": 3, "/Lab": 3, "/DeviceCMYK": 4}
_FAX_COLUMNS = 1728  # the format's default
# No codec makes an image larger than this. Inflating stops there, in case the data are a decompression bomb.
_MOST_EXPANSION = 8
_MOST_HEADER_BYTES = 2**24


@dataclass(frozen=True)
class _Filter:
    name: str
    parameters: Object


def undecodable(size: tuple[int, int], cause: object) -> ValueError:
    columns, rows = size
    return ValueError(f"its image of {columns} x {rows} pixels cannot be decoded: {cause}")


def check_images(images: list[PlacedImage]) -> None:
    """Raise ValueError if the data of any image are damaged or cut short."""
    checked = set()
    for image in images:
        if image.entries.is_indirect and image.entries.objgen in checked:
            continue
        checked.add(image.entries.objgen)
        try:
            whole = _is_whole(image)
        except Image.UnidentifiedImageError as error:
            raise undecodable(image.size, "its header is damaged") from error
        except MemoryError:
            raise
        except Exception as error:  # Decoders answer damaged data with errors of every type.
            raise undecodable(image.size, error) from error
        if not whole:
            raise undecodable(image.size, "its data are damaged or cut short")


def _is_whole(image: PlacedImage) -> bool:
    data = image.source.read_raw_bytes()
    columns, rows = image.size
    expected = rows * math.ceil(columns * _components(image.entries) * image.bits / 8)
    for step in _filters(image.entries):
        match step.name:
            case "/DCTDecode":
                return jpeg.is_whole(data, rows)
            case "/JPXDecode":
                Image.open(io.BytesIO(data), formats=["JPEG2000"]).close()
                return has_end(data)
            case "/CCITTFaxDecode":
                return fax.is_whole(
                    data,
                    rows=rows,
                    columns=int(step.parameters.get(Name.Columns, _FAX_COLUMNS)),
                    k=int(step.parameters.get(Name.K, 0)),
                    byte_aligned=bool(step.parameters.get(Name.EncodedByteAlign)),
                )
            case "/JBIG2Decode":
                shared = step.parameters.get(Name.JBIG2Globals)
                return jbig2.is_whole(data, b"" if shared is None else shared.read_bytes(), image.size)
            case "/FlateDecode":  # qpdf would pass over a wrong checksum.
                data = zlib.decompressobj().decompress(data, _MOST_EXPANSION * expected + _MOST_HEADER_BYTES)
            case "/Crypt":  # pikepdf has decrypted the data.
                pass
            case _:
                data = _decoded(data, step)
    return len(data) >= expected


def _decoded(data: bytes, step: _Filter) -> bytes:
    early_change = int(step.parameters.get(Name.EarlyChange, 1))
    with pikepdf.new() as scratch:
        stream = scratch.make_stream(data, Filter=Name(step.name))
        if step.name == "/LZWDecode":
            stream.DecodeParms = Dictionary(EarlyChange=early_change)
        try:
            return stream.read_bytes(StreamDecodeLevel.specialized)
        except pikepdf.PdfError as error:
            raise ValueError(f"its {step.name} data are damaged, or of an unknown kind") from error


def _filters(entries: Object) -> list[_Filter]:
    names = [name.unparse(resolved=True) for name in _listed(entries.get(Name.Filter))]
    stated = _listed(entries.get(Name.DecodeParms))
    parameters = {index: item for index, item in enumerate(stated) if isinstance(item, Dictionary)}
    return [
        _Filter(_ABBREVIATIONS.get(name, name).decode(), parameters.get(index, Dictionary()))
        for index, name in enumerate(names)
    ]


def _components(entries: Object) -> int:
    if entries.get(Name.ImageMask):
        return 1
    match _listed(entries.get(Name.ColorSpace)):
        case [Name.ICCBased, profile]:
            return int(profile.get(Name.N, 1))
        case [Name.DeviceN, inks, *_]:
            return len(inks)
        case [family, *_]:
            return _COMPONENTS.get(str(family), 1)
    return 1


def _listed(one_or_many: Object | None) -> list[Object]:
    if one_or_many is None:
        return []
    return list(one_or_many.as_list()) if isinstance(one_or_many, Array) else [one_or_many]
