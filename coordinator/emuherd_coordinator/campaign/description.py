"""What the ledger keeps of a job's kind, so that its results can be read without that kind."""

from collections.abc import Mapping
from math import inf
from typing import Self

from pydantic import Field, JsonValue

from emuherd.jobs.job import Job
from emuherd.jobs.outputs import CountsOutput, MapOutput, Output, TableOutput, TrainingHints
from emuherd.observables import Observable
from emuherd.schema import Record


class StoredOutput(Observable):
    """The fields of `Output` and its subclasses that reading and training use.

    An open end of `trusted` is None, as JSON has no infinity. `table` holds a `TableOutput`'s
    columns and its most rows, and `nside` is a `MapOutput`'s.
    """

    tolerance: float
    trusted: tuple[float | None, float | None] = (None, None)
    noise: str | None = None
    baseline: str = "none"
    autos: tuple[str, ...] = ()
    parts: tuple[tuple[str, str | None], ...] = ()
    spiky_from: float | None = None
    counts: bool = False
    table: tuple[tuple[tuple[str, str], ...], int] | None = None
    nside: int | None = Field(None, exclude_if=lambda nside: nside is None)

    @classmethod
    def of(cls, output: Output) -> Self:
        """Return the stored form of an output."""
        fields = {name: value for name, value in output if name in cls.model_fields}
        fields |= dict(output.training) | {"counts": isinstance(output, CountsOutput)}
        fields["trusted"] = [end if abs(end) < inf else None for end in output.training.trusted]
        if isinstance(output, TableOutput):
            fields["table"] = output.columns, output.most_rows
        return cls.model_validate(fields)

    def restored(self) -> Output:
        """Return the output that this stands for, without its rules for replicas."""
        low, high = self.trusted
        hints = {name: value for name, value in self if name in TrainingHints.model_fields}
        hints["trusted"] = (-inf if low is None else low, inf if high is None else high)
        fields = {name: value for name, value in self if name in Output.model_fields}
        fields["training"] = TrainingHints.model_construct(**hints)  # It would refuse infinities.
        if self.nside:
            return MapOutput(**fields, nside=self.nside)
        if self.table:
            return TableOutput(**fields, columns=self.table[0], most_rows=self.table[1])
        return (CountsOutput if self.counts else Output)(**fields)


class JobDescription(Record):
    """What a job's kind said about it, as the ledger stores that.

    A later release must read every key that an earlier one wrote.

    Attributes
    ----------
    takes, also
        The parameters that the job takes, and those of them that are optional.
    constraints
        The job's own, without those of the jobs that it needs.
    realisations
        None unless the job is a simulation.
    """

    outputs: tuple[StoredOutput, ...]
    takes: tuple[str, ...]
    also: tuple[str, ...] = ()
    meanings: dict[str, str] = {}
    constraints: dict[str, str] = {}
    realisations: int | None = None
    cost: float
    megabytes: int
    disk_megabytes: int = 0
    provenance: dict[str, JsonValue] = {}

    @classmethod
    def of(cls, job: Job, fixed: Mapping[str, float]) -> Self:
        """Describe a job as its installed kind does, in a campaign with these fixed parameters."""
        spec = job.spec
        return cls(
            outputs=tuple(map(StoredOutput.of, job.outputs.values())),
            takes=spec.takes,
            also=spec.also,
            meanings={name: spec.meanings[name] for name in spec.takes if name in spec.meanings},
            constraints=dict(spec.requirements()),
            realisations=job.realisations if job.is_simulation else None,
            cost=job.cost,
            megabytes=spec.memory(),
            disk_megabytes=spec.disk(),
            provenance=spec.provenance(fixed),
        )
