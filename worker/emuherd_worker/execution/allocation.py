"""The share of a machine that a batch system or a container gives this process."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

_MEBIBYTE = 2**20  # Slurm's unit of memory.


def slurm_cores(environment: Mapping[str, str]) -> int | None:
    """Return the cores of a Slurm job on this node, or None outside one."""
    cores = _number(environment, "SLURM_CPUS_ON_NODE")
    return cores or _number(environment, "SLURM_CPUS_PER_TASK") or None


def slurm_bytes(environment: Mapping[str, str], installed: int) -> int | None:
    """Return the memory of a Slurm job on a node with `installed` bytes, or None outside one."""
    mebibytes = _number(environment, "SLURM_MEM_PER_NODE")
    if mebibytes is None and (per_core := _number(environment, "SLURM_MEM_PER_CPU")) is not None:
        mebibytes = per_core * (slurm_cores(environment) or 1)
    if mebibytes is None:
        return None
    return min(mebibytes * _MEBIBYTE or installed, installed)  # --mem=0 asks for the whole node.


def visible_gpus(environment: Mapping[str, str]) -> list[str] | None:
    """Return the ids of the GPUs that this process may use, or None if it may use all.

    Slurm names a job's GPUs. A job that has none may still see those of the node's other jobs.
    """
    listed = environment.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return [] if "SLURM_JOB_ID" in environment else None
    return [entry.strip() for entry in listed.split(",") if entry.strip()]


def cgroup_bytes(root: Path = Path("/")) -> int | None:
    """Return the tightest memory limit of this process's control groups, or None without one."""
    limits = []
    for file in _limit_files(root):
        with suppress(OSError, ValueError):  # It says "max" where there is no limit.
            limits.append(int(file.read_text()))
    return min(limits, default=None)


def _limit_files(root: Path) -> Iterator[Path]:
    """Yield each file that may hold a limit. Slurm sets it on a group above the process's own."""
    try:
        lines = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:  # Version 2.
                yield root / "sys/fs/cgroup" / level / "memory.max"
            elif "memory" in controllers.split(","):
                yield root / "sys/fs/cgroup/memory" / level / "memory.limit_in_bytes"


def _number(environment: Mapping[str, str], name: str) -> int | None:
    text = environment.get(name, "")
    return int(text) if text.isdecimal() else None
