"""The job functions: settings, a point and input arrays in; arrays out. No network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.jobs.job import Job
from emuherd.jobs.outputs import Output, TableOutput
from emuherd_worker.jobs.checkpoint import Checkpoint


@dataclass(frozen=True)
class Input:
    output: Output
    #: A simulation's are stacked, a realisation to a row. Their tables are laid end to end.
    values: Array


@dataclass(frozen=True)
class SimulationContext:
    """What a simulation has beside its inputs."""

    realisation: int
    threads: int
    checkpoint: Checkpoint
    #: Takes the fraction that is done.
    report: Callable[[float], None]


def inputs_of(job: Job, results: Sequence[Arrays]) -> dict[str, Input]:
    """From the result of each of the job's `sources`."""
    unread, inputs = iter(results), {}
    runs = [[next(unread) for _ in range(need.realisations)] for need in job.needs]
    for key, (place, name) in job.origins.items():
        output, values = job.inputs[key], [each[name] for each in runs[place]]
        stacked = job.needs[place].is_simulation and not isinstance(output, TableOutput)
        inputs[key] = Input(output, np.array(values) if stacked else _end_to_end(values))
    return inputs


def _end_to_end(values: list[Array]) -> Array:
    return np.concatenate(values) if len(values) > 1 else values[0]
