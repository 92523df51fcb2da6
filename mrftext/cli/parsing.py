"""From the text of `--set` and `--shift` to values."""

import ast
import contextlib
import math
from collections.abc import Sequence
from typing import Any

from ..jobs.loader import Model

_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def parse_settings(assignments: Sequence[str], model: Model) -> dict[str, Any]:
    """`NAME=VALUE` pairs, each value in the type of the model's default for that name."""
    settings = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        name = name.strip().replace("-", "_")
        if not equals:
            raise ValueError(f"--set takes NAME=VALUE; got {assignment!r}.")
        model.check([name])
        if name == "examples":
            raise ValueError("Give example images with --examples.")
        default = model.defaults.get(name)
        try:
            settings[name] = _like(default, text)
        except ValueError, KeyError:
            kind = {bool: "true or false", int: "a whole number"}.get(type(default), "a number")
            raise ValueError(f"--set {name} takes {kind}, like its default {default!r}; got {text!r}.") from None
    return settings


def parse_shifts(texts: Sequence[str]) -> list[tuple[float, float]] | None:
    """`DY,DX` pairs, or `None` if there are none."""
    shifts = []
    for text in texts:
        try:
            down, across = map(_number, text.split(","))
        except ValueError:
            raise ValueError(f"--shift takes two numbers, as in --shift=0.5,-1; got {text!r}.") from None
        shifts.append((down, across))
    return shifts or None


def _like(default: Any, text: str) -> Any:
    if isinstance(default, bool) or (default is None and text.strip().lower() in ("true", "false")):
        return _BOOLEANS[text.strip().lower()]
    if isinstance(default, int):
        return int(text)
    if isinstance(default, float):
        return _number(text)
    if isinstance(default, tuple | list):
        return tuple(_like(default[0] if default else None, part) for part in text.split(",") if part)
    if not isinstance(default, str):
        with contextlib.suppress(ValueError, SyntaxError):
            return ast.literal_eval(text)
    return text


def _number(text: str) -> float:
    """A decimal number, or a fraction such as 1/3."""
    above, slash, below = text.partition("/")
    number = float(above) / (float(below) or math.nan) if slash else float(text)
    if not math.isfinite(number):
        raise ValueError(text)
    return number
