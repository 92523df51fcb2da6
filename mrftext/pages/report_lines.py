"""One line of a report: writing it, reading it, and saving what is legible of a damaged one."""

import json
import posixpath
import re
from types import UnionType
from typing import Any

FORMAT = 1
DAMAGED = "its line in the report was damaged"

Line = dict[str, Any]

_START = f'{{"format": {FORMAT}, "name": "'.encode()
_OUR_KEYS = (b'"output_sha256": ', b'"claimed": [')
"""Every line has one of these, by which it is known even if its start is damaged."""
_DONE: dict[str, type | UnionType] = {
    "page": int,
    "pages": int,
    "output": str,
    "uncertainty": str | None,
    "input_sha256": str,
}
"""What a run reads from the line of a finished page, and the type of each."""
_STRING = rb'("(?:[^"\\]|\\.)*")'


class ForeignLine(ValueError):
    """The line is from another kind of file, or from a report in another format."""


def encode(name: str, line: Line) -> bytes:
    """NaN and infinity, which JSON lacks, become null."""
    text = json.dumps({"format": FORMAT, "name": name, **line}, default=str)
    return json.dumps(json.loads(text, parse_constant=lambda _: None)).encode() + b"\n"


def decode(text: bytes) -> list[Line]:
    """The line if it is sound. If it is cut short or damaged, a line of failure for any result that it still names.

    That result is then made again, and is not taken for a file of the user's own.
    """
    try:
        line = json.loads(text)
    except ValueError:
        second = text.find(_START, 1)
        if second > 0:  # The end of one line is lost, and the next follows at once.
            return decode(text[:second]) + decode(text[second:])
        if _is_cut_short(text) or _has_our_keys(text):
            return _salvage(text)
        raise ForeignLine from None
    if not isinstance(line, dict) or line.get("format", FORMAT) != FORMAT:
        raise ForeignLine
    if _is_sound(line):
        return [line]
    if _has_our_keys(text):
        return _salvage(text)
    raise ForeignLine


def _salvage(text: bytes) -> list[Line]:
    output = _legible(text, "output")
    if not output:
        return []
    name, _ = posixpath.splitext(output)
    claimed = list(filter(None, [output, _legible(text, "uncertainty")]))
    return [{"name": name, "input": _legible(text, "input"), "status": "failed", "error": DAMAGED, "claimed": claimed}]


def _is_sound(line: Line) -> bool:
    if "format" not in line or not all(isinstance(line.get(key), str) for key in ("name", "input")):
        return False
    if line.get("status") in ("failed", "writing"):
        claimed = line.get("claimed", [])
        return isinstance(claimed, list) and all(isinstance(path, str) for path in claimed)
    if line.get("status") != "done":
        return False
    complete = all(key in line and isinstance(line[key], kind) for key, kind in _DONE.items())
    return complete and line["output"].startswith(line["name"] + ".")


def _is_cut_short(text: bytes) -> bool:
    """A kill leaves the start of a line, and a power cut can leave zeros in its place."""
    start = text.strip(b"\0\r\n")[: len(_START)]
    return _START.startswith(start)


def _has_our_keys(text: bytes) -> bool:
    return any(key in text for key in _OUR_KEYS)


def _legible(text: bytes, key: str) -> str:
    """The string that is the value of `key`, or an empty one if it cannot be read."""
    found = re.search(b'"' + key.encode() + b'": ' + _STRING, text)
    try:
        return json.loads(found[1]) if found else ""
    except ValueError:
        return ""
