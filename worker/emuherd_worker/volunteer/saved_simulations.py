"""Simulations that have begun, each with all that a restarted worker needs to go on with it."""

import io
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from pydantic import ValidationError

from emuherd.files import write_whole
from emuherd.protocol import frames
from emuherd.protocol.work import Assignment
from emuherd_worker.jobs.checkpoint import checkpoint_file

_TASK = "task"


class SavedSimulations:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, lease: str, assignment: Assignment, inputs: Sequence[bytes]) -> Path:
        """Returns the folder for its checkpoints."""
        place = self._place(lease, assignment.attempt)
        place.mkdir(parents=True, exist_ok=True)
        write_whole(place / _TASK, frames.packed(assignment.model_dump_json().encode(), *inputs))
        return place

    def unfinished(self) -> Iterator[tuple[str, Assignment, list[bytes]]]:
        """Those with a checkpoint, with their leases and inputs. The rest are cleared away."""
        for place in self._places():
            try:
                content = io.BytesIO((place / _TASK).read_bytes())
                assignment = Assignment.model_validate_json(frames.receive(content))
                inputs = [frames.receive(content) for _ in assignment.inputs]
                whole = tuple(sha256(each).hexdigest() for each in inputs) == assignment.inputs
            except (OSError, EOFError, ValidationError):
                whole = False
            if whole and checkpoint_file(place).exists():
                yield place.name[-32:], assignment, inputs
            else:
                shutil.rmtree(place, ignore_errors=True)

    def leases(self) -> set[str]:
        return {each.name[-32:] for each in self._places() if checkpoint_file(each).exists()}

    def remove(self, lease: str, attempt: int) -> None:
        shutil.rmtree(self._place(lease, attempt), ignore_errors=True)

    def megabytes(self) -> float:
        total = 0
        for place in self._places():
            with suppress(FileNotFoundError):
                total += sum(each.stat().st_size for each in place.iterdir())
        return total / 1e6

    def clear(self) -> None:
        for place in self._places():
            shutil.rmtree(place, ignore_errors=True)

    def _place(self, lease: str, attempt: int) -> Path:
        return self._folder / f"{attempt:012d}-{lease}"

    def _places(self) -> list[Path]:
        return sorted(self._folder.glob(f"*-{'[0-9a-f]' * 32}"))
