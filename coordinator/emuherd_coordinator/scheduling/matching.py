"""Which work fits which host, and how much of it goes in a lease. Pure functions."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from emuherd.jobs.simulations.devices import DeviceName
from emuherd.protocol.work import MAX_LEASE_TASKS, Abilities
from emuherd_coordinator.ledger.crowd.speeds import Speeds
from emuherd_coordinator.ledger.jobs import PinnedJob
from emuherd_coordinator.ledger.tasks import ReadyTask

#: What claiming, fetching inputs and starting add to a task, in seconds.
_OVERHEAD = 0.05


def refusal(job: PinnedJob, abilities: Abilities) -> str | None:
    """Why a host can't run a job, as a clause: 'it ...'."""
    kind = job.job.kind
    if job.outdated:
        return "the coordinator no longer has the job's revision, which 'emuherd status' explains"
    if kind not in abilities.kinds:
        return (
            f"it doesn't run jobs of the kind '{kind}' (its volunteer must install that, and list "
            "it in the worker's 'kinds')"
        )
    if abilities.kinds[kind] != job.job.revision:
        return (
            f"it has revision {abilities.kinds[kind]} of the job kind '{kind}', "
            f"and the campaign uses {job.job.revision} (install the release that the owner has)"
        )
    for package, version in job.packages.items():
        if not job.accepts(package, installed := abilities.packages.get(package)):
            return (
                f"it has {package} {installed or 'missing'}, and the campaign pins {version} "
                f"('pip install {package}=={version}' and start again, or the owner may try yours "
                "with 'emuherd accept')"
            )
    if abilities.megabytes < job.megabytes:
        return (
            f"it offers {abilities.megabytes} MB of memory, and the job needs {job.megabytes} "
            "(a worker's memory_mb, Slurm's --mem or a container's limit)"
        )
    if abilities.longest_job_hours and job.cost > 3600 * abilities.longest_job_hours:
        hours = abilities.longest_job_hours
        return f"it takes no job of over {hours:g} hours (a worker's longest_job_hours)"
    if abilities.disk_megabytes < job.disk_megabytes:
        return (
            f"it offers {abilities.disk_megabytes} MB of disk, and the job's checkpoints need "
            f"{job.disk_megabytes} (a worker's disk_mb)"
        )
    if abilities.disk_megabytes * 10**6 < job.result_bytes:
        return "it has no disk space to spare (free some, or raise a worker's disk_mb)"
    return None


def runnable_jobs(jobs: Mapping[str, PinnedJob], abilities: Abilities) -> dict[str, PinnedJob]:
    """The jobs that a host with these abilities can run."""
    return {name: job for name, job in jobs.items() if not refusal(job, abilities)}


def gpu_refusal(job: PinnedJob, abilities: Abilities) -> str | None:
    """Why a host's GPUs can't run a job that could use one, as a clause. None if it has no GPU."""
    needed, gpus = job.device_megabytes, abilities.gpus
    if needed is None or not gpus or any(abilities.fits_gpu(job.job, gpu) for gpu in gpus):
        return None
    largest = max(gpus, key=lambda gpu: gpu.megabytes)
    if largest.megabytes < needed:
        return (
            f"it offers {largest.megabytes} MB of GPU memory, and the job needs {needed} "
            "(free some, or raise a worker's gpu_memory_mb)"
        )
    return (
        f"it offers {abilities.megabytes} MB of memory, and with CUDA the job needs "
        f"{job.megabytes + largest.overhead_megabytes} (a worker's memory_mb)"
    )


def jobs_for_gpus(jobs: Mapping[str, PinnedJob], abilities: Abilities) -> dict[str, PinnedJob]:
    """The jobs that a host can run on a GPU. Its processor could finish each, if the GPU failed."""
    return {
        name: job
        for name, job in jobs.items()
        if any(abilities.fits_gpu(job.job, gpu) for gpu in abilities.gpus)
        and not refusal(job, abilities)
    }


def slots(jobs: Iterable[PinnedJob], abilities: Abilities) -> int:
    """How many of the largest of these jobs a host can run at once."""
    counts = (abilities.max_concurrent(job.megabytes, job.disk_megabytes) for job in jobs)
    return min(counts, default=abilities.cores)


class Pace(NamedTuple):
    """How long a host takes over tasks. `usual` is its speed at a kind that it hasn't run yet."""

    speeds: Speeds
    usual: float

    def seconds(self, job: PinnedJob, device: DeviceName) -> float:
        """The time for one task. Until a GPU has been timed, it counts as no faster than a core."""
        on_cpu = self.speeds.get((job.job.kind, "cpu"), self.usual)
        return job.cost / self.speeds.get((job.job.kind, device), on_cpu) + _OVERHEAD


class Batch(NamedTuple):
    """The tasks for one lease, and the seconds that they should take on its device and the CPU."""

    tasks: list[int]
    device: DeviceName
    seconds: float
    cpu_seconds: float


def fill_lease(
    candidates: Iterable[ReadyTask],
    jobs: Mapping[str, PinnedJob],
    pace: Pace,
    device: DeviceName,
    seconds: float,
    most: int,
) -> Batch:
    """Choose tasks worth about `seconds` on a host's device, and at least one."""
    chosen: list[ReadyTask] = []
    total = 0.0
    for candidate in candidates:
        longer = total + pace.seconds(jobs[candidate.job], device)
        if len(chosen) >= min(most, MAX_LEASE_TASKS) or (chosen and longer > seconds):
            break
        chosen.append(candidate)
        total = longer
    on_cpu = sum(pace.seconds(jobs[task.job], "cpu") for task in chosen)
    return Batch([task.id for task in chosen], device, total, on_cpu)
