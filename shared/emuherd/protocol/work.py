"""Work and its outcome, as they pass between a scheduler and whatever runs its jobs."""

from hashlib import sha256
from typing import Annotated

from pydantic import Field, StringConstraints

from emuherd.jobs.job import Job
from emuherd.jobs.kind import MOST_REALISATIONS
from emuherd.schema import Message, Name, Record

LONGEST_REASON = 1000
MOST_IN_A_LEASE = 50

#: The SHA-256 of a result's bytes, which is also its name.
Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


LeaseId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
Label = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][ -~]{0,79}$")]
Versions = Annotated[dict[Label, Label], Field(max_length=64)]


class Abilities(Message):
    """What a host offers. No cores means that it takes no work for now."""

    cores: Annotated[int, Field(ge=0, le=1024)]
    megabytes: Annotated[int, Field(ge=0, le=10**9)]
    disk_megabytes: Annotated[int, Field(ge=0, le=10**12)]
    #: The worker is ending, and not only pausing.
    stopping: bool = False
    longest_job_hours: Annotated[float, Field(gt=0)] | None = None
    platform: Label
    #: The revision of each job kind that it runs, and the version of each package behind them.
    kinds: Annotated[dict[Name, int], Field(max_length=64)]
    packages: Versions

    def at_once(self, megabytes: int, disk_megabytes: int) -> int:
        """How many jobs with these needs it has room for."""
        on_disk = self.disk_megabytes // disk_megabytes if disk_megabytes else self.cores
        return min(self.cores, self.megabytes // megabytes, on_disk)

    def threads_for(self, job: Job, slot: int) -> int:
        """One job a core is fastest. Simulations, in slots from 0, share the cores left over."""
        if not job.is_simulation:
            return 1
        slots = max(1, self.at_once(job.spec.memory(), job.spec.disk()))
        return max(1, (self.cores + slots - 1 - slot % slots) // slots)


class Limits(Record):
    seconds: Annotated[float, Field(gt=0)]
    megabytes: Annotated[int, Field(gt=0)]


class Assignment(Record):
    """One attempt at one task. An unknown key could change its meaning, and is refused."""

    attempt: Annotated[int, Field(gt=0, lt=2**63)]
    job: Job
    parameters: Annotated[dict[Name, float], Field(max_length=128)]
    #: The result of each job in `job.sources`.
    inputs: Annotated[tuple[Digest, ...], Field(max_length=32 * MOST_REALISATIONS)]
    limits: Limits
    #: Of a simulation, from 0. Only a worker that has simulations knows the key.
    realisation: Annotated[int, Field(ge=0, exclude_if=lambda number: not number)] = 0

    def work_digest(self) -> str:
        """The same for every attempt at the same calculation."""
        return sha256(self.model_dump_json(exclude={"attempt", "limits"}).encode()).hexdigest()


class Lease(Message):
    id: LeaseId
    assignments: Annotated[tuple[Assignment, ...], Field(max_length=MOST_IN_A_LEASE)]


class Outcome(Message):
    """How an attempt ended. Without a failure, the result's bytes come with it."""

    #: As the host measured them, on the processor and on the clock. Only scheduling believes them.
    seconds: Annotated[float, Field(ge=0, le=1e9)]
    elapsed: Annotated[float, Field(ge=0, le=1e9)]
    failure: Annotated[str, Field(min_length=1, max_length=LONGEST_REASON)] | None = None
    #: The version of each of the kind's packages, as the process that computed it had imported it.
    packages: Versions = {}
