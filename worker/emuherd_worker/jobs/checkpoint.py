"""A long job's state on disk, from which it goes on after a kill."""

import math
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from emuherd.arrays import Array, Arrays, within
from emuherd.files import remove_unfinished, replacing

#: A large state on a slow disk is saved so seldom that it takes only this share of the time.
_MOST_SHARE = 0.05
#: But at least once in so many seconds, as a save only looks slow if a pause fell into it.
_LONGEST_GAP = 900.0


class Checkpoint:
    def __init__(self, folder: Path | None, seconds: float, work: str = "") -> None:
        """Without a folder, nothing is kept. Another `work`'s checkpoint is never loaded."""
        self._file = checkpoint_file(folder) if folder else None
        self._seconds, self._work = seconds, work
        self._due = time.monotonic() + seconds
        self._origin = _clocks()

    def spent(self) -> Array:
        """Seconds on the processor and on the clock, with those before any state that it loaded."""
        return _clocks() - self._origin

    def load(self) -> dict[str, Array] | None:
        """None if there is none or it is damaged, which the archive's checksums show."""
        if self._file:
            remove_unfinished(self._file.parent, math.inf)
            with (
                suppress(OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile),
                np.load(self._file, allow_pickle=False) as archive,
            ):
                if archive["work"] == self._work:
                    state = within(archive, "state/")
                    self._origin -= archive["spent"]
                    return state
        return None

    def offer(self, state: Arrays) -> None:
        """Save it if that is due. On a full disk the job goes on, with its last checkpoint."""
        if self._file and (started := time.monotonic()) >= self._due:
            own = {f"state/{name}": each for name, each in state.items()}
            with suppress(OSError), replacing(self._file) as file:
                np.savez(file, allow_pickle=False, work=self._work, spent=self.spent(), **own)
            now = time.monotonic()
            self._due = now + max(self._seconds, min((now - started) / _MOST_SHARE, _LONGEST_GAP))


def _clocks() -> Array:
    return np.array([time.process_time(), time.monotonic()])


def checkpoint_file(folder: Path) -> Path:
    return folder / "checkpoint.npz"
