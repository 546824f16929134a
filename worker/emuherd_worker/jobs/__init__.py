"""The job functions: settings, a point and input arrays in; arrays out. No network."""

from collections.abc import Callable
from dataclasses import dataclass

from emuherd.arrays import Array, Arrays
from emuherd.jobs.kind import Output
from emuherd_worker.checkpoint import Checkpoint


@dataclass(frozen=True)
class Input:
    output: Output
    #: A simulation's are stacked, a realisation to a row.
    values: Array


@dataclass(frozen=True)
class Bench:
    """What a simulation has beside its inputs."""

    realisation: int
    threads: int
    checkpoint: Checkpoint
    #: Takes the fraction that is done.
    report: Callable[[float], None]


#: Takes the kind's settings, the point, the outputs that it reads by name, and any `Bench`.
JobFunction = Callable[..., Arrays]
