"""Let other processes, such as the dashboard, see how a training is going and how it ended."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import Timeout
from pydantic import ValidationError

from emuherd.errors import EmuherdError
from emuherd.files import write_atomically
from emuherd.schema import Record
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.storage.folder import Folder

_FILE = ".training.json"
_SECONDS_BETWEEN_SAVES = 0.3


class TrainingState(Record):
    """How far a training is, or why the last one failed."""

    running: bool = False
    stage: str = ""
    fraction: float = 0.0
    failure: str | None = None


def save_training_state(folder: Folder, state: TrainingState) -> None:
    """Write the state to the file that other processes read."""
    with suppress(OSError):  # On a full disk, the training itself will say so.
        write_atomically(folder.path / _FILE, state.model_dump_json().encode())


def training_state(folder: Folder) -> TrainingState | None:
    """Read the state of the latest training, or None if there has been none."""
    state = _read(folder)
    if state and state.running:
        with suppress(Timeout), folder.training_lock().acquire(blocking=False):
            state = _read(folder)  # It may have ended well just now.
            if state and state.running:
                return TrainingState(failure="It was stopped before it finished.")
    return state


@contextmanager
def saving_progress(folder: Folder, progress: Progress) -> Iterator[Progress]:
    """Wrap `progress` so that it also saves the training's state. It needs the training lock."""
    saved_at = 0.0

    def report(stage: str, done: float, total: float, detail: str = "") -> None:
        nonlocal saved_at
        progress(stage, done, total, detail)
        if time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
            saved_at = time.monotonic()
            state = TrainingState(
                running=True, stage=f"{stage} {detail}".strip(), fraction=done / total
            )
            save_training_state(folder, state)

    save_training_state(folder, TrainingState(running=True, stage="Starting"))
    try:
        yield report
    except (EmuherdError, OSError) as error:
        save_training_state(folder, TrainingState(failure=str(error)))
        raise
    save_training_state(folder, TrainingState())


def _read(folder: Folder) -> TrainingState | None:
    try:
        return TrainingState.model_validate_json((folder.path / _FILE).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
