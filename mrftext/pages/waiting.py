"""The finished pages of a long file, which wait on disk until its last page has come."""

import io
import json
import shutil
from pathlib import Path

import numpy as np

from ..disk import atomic, writing
from ..jobs.digests import seal, unseal
from .page import Page
from .recipe import Restored


class WaitingPages:
    """A folder with a file for each page, by its number. A file that is damaged counts as missing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __contains__(self, number: int) -> bool:
        return self._read(number) is not None

    def save(self, number: int, result: Restored) -> None:
        about = json.dumps([result.page.dpi, result.facts], default=str)
        arrays = {"image": result.page.pixels, "about": np.array(about)}
        if result.uncertainty is not None:
            arrays["uncertainty"] = result.uncertainty.pixels
        archive = io.BytesIO()
        np.savez_compressed(archive, **arrays)  # type: ignore[arg-type]
        path = self._path(number)
        with atomic(path) as file, writing(path):
            file.write(seal(self._label(number), archive.getvalue()))

    def load(self, number: int) -> Restored:
        archive = self._read(number)
        if archive is None:
            raise OSError(f"{self._path(number)} was damaged or deleted during the run. Run the command again.")
        with np.load(io.BytesIO(archive)) as saved:
            stated, facts = json.loads(saved["about"].item())
            dpi = stated and tuple(stated)
            uncertainty = Page(saved["uncertainty"], dpi) if "uncertainty" in saved else None
            return Restored(Page(saved["image"], dpi), uncertainty, facts)

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _read(self, number: int) -> bytes | None:
        try:
            return unseal(self._label(number), self._path(number).read_bytes())
        except OSError:
            return None

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}.npz"

    def _label(self, number: int) -> str:
        """It goes into the checksum, so that one page is never taken for another."""
        return f"{self.folder.name}/{number}"
