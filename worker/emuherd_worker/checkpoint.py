"""A long job's state on disk, from which it goes on after a kill."""

import math
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.files import remove_unfinished, replacing

#: However large the state and slow the disk, saving takes no more than this share of the time.
_MOST_SHARE = 0.05


class Checkpoint:
    def __init__(self, folder: Path | None, seconds: float) -> None:
        """The folder is this job's alone. Without one, nothing is kept."""
        self._file = checkpoint_file(folder) if folder else None
        self._seconds = seconds
        self._due = time.monotonic() + seconds

    def load(self) -> dict[str, Array] | None:
        """None if there is none or it is damaged, which the archive's checksums show."""
        if self._file:
            remove_unfinished(self._file.parent, math.inf)
            with (
                suppress(OSError, EOFError, ValueError, zipfile.BadZipFile),
                np.load(self._file, allow_pickle=False) as archive,
            ):
                return dict(archive)
        return None

    def offer(self, state: Arrays) -> None:
        """Save it if that is due. On a full disk the job goes on, with its last checkpoint."""
        if self._file and (started := time.monotonic()) >= self._due:
            with suppress(OSError), replacing(self._file) as file:
                np.savez(file, allow_pickle=False, **state)
            now = time.monotonic()
            self._due = now + max(self._seconds, (now - started) / _MOST_SHARE)


def checkpoint_file(folder: Path) -> Path:
    return folder / "checkpoint.npz"
