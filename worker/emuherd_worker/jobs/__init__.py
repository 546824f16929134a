"""The job functions. Each takes settings, a point and input arrays, and returns arrays.

None uses the network. This module has the types that such a function is handed.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.jobs.job import Job
from emuherd.jobs.outputs import Output, TableOutput
from emuherd.jobs.simulations.devices import DeviceName
from emuherd_worker.jobs.checkpoint import Checkpoint


@dataclass(frozen=True, eq=False)
class Input:
    """An output of another job at the same point, as a job's function receives it.

    The function's third argument maps each name in its kind's ``reads`` to one of these.

    Attributes
    ----------
    output : Output
        The description of the values, with their name, unit and axes.
    values : ndarray
        The values, with one dimension for each of ``output.axes``. Those of a simulation have an
        extra first dimension for its realisations, except that its tables are concatenated.

    Examples
    --------
    To test a job's function, hand it inputs of your own:

    >>> import numpy as np
    >>> from emuherd.jobs.outputs import Output
    >>> from emuherd_worker.jobs import Input
    >>> def run(job, point, inputs):
    ...     return {"diameter": 2 * inputs["radius"].values}
    >>> radius = Output(name="radius", description="The radius", unit="Mpc", tolerance=1e-6)
    >>> print(run(None, {}, {"radius": Input(radius, np.array(1.5))})["diameter"])
    3.0
    """

    output: Output
    values: Array


Inputs = Mapping[str, Input]


@dataclass(frozen=True)
class SimulationContext:
    """The fourth argument of a simulation's function: what it has besides its inputs.

    Attributes
    ----------
    realisation : int
        Which of the point's realisations to run, counted from 0. Derive random seeds from it, so
        that another host can repeat the run.
    threads : int
        How many threads the function may use.
    checkpoint : Checkpoint
        Where it saves its state, and finds that again after an interruption.
    report : callable
        Call it with the fraction that is done, from 0 to 1, to show the progress.
    device : {"cpu", "cuda"}
        Where to compute. It is "cuda" only for a kind whose ``device_memory`` gives a number.

    Examples
    --------
    >>> import numpy as np
    >>> from emuherd_worker.jobs import SimulationContext
    >>> from emuherd_worker.jobs.checkpoint import Checkpoint
    >>> def run(job, point, inputs, context):
    ...     state = context.checkpoint.load() or {"step": np.array(0)}
    ...     while state["step"] < 2:
    ...         state["step"] += 1
    ...         context.checkpoint.offer(state)
    ...         context.report(float(state["step"] / 2))
    ...     return {"steps": state["step"]}
    >>> result = run(None, {}, {}, SimulationContext(0, 1, Checkpoint(None, 30), print))
    0.5
    1.0
    """

    realisation: int
    threads: int
    checkpoint: Checkpoint
    report: Callable[[float], None]
    device: DeviceName = "cpu"


def inputs_of(job: Job, results: Sequence[Arrays]) -> dict[str, Input]:
    """Arrange the result of each of the job's `sources` as the inputs of its function."""
    unread, inputs = iter(results), {}
    runs = [[next(unread) for _ in range(need.realisations)] for need in job.needs]
    for key, (index, name) in job.origins.items():
        output, values = job.inputs[key], [result[name] for result in runs[index]]
        stacked = job.needs[index].is_simulation and not isinstance(output, TableOutput)
        inputs[key] = Input(output, np.array(values) if stacked else _concatenated(values))
    return inputs


def _concatenated(values: list[Array]) -> Array:
    return np.concatenate(values) if len(values) > 1 else values[0]
