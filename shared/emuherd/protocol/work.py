"""Work and its outcome, as they pass between a scheduler and whatever runs its jobs."""

from collections.abc import Collection
from hashlib import sha256
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, StringConstraints

from emuherd.jobs.job import Job
from emuherd.jobs.kind import MAX_REALISATIONS, SimulationKind
from emuherd.jobs.simulations.devices import DeviceName
from emuherd.schema import Name, Record

MAX_REASON_LENGTH = 1000
MAX_LEASE_TASKS = 50
MAX_GPUS = 64

#: The SHA-256 of a result's bytes, which is also its name.
Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
LeaseId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
Label = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][ -~]{0,79}$")]
Versions = Annotated[dict[Label, Label], Field(max_length=64)]
#: Where a job ran. A simulation is "mixed" if it went on from a checkpoint of the other device.
DevicesUsed = Literal["cpu", "cuda", "mixed"]


def device_megabytes(job: Job) -> int | None:
    """Return the GPU memory that one of a job's tasks needs, or None if it can't use a GPU."""
    return job.spec.device_memory() if isinstance(job.spec, SimulationKind) else None


class GpuOffer(Record):
    """A GPU that has passed its test. It runs one job at a time, which also takes one core.

    Attributes
    ----------
    megabytes
        Of its own memory, what is free and allowed.
    overhead_megabytes
        Of the host's memory, what a process that uses it needs on top of its job's.
    """

    name: Label
    megabytes: Annotated[int, Field(ge=0, le=10**9)]
    overhead_megabytes: Annotated[int, Field(ge=0, le=10**9)]


class Load(NamedTuple):
    """What a running job takes of its host."""

    cores: int = 0
    megabytes: int = 0
    disk_megabytes: int = 0

    def with_gpu(self, gpu: GpuOffer) -> "Load":
        """Add what CUDA takes of the host's memory."""
        return self._replace(megabytes=self.megabytes + gpu.overhead_megabytes)


def _total(loads: Collection[Load]) -> Load:
    return Load(*map(sum, zip(*loads, strict=True)))


def _load_on_gpu(job: Job, gpu: GpuOffer) -> Load:
    return Load(1, job.spec.memory(), job.spec.disk()).with_gpu(gpu)


class Abilities(Record):
    """What a host offers.

    Attributes
    ----------
    cores
        0 means that it takes no work for now.
    stopping
        Whether the worker is exiting, and not only pausing.
    kinds
        The revision of each job kind that it runs.
    packages
        The version of each package that those kinds depend on.
    """

    cores: Annotated[int, Field(ge=0, le=1024)]
    megabytes: Annotated[int, Field(ge=0, le=10**9)]
    disk_megabytes: Annotated[int, Field(ge=0, le=10**12)]
    stopping: bool = False
    longest_job_hours: Annotated[float, Field(gt=0)] | None = None
    platform: Label
    kinds: Annotated[dict[Name, int], Field(max_length=64)]
    packages: Versions
    gpus: Annotated[tuple[GpuOffer, ...], Field(max_length=MAX_GPUS)] = ()

    def fits_gpu(self, job: Job, gpu: GpuOffer) -> bool:
        """Whether a job can use a GPU, and fits both in this one's memory and in the host's."""
        needed = device_megabytes(job)
        return (
            needed is not None
            and needed <= gpu.megabytes
            and _load_on_gpu(job, gpu).megabytes <= self.megabytes
        )

    def gpu_slots(self, jobs: Collection[Job]) -> int:
        """Count the most GPUs that one of these jobs can keep busy at the same time."""
        return max((len(self.gpu_loads([job])) for job in jobs), default=0)

    def gpu_loads(self, jobs: Collection[Job]) -> list[Load]:
        """Return the load of each GPU that has room for one of these jobs, with the largest."""
        loads: list[Load] = []
        for gpu in self.gpus:
            fitting = [_load_on_gpu(job, gpu) for job in jobs if self.fits_gpu(job, gpu)]
            if with_room := [load for load in fitting if self.has_room_for([*loads, load])]:
                loads.append(max(with_room))
        return loads

    def has_room_for(self, loads: Collection[Load]) -> bool:
        """Whether the host can bear all these loads at the same time."""
        return all(taken <= getattr(self, key) for key, taken in _total(loads)._asdict().items())

    def beside(self, loads: Collection[Load]) -> Self:
        """Return what these loads leave of the host."""
        if not loads:
            return self
        total = _total(loads)._asdict()
        left = {key: max(0, getattr(self, key) - taken) for key, taken in total.items()}
        return self.model_copy(update=left)

    def max_concurrent(self, megabytes: int, disk_megabytes: int) -> int:
        """Count the jobs with these needs that the host can run at the same time."""
        on_disk = self.disk_megabytes // disk_megabytes if disk_megabytes else self.cores
        return min(self.cores, self.megabytes // megabytes, on_disk)

    def threads_for(self, job: Job, slot: int) -> int:
        """Return the threads for a job that runs in this slot, counted from 0.

        One job on each core is fastest. But where memory or disk allows fewer simulations than
        there are cores, they share the spare cores.
        """
        if not job.is_simulation:
            return 1
        slots = max(1, self.max_concurrent(job.spec.memory(), job.spec.disk()))
        return max(1, (self.cores + slots - 1 - slot % slots) // slots)


class Limits(Record):
    """The processor time and memory beyond which a job is killed."""

    seconds: Annotated[float, Field(gt=0)]
    megabytes: Annotated[int, Field(gt=0)]


class Assignment(Record):
    """One attempt at one task.

    Attributes
    ----------
    inputs
        The digest of the result of each job in `job.sources`.
    realisation
        Which of a simulation's realisations to run, counted from 0.
    """

    attempt: Annotated[int, Field(gt=0, lt=2**63)]
    job: Job
    parameters: Annotated[dict[Name, float], Field(max_length=128)]
    inputs: Annotated[tuple[Digest, ...], Field(max_length=32 * MAX_REALISATIONS)]
    limits: Limits
    realisation: Annotated[int, Field(ge=0)] = 0

    def work_digest(self) -> str:
        """Return a hash that is the same for every attempt at the same calculation.

        Stored checkpoints are recognised by it, so the hashed text must never change. That text has
        no key for realisation 0.
        """
        omitted = {"attempt", "limits"} | (set() if self.realisation else {"realisation"})
        return sha256(self.model_dump_json(exclude=omitted).encode()).hexdigest()


class Lease(Record):
    """The assignments that one host has been given together.

    Attributes
    ----------
    device
        What they are meant for. If the host no longer has a GPU for them, its processor runs them.
    """

    id: LeaseId
    assignments: Annotated[tuple[Assignment, ...], Field(max_length=MAX_LEASE_TASKS)]
    device: DeviceName = "cpu"


class Outcome(Record):
    """How an attempt ended. Unless it failed, the result's bytes come with it.

    Attributes
    ----------
    seconds, elapsed
        Processor time and wall time, as the host measured them. Only scheduling believes them.
    failure
        The reason, if it failed.
    packages
        The version of each of the kind's packages that the job's process had imported.
    device
        Where it ran, as the host says.
    """

    seconds: Annotated[float, Field(ge=0, le=1e9)]
    elapsed: Annotated[float, Field(ge=0, le=1e9)]
    failure: Annotated[str, Field(min_length=1, max_length=MAX_REASON_LENGTH)] | None = None
    packages: Versions = {}
    device: DevicesUsed = "cpu"
