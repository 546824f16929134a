"""Simulations that have begun, each with all that a restarted worker needs to go on with it."""

import io
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from pydantic import ValidationError

from emuherd.files import write_atomically
from emuherd.jobs.maps import map_files
from emuherd.protocol import frames
from emuherd.protocol.work import Assignment
from emuherd_worker.jobs.checkpoint import checkpoint_file

_TASK_FILE = "task"


class SavedSimulations:
    """A folder ATTEMPT-LEASE for each simulation, with its assignment, inputs and checkpoint."""

    def __init__(self, folder: Path) -> None:
        self._root = folder

    def put(self, lease: str, assignment: Assignment, inputs: Sequence[bytes]) -> Path:
        """Save an assignment and its inputs, and return the folder for its checkpoint."""
        folder = self._folder_for(lease, assignment.attempt)
        if not (folder / _TASK_FILE).exists():  # A full disk mustn't stop one that goes on.
            folder.mkdir(parents=True, exist_ok=True)
            content = frames.packed(assignment.model_dump_json().encode(), *inputs)
            write_atomically(folder / _TASK_FILE, content)
        return folder

    def unfinished(self) -> Iterator[tuple[str, Assignment, list[bytes]]]:
        """Yield the lease, assignment and inputs of each simulation that has a checkpoint.

        Those that have none, or are damaged, are deleted.
        """
        for folder in self._folders():
            try:
                content = io.BytesIO((folder / _TASK_FILE).read_bytes())
                assignment = Assignment.model_validate_json(frames.receive(content))
                inputs = [frames.receive(content) for _ in assignment.inputs]
                intact = tuple(sha256(data).hexdigest() for data in inputs) == assignment.inputs
            except (OSError, EOFError, ValidationError):
                intact = False
            if intact and checkpoint_file(folder).exists():
                yield folder.name[-32:], assignment, inputs
            else:
                shutil.rmtree(folder, ignore_errors=True)

    def leases(self) -> set[str]:
        """Return the leases that have a simulation with a checkpoint."""
        return {folder.name[-32:] for folder in self._folders() if checkpoint_file(folder).exists()}

    def has_checkpoint(self, lease: str, attempt: int) -> bool:
        return checkpoint_file(self._folder_for(lease, attempt)).exists()

    def maps(self, lease: str, attempt: int) -> list[Path]:
        """Return the files of a finished simulation's maps."""
        return map_files(self._folder_for(lease, attempt))

    def remove(self, lease: str, attempt: int) -> None:
        shutil.rmtree(self._folder_for(lease, attempt), ignore_errors=True)

    def megabytes(self) -> float:
        total = 0
        for folder in self._folders():
            with suppress(FileNotFoundError):
                total += sum(file.stat().st_size for file in folder.iterdir())
        return total / 1e6

    def clear(self) -> None:
        for folder in self._folders():
            shutil.rmtree(folder, ignore_errors=True)

    def _folder_for(self, lease: str, attempt: int) -> Path:
        return self._root / f"{attempt:012d}-{lease}"

    def _folders(self) -> list[Path]:
        return sorted(self._root.glob(f"*-{'[0-9a-f]' * 32}"))
