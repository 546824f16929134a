"""The messages to and from child processes, apart from a job's inputs and its result."""

from pathlib import Path

from emuherd.jobs.simulations.devices import DeviceName
from emuherd.protocol.work import Assignment, GpuOffer, Outcome
from emuherd.schema import Record

CHECKPOINT_SECONDS = 30.0


class SimulationResources(Record):
    """What this machine gives a simulation. None of it comes from the coordinator."""

    threads: int = 1
    checkpoints: Path | None = None
    checkpoint_seconds: float = CHECKPOINT_SECONDS


class ChildRequest(Record):
    """A job for the child to run. The bytes of its inputs follow."""

    assignment: Assignment
    resources: SimulationResources
    device: DeviceName


class ChildReport(Record):
    """A job's progress. The last report has the outcome, and the result's bytes follow it."""

    fraction: float = 1
    outcome: Outcome | None = None


class GpuReport(Record):
    """What `gpu_probe` found: how many GPUs it sees, what the first offers, or a problem."""

    count: int = 0
    offer: GpuOffer | None = None
    problem: str | None = None
