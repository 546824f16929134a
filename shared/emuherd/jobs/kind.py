"""The interface of a job kind, and how installed kinds are found."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cache, cached_property
from importlib.metadata import entry_points
from math import inf
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, JsonValue

from emuherd.arrays import Array
from emuherd.errors import InputError, suggest
from emuherd.observables import Axis, Observable
from emuherd.schema import Record

MOST_REALISATIONS = 64


class Output(Observable):
    """One array of a job's result."""

    #: Replicas agree if no value differs by more than this fraction.
    tolerance: float
    #: A stretch of its first axis, [from, to), where machines differ more; and the tolerance there.
    rough: tuple[float, float, float] | None = None
    #: At each node of its first axis, the fractional error by which chaos parts honest replicas.
    chaos: tuple[float, ...] = ()
    #: For a simulation's output, how far along its first axis it is known to have converged.
    converged_to: float | None = None
    #: The stretch of its first axis that an emulator may use. The rest awaits a correction.
    trusted: tuple[float, float] = (-inf, inf)
    #: Among a job's inputs, the settings of the job that gave it.
    source: "JobKind | None" = None
    #: The output with draws of its sampling error: fractions of it, along an extra last axis.
    noise: str | None = None
    #: The baseline that an observable made from it has, unless the campaign names another.
    baseline: str = "none"
    #: For a cross spectrum, the two outputs that its cosmic variance also depends on.
    autos: tuple[str, ...] = ()
    #: Other outputs that add up to it and are easier to fit. Each may be times a parameter.
    parts: tuple[tuple[str, str | None], ...] = ()
    #: From this node on, the job puts rare spikes on it, which a fit should pass over.
    spiky_from: float | None = None

    @property
    def trusted_axes(self) -> tuple[Axis, ...]:
        return (*(each.within(*self.trusted) for each in self.axes[:1]), *self.axes[1:])

    def tolerances(self) -> Array:
        """For each value."""
        tolerances = np.full(self.shape, self.tolerance)
        if self.rough:
            (start, end, wider), nodes = self.rough, self.axes[0].values
            tolerances[(nodes >= start) & (nodes < end)] = wider
        return tolerances


def noise_output(name: str, axes: tuple[Axis, ...], draws: int, tolerance: float) -> Output:
    """What the `noise` of outputs on these axes names."""
    draw = Axis(name="draw", unit="", scale="linear", nodes=tuple(range(1, draws + 1)))
    return Output(
        name=name,
        description="Fractional sampling errors, whose squares add up to the variance",
        unit="",
        axes=(*axes, draw),
        positive=False,
        tolerance=tolerance,
    )


class Counts(Output):
    """How many things have at least each size on its first axis. Replicas may differ by a few."""

    unit: str = ""
    positive: bool = False
    tolerance: float = 0


class Table(Output):
    """An output with a row for each thing that was found. Replicas have like rows and totals."""

    unit: str = ""
    positive: bool = False
    #: Each one's name and unit.
    columns: tuple[tuple[str, str], ...]
    most_rows: int

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """At its largest."""
        return self.most_rows, len(self.columns)


class JobKind(Record):
    """A subclass is a kind of job, and its fields are that kind's settings.

    Settings come from a coordinator that the volunteer need not trust, so each must be a bounded
    number or a closed choice: never a path, a command or a name to import.
    """

    #: Rises whenever the numbers that the job gives change.
    revision: ClassVar[int]
    #: The point's parameters that it takes.
    parameters: ClassVar[tuple[str, ...]]
    #: What a parameter stands for, where its name could mislead.
    meanings: ClassVar[Mapping[str, str]] = {}
    #: Outputs of other jobs at the same point that it takes.
    reads: ClassVar[tuple[str, ...]] = ()
    #: Outputs that it takes from every such job, each as 'name/n' for the job's place among those.
    gathers: ClassVar[tuple[str, ...]] = ()
    #: Distributions whose version can move its numbers. A campaign pins them.
    packages: ClassVar[tuple[str, ...]] = ()
    #: Physics forbids a point that breaks one of these.
    constraints: ClassVar[Mapping[str, str]] = {}

    @abstractmethod
    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]: ...

    @abstractmethod
    def cost(self) -> float:
        """Seconds on one core of a recent desktop. Credit is counted in these."""

    @abstractmethod
    def memory(self) -> int:
        """The most that the job's process needs, in MB."""

    def disk(self) -> int:
        """The most that it keeps on disk while it runs, in MB."""
        return 0

    def remark(self, inputs: Mapping[str, Output]) -> str | None:
        """What follows from its settings that the owner should hear before they are fixed."""
        return None

    def requirements(self) -> Mapping[str, str]:
        """Its constraints, with any that follow from its settings."""
        return self.constraints

    def provenance(self, fixed: Mapping[str, float]) -> dict[str, JsonValue]:
        """Entries for an emulator's provenance, given the campaign's fixed parameters."""
        return {}


class SimulationKind(JobKind):
    """A long job with a task for each realisation, which uses threads and checkpoints.

    Its function takes a fourth argument, a `Bench`. A job that reads one of its outputs gets those
    of all realisations, along an extra first axis.
    """

    realisations: Annotated[int, Field(strict=True, ge=1, le=MOST_REALISATIONS)] = 8


def installed_kinds() -> list[str]:
    return sorted(entry_points(group="emuherd.job_kinds").names)


@cache
def find_kind(name: str) -> type[JobKind]:
    for entry in entry_points(group="emuherd.job_kinds", name=name):
        return entry.load()
    raise InputError(f"No job kind '{name}' is installed; {suggest(name, installed_kinds())}")
