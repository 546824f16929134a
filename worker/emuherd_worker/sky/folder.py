"""The folder of one sky. It holds that sky's unfinished work or its files, and never two skies."""

import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import Timeout

from emuherd.errors import InputError
from emuherd.files import remove_unfinished, write_atomically
from emuherd.files.locks import file_lock
from emuherd_worker.jobs.checkpoint import Checkpoint, checkpoint_file

SHELLS_FOLDER = "shells"
#: The subfolder of a sky that is under way, and the file in it that names the calculation.
_UNFINISHED, _WORK_FILE = "unfinished", "work"
_OWN_FILES = ("kappa*", "shear*", "ksz.*", "galaxies.*", SHELLS_FOLDER)
_CHECKPOINT_SECONDS = 60.0


@contextmanager
def working_in(folder: Path, work: str) -> Iterator[Checkpoint]:
    """Hold the folder for the calculation named `work`, and tidy up if the block finishes."""
    unfinished = folder / _UNFINISHED
    name_file = unfinished / _WORK_FILE
    others = [path for pattern in _OWN_FILES for path in folder.glob(pattern)]
    if not name_file.exists() and (others or unfinished.exists()):
        raise InputError(
            f"{folder} has {min(others or [unfinished]).name} already, as a finished sky does; "
            "choose another folder."
        )
    if (others or checkpoint_file(unfinished).exists()) and name_file.read_text() != work:
        raise InputError(
            f"{folder} has an unfinished sky with other settings; repeat the command that began "
            "it, or choose another folder."
        )
    unfinished.mkdir(parents=True, exist_ok=True)
    try:
        lock = file_lock(unfinished / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"A sky is being made in {folder}; choose another folder.") from None
    with lock:
        write_atomically(name_file, work.encode())
        remove_unfinished(folder, math.inf)
        yield Checkpoint(unfinished, _CHECKPOINT_SECONDS, work)
    shutil.rmtree(unfinished)


def has_checkpoint(folder: Path) -> bool:
    """Whether a sky in this folder would go on from where it was stopped."""
    return checkpoint_file(folder / _UNFINISHED).exists()
