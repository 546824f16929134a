"""What a volunteer allows, from `preferences.toml` in the worker's home."""

import re
from datetime import time
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, StrictBool, ValidationError

from emuherd.errors import InputError, first_problem
from emuherd.jobs.kind import find_kind
from emuherd.jobs.simulations.devices import CUDA_MEGABYTES
from emuherd.schema import Name, Number, Record, read_toml
from emuherd_worker.execution.child_messages import CHECKPOINT_SECONDS

TEMPLATE = Path(__file__).with_name("preferences.toml")

_HOURS = re.compile(r"\s*(\d\d?)(?:[:.](\d\d))?\s*[-\u2013]\s*(\d\d?)(?:[:.](\d\d))?\s*")
_DAY_MINUTES = 24 * 60
_Count = Annotated[int, Field(strict=True, ge=1, le=10**9)]


def _parse_hours(hours: str) -> tuple[int, int]:
    """Read "22:00-07:00" as its start and end, in minutes after midnight."""
    if match := _HOURS.fullmatch(hours):
        hour, minute, end_hour, end_minute = (int(part or 0) for part in match.groups())
        start, end = 60 * hour + minute, 60 * end_hour + end_minute
        if max(minute, end_minute) < 60 and max(start, end) <= _DAY_MINUTES and start != end:
            return start, end
    raise ValueError(f"'{hours}' is not two different times of day; write it as \"22:00-07:00\"")


def _check_hours(hours: str) -> str:
    _parse_hours(hours)
    return hours


def _check_gpu_memory(megabytes: int) -> int:
    if megabytes <= CUDA_MEGABYTES:
        raise ValueError(f"CUDA itself takes {CUDA_MEGABYTES} MB; give more, as 6000 for 6 GB")
    return megabytes


def _check_installed(kind: str) -> str:
    find_kind(kind)
    return kind


class Preferences(Record):
    """The keys of `preferences.toml`. The template beside this module explains each."""

    cores: Annotated[_Count, Field(le=1024)] | None = None
    memory_mb: _Count | None = None
    disk_mb: _Count = 1000
    gpu: StrictBool = False
    gpu_memory_mb: Annotated[_Count, AfterValidator(_check_gpu_memory)] | None = None
    hours: Annotated[str, AfterValidator(_check_hours)] = "00:00-24:00"
    on_battery: StrictBool = False
    other_load_percent: Annotated[Number, Field(ge=0, le=100)] = 100
    low_priority: StrictBool = True
    longest_job_hours: Annotated[Number, Field(gt=0)] = 48
    checkpoint_seconds: Annotated[Number, Field(ge=0)] = CHECKPOINT_SECONDS
    kinds: tuple[Annotated[Name, AfterValidator(_check_installed)], ...] | None = None

    def idle_reason(self, now: time, *, unplugged: bool, other_load: float) -> str | None:
        """Return a clause that says why not to compute just now, or None."""
        start, end = _parse_hours(self.hours)
        window = (end - start) % _DAY_MINUTES or _DAY_MINUTES  # It may span midnight.
        if (60 * now.hour + now.minute - start) % _DAY_MINUTES >= window:
            return f"it is outside the hours {self.hours}"
        if unplugged and not self.on_battery:
            return "the machine is on battery"
        if other_load > self.other_load_percent:
            return f"other programs use over {self.other_load_percent:g}% of the processor"
        return None


def read_preferences(path: Path) -> Preferences:
    """Read the file, or return the defaults if there is none. Raises InputError if it is wrong."""
    try:
        return Preferences.model_validate(read_toml(path) if path.exists() else {})
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}") from None
