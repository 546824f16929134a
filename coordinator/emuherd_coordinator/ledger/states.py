"""The states of the ledger's rows. docs/explanation/architecture.md lists their changes."""

from enum import StrEnum, auto


class Role(StrEnum):
    """What a point is for."""

    TRAINING = auto()
    HOLDOUT = auto()
    VERIFICATION = auto()  # From a finished chain, to check it.


class TaskState(StrEnum):
    """Where a task stands. Only `settlement` changes it."""

    QUEUED = auto()  # Waits for a host, a replica, a spot check or its inputs.
    RUNNING = auto()
    DONE = auto()
    FAILED = auto()
    FORBIDDEN = auto()
    CANCELLED = auto()

    @property
    def unfinished(self) -> bool:
        """Whether work on the task is still to come."""
        return self in (TaskState.QUEUED, TaskState.RUNNING)


class Wants(StrEnum):
    """The kind of attempt that a task is waiting to be leased for."""

    FIRST = auto()
    REPLICA = auto()  # By another volunteer, or a trusted host.
    TRUSTED = auto()


class AttemptState(StrEnum):
    """Where an attempt stands."""

    OPEN = auto()
    DELIVERED = auto()
    FAILED = auto()
    LOST = auto()  # Taken back, but a late result is still welcome.
    VOID = auto()  # No longer wanted, or made from inputs that were withdrawn.


class HostState(StrEnum):
    """Whether a host still takes part."""

    ACTIVE = auto()
    LEFT = auto()
    BANNED = auto()
