"""What a volunteer allows, from `preferences.toml` in the worker's home."""

import re
from datetime import time
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, StrictBool, ValidationError

from emuherd.errors import InputError, first_problem
from emuherd.jobs.kind import find_kind
from emuherd.schema import Name, Number, Record, read_toml
from emuherd_worker.execution.child_messages import CHECKPOINT_SECONDS

TEMPLATE = Path(__file__).with_name("preferences.toml")

_HOURS = re.compile(r"\s*(\d\d?)(?:[:.](\d\d))?\s*[-\u2013]\s*(\d\d?)(?:[:.](\d\d))?\s*")
_DAY = 24 * 60
_Count = Annotated[int, Field(strict=True, ge=1, le=10**9)]


def _minutes(hours: str) -> tuple[int, int]:
    if found := _HOURS.fullmatch(hours):
        hour, minute, end_hour, end_minute = (int(part or 0) for part in found.groups())
        start, end = 60 * hour + minute, 60 * end_hour + end_minute
        if max(minute, end_minute) < 60 and max(start, end) <= _DAY and start != end:
            return start, end
    raise ValueError(f"'{hours}' is not two different times of day; write it as \"22:00-07:00\"")


def _readable(hours: str) -> str:
    _minutes(hours)
    return hours


def _installed(kind: str) -> str:
    find_kind(kind)
    return kind


class Preferences(Record):
    cores: Annotated[_Count, Field(le=1024)] | None = None
    memory_mb: _Count | None = None
    disk_mb: _Count = 1000
    hours: Annotated[str, AfterValidator(_readable)] = "00:00-24:00"
    on_battery: StrictBool = False
    other_load_percent: Annotated[Number, Field(ge=0, le=100)] = 100
    low_priority: StrictBool = True
    longest_job_hours: Annotated[Number, Field(gt=0)] = 48
    checkpoint_seconds: Annotated[Number, Field(ge=0)] = CHECKPOINT_SECONDS
    kinds: tuple[Annotated[Name, AfterValidator(_installed)], ...] | None = None

    def hindrance(self, now: time, *, unplugged: bool, other_load: float) -> str | None:
        """Why not to compute just now, if there is a reason."""
        start, end = _minutes(self.hours)
        if (60 * now.hour + now.minute - start) % _DAY >= ((end - start) % _DAY or _DAY):
            return f"it is outside the hours {self.hours}"
        if unplugged and not self.on_battery:
            return "the machine is on battery"
        if other_load > self.other_load_percent:
            return f"other programs use over {self.other_load_percent:g}% of the processor"
        return None


def read_preferences(path: Path) -> Preferences:
    try:
        return Preferences.model_validate(read_toml(path) if path.exists() else {})
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}") from None
