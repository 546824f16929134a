"""What the runner and its child say to each other, beside a job's inputs and its result."""

from pathlib import Path

from emuherd.protocol.work import Assignment, Outcome
from emuherd.schema import Record

CHECKPOINT_SECONDS = 30.0


class SimulationResources(Record):
    """What this machine gives a simulation. None of it comes from the coordinator."""

    threads: int = 1
    checkpoints: Path | None = None
    checkpoint_seconds: float = CHECKPOINT_SECONDS


class ChildRequest(Record):
    assignment: Assignment
    facilities: SimulationResources


class ChildReport(Record):
    """The last one has the outcome, and the result's bytes follow it."""

    fraction: float = 1
    outcome: Outcome | None = None
