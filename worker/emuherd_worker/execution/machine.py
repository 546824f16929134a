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
from typing import NamedTuple

import psutil

from emuherd.jobs.kind import find_kind
from emuherd.protocol.work import Abilities, GpuOffer
from emuherd_worker.execution import allocation

_LOAD_WINDOW = 5.0  # seconds
#: The share of the memory that jobs may use. The rest is for the program that runs them.
_JOBS_SHARE = 0.85
_package_version = cache(version)
_cgroup_bytes = cache(allocation.cgroup_bytes)


class Card(NamedTuple):
    """One of this machine's GPUs. `id` is its entry in CUDA_VISIBLE_DEVICES."""

    id: str
    offer: GpuOffer


def core_count() -> int:
    """Count the cores that this process may use, which a cluster's allocation narrows."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(filter(None, (cores, allocation.slurm_cores(os.environ))), default=1)


def usable_megabytes() -> int:
    """Return the most memory that jobs may use, within any Slurm job's or container's limit."""
    installed = psutil.virtual_memory().total
    limits = (installed, allocation.slurm_bytes(os.environ, installed), _cgroup_bytes())
    return int(_JOBS_SHARE * min(filter(None, limits)) / 1e6)


def volunteered_megabytes(wanted: int | None) -> int:
    """Return the memory that a worker offers, which is never more than is usable.

    Unless the volunteer says what is `wanted`, that is half the machine's, or all of a Slurm job's.
    """
    installed = psutil.virtual_memory().total
    default = allocation.slurm_bytes(os.environ, installed) or installed // 2
    return min(wanted or default // 10**6, usable_megabytes())


def free_disk_megabytes(folder: Path) -> int:
    """Return the free space on the disk that holds the folder."""
    return shutil.disk_usage(folder).free // 10**6


def abilities(
    cores: int,
    megabytes: int,
    disk_megabytes: int,
    kinds: Iterable[str],
    cards: Iterable[Card] = (),
) -> Abilities:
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
        gpus=tuple(card.offer for card in cards),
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
