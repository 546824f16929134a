"""What this machine has, and what it has installed."""

import os
import platform
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import psutil

from emuherd.jobs.kind import find_kind
from emuherd.protocol.work import Abilities

_LOAD_WINDOW = 5.0  # seconds
_package_version = cache(version)


def core_count() -> int:
    """Count the cores that this process may use, which a cluster's allocation narrows."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory_megabytes() -> int:
    """Return the machine's total memory."""
    return psutil.virtual_memory().total // 10**6


def free_disk_megabytes(folder: Path) -> int:
    """Return the free space on the disk that holds the folder."""
    return shutil.disk_usage(folder).free // 10**6


def abilities(cores: int, megabytes: int, disk_megabytes: int, kinds: Iterable[str]) -> Abilities:
    """Describe an offer of these resources and job kinds, with the installed versions."""
    classes = {name: find_kind(name) for name in kinds}
    packages = {"emuherd", *(package for kind in classes.values() for package in kind.packages)}
    return Abilities(
        cores=cores,
        megabytes=megabytes,
        disk_megabytes=disk_megabytes,
        platform=f"{platform.system()} {platform.machine()}",
        kinds={name: kind.revision for name, kind in classes.items()},
        packages={package: _package_version(package) for package in sorted(packages)},
    )


def is_unplugged() -> bool:
    """Whether the machine is running on its battery."""
    battery = psutil.sensors_battery() if hasattr(psutil, "sensors_battery") else None
    return battery is not None and battery.power_plugged is False


class OtherLoad:
    """How much of the processor other programs have used lately."""

    def __init__(self) -> None:
        self._last = self._sample()
        self._percent = 0.0

    def percent(self) -> float:
        """Return their share of all cores over the last few seconds."""
        last_time, last_total, last_others = self._last
        if time.monotonic() - last_time >= _LOAD_WINDOW:
            self._last = _, total, others = self._sample()
            self._percent = 100 * (others - last_others) / max(total - last_total, 1e-9)
        return self._percent

    @staticmethod
    def _sample() -> tuple[float, float, float]:
        """Return the time, and the processor seconds so far: in all, and of other programs."""
        times = psutil.cpu_times()
        busy = times.user + times.system + getattr(times, "nice", 0)
        ours = 0.0
        for process in (psutil.Process(), *psutil.Process().children()):
            with suppress(psutil.Error):
                ours += sum(process.cpu_times()[:4])  # With children that have ended.
        return time.monotonic(), busy + times.idle + getattr(times, "iowait", 0), busy - ours
