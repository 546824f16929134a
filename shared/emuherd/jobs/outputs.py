"""The arrays that a job gives."""

from functools import cached_property
from math import inf

from emuherd.jobs.replica_rules import ColumnTolerance, ReplicaRules
from emuherd.observables import Axis, Observable
from emuherd.schema import Record


class TrainingHints(Record):
    """How to emulate an output."""

    #: The baseline of an observable that is made from it, unless the campaign names another.
    baseline: str = "none"
    #: The stretch of its first axis that an emulator may use. The rest awaits a correction.
    trusted: tuple[float, float] = (-inf, inf)
    #: The output with draws of its sampling error: fractions of it, along an extra last axis.
    noise: str | None = None
    #: Other outputs that add up to it and are easier to fit. Each may be times a parameter.
    parts: tuple[tuple[str, str | None], ...] = ()
    #: From this node on, the job puts rare spikes on it, which a fit should pass over.
    spiky_from: float | None = None


class Output(Observable):
    """One array of a job's result."""

    #: Replicas agree if no value differs by more than this fraction.
    tolerance: float
    #: For a cross spectrum, the two auto spectra among the job's outputs that set its size.
    autos: tuple[str, ...] = ()
    replicas: ReplicaRules = ReplicaRules()
    training: TrainingHints = TrainingHints()
    #: Among another job's inputs: the `JobKind` that gave it, with its settings.
    source: Record | None = None

    @property
    def trusted_axes(self) -> tuple[Axis, ...]:
        return (*(each.within(*self.training.trusted) for each in self.axes[:1]), *self.axes[1:])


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


class CountsOutput(Output):
    """How many things have at least each size on its first axis. Replicas may differ by a few."""

    unit: str = ""
    positive: bool = False
    tolerance: float = 0


class TableOutput(Output):
    """An output with a row for each thing that was found. Replicas have like rows and totals."""

    unit: str = ""
    positive: bool = False
    #: Each one's name and unit.
    columns: tuple[tuple[str, str], ...]
    most_rows: int
    #: For each column. Without them, rows are alike within a share of each column's spread.
    column_tolerances: tuple[ColumnTolerance, ...] = ()

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """At its largest."""
        return self.most_rows, len(self.columns)
