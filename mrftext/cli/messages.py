"""What a command prints."""

import codecs
import io
import re
import sys
from contextlib import AbstractContextManager

import typer

_CONTROLS = re.compile("[\\x00-\\x09\\x0b-\\x1f\\x7f-\\x9f\\ud800-\\udfff]")
_PLAIN_SIGNS = {"×": "x", "°": " degrees"}
"""For the signs in our own messages that some code pages lack."""


def tolerate_code_page() -> None:
    """Spell out what the code page of the standard streams lacks. By default, that is an error on standard output."""
    codecs.register_error("mrftext", _spell_out)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # A closed stream is None.
            stream.reconfigure(errors="mrftext")


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    """As `codecs` asks of an error handler: a stand-in for the first bad character, and where to go on."""
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    return _PLAIN_SIGNS.get(character, _escaped(character)), error.start + 1


def _escaped(character: str) -> str:
    return ascii(character)[1:-1]


def printable(message: object) -> str:
    """Spell out what a file's name may hold and a terminal would obey, or fail to encode."""
    return _CONTROLS.sub(lambda found: _escaped(found[0]), str(message))


def say(message: str) -> None:
    typer.echo(printable(message))


def working(*, shown: bool = True) -> AbstractContextManager[None]:
    """Show progress and warnings, and end with one line and status 1 on an error that a user can mend."""
    from .progress import watched  # `--help` does not wait for Rich

    return watched(shown)
