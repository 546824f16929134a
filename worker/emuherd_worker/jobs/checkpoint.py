"""A long job's state on disk, from which it goes on after a kill."""

import math
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from emuherd.arrays import Array, Arrays, within
from emuherd.files import atomic_writer, remove_unfinished

#: A large state on a slow disk is saved less often, so that saving takes this much of the time.
_MAX_TIME_FRACTION = 0.05
#: The gap that this adds is capped, as a save also looks slow if the job was suspended during it.
_MAX_GAP_SECONDS = 900.0


class Checkpoint:
    """A simulation's saved state, from which it goes on after an interruption.

    A simulation's function is handed one as ``context.checkpoint``. Make your own only to test it.

    Parameters
    ----------
    folder : pathlib.Path or None
        An existing folder for the file. With None, nothing is saved.
    seconds : float
        The least time between two saves, and before the first.
    work : str, optional
        A name for the calculation. A state that was saved under another name is never loaded.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import numpy as np
    >>> from emuherd_worker.jobs.checkpoint import Checkpoint
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Checkpoint(Path(folder), 0).offer({"step": np.array(7)})
    ...     Checkpoint(Path(folder), 0).load()
    {'step': array(7)}
    """

    def __init__(self, folder: Path | None, seconds: float, work: str = "") -> None:
        self._file = checkpoint_file(folder) if folder else None
        self._seconds, self._work = seconds, work
        self._due = time.monotonic() + seconds
        self._origin = _clocks()

    def spent(self) -> Array:
        """Return the time that the job has taken, including that before any state it loaded.

        Returns
        -------
        ndarray, shape (2,)
            Processor time and wall time, in seconds.
        """
        return _clocks() - self._origin

    def load(self) -> dict[str, Array] | None:
        """Read the state that was last saved. Call it once, when the job starts.

        Returns
        -------
        dict of str to ndarray, or None
            The arrays that `offer` saved. None if there is no checkpoint of this calculation, or
            if its checksums show that it is damaged.
        """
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

    def offer(self, state: Arrays | Callable[[], Arrays]) -> None:
        """Save the state if a save is due. Call it after every step.

        A save replaces the last one atomically. If it fails, as on a full disk, the job goes on and
        the last checkpoint stays.

        Parameters
        ----------
        state : mapping of str to ndarray, or callable
            All that the job needs to go on from here, as arrays of any shape. If they are costly
            to gather, as from a GPU, give a function that returns them.

        Raises
        ------
        ValueError
            If an array that is being saved holds Python objects.
        """
        if self._file and (started := time.monotonic()) >= self._due:
            state = state() if callable(state) else state
            arrays = {f"state/{name}": array for name, array in state.items()}
            with suppress(OSError), atomic_writer(self._file) as file:
                np.savez(file, allow_pickle=False, work=self._work, spent=self.spent(), **arrays)
            now = time.monotonic()
            gap = min((now - started) / _MAX_TIME_FRACTION, _MAX_GAP_SECONDS)
            self._due = now + max(self._seconds, gap)


def _clocks() -> Array:
    return np.array([time.process_time(), time.monotonic()])


def checkpoint_file(folder: Path) -> Path:
    """Return the path of the checkpoint in a simulation's folder."""
    return folder / "checkpoint.npz"
