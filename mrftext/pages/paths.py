"""Where results go."""

from collections.abc import Sequence
from pathlib import Path

from .write import check_writable


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Before the work begins, refuse an output that cannot be written or that would replace an input."""
    taken = {_identity(path): path for path in inputs}
    for output in outputs:
        check_writable(output)
        if output.exists() and _identity(output) in taken:
            raise ValueError(f"{output} is an input, and would be overwritten. Choose another output.")


def _identity(path: Path) -> tuple[int, int]:
    """The same for every name of one file."""
    status = path.stat()
    return status.st_dev, status.st_ino
