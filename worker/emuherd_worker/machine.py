"""What this machine has, and what it has installed."""

import os
import platform
import shutil
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

import psutil

from emuherd.jobs.kind import find_kind
from emuherd.protocol import Abilities

_package_version = cache(version)


def core_count() -> int:
    """The cores that this process may use, which a cluster's allocation narrows."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory_megabytes() -> int:
    return psutil.virtual_memory().total // 10**6


def free_disk_megabytes(folder: Path) -> int:
    return shutil.disk_usage(folder).free // 10**6


def abilities(cores: int, megabytes: int, disk_megabytes: int, kinds: Iterable[str]) -> Abilities:
    found = {name: find_kind(name) for name in kinds}
    packages = {"emuherd", *(package for kind in found.values() for package in kind.packages)}
    return Abilities(
        cores=cores,
        megabytes=megabytes,
        disk_megabytes=disk_megabytes,
        platform=f"{platform.system()} {platform.machine()}",
        kinds={name: kind.revision for name, kind in found.items()},
        packages={package: _package_version(package) for package in sorted(packages)},
    )
