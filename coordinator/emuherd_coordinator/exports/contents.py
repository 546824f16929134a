"""The records in an export that say what its campaign is, and which results follow."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Self

import numpy as np
from pydantic import AwareDatetime, Field, JsonValue, StringConstraints, model_validator

from emuherd.arrays import Array, Arrays
from emuherd.jobs import results
from emuherd.jobs.job import Job
from emuherd.jobs.kind import MAX_REALISATIONS
from emuherd.jobs.outputs import Output, TableOutput
from emuherd.jobs.own_parameters import OwnParameters
from emuherd.parameters import ParameterSpace, Point
from emuherd.schema import Name, Number, Record
from emuherd_coordinator.campaign.description import JobDescription
from emuherd_coordinator.campaign.design import DesignState
from emuherd_coordinator.campaign.settings import PointName
from emuherd_coordinator.ledger.states import TaskState

#: The largest error that an export may have, as a share of each output's tolerance.
COARSEST = 0.1

_Word = Annotated[str, StringConstraints(pattern=r"^\w[\w .+!-]*$", max_length=80)]


def _is_empty(value: object) -> bool:
    return not value


class ExportedJob(Record):
    """A job as its campaign pinned it. `needs` has the names of earlier jobs."""

    kind: Name
    revision: int
    settings: dict[Name, JsonValue]
    own: OwnParameters | None = Field(None, exclude_if=_is_empty)
    needs: tuple[Name, ...]
    packages: dict[_Word, _Word]
    also_accepted: dict[_Word, tuple[_Word, ...]] = Field({}, exclude_if=_is_empty)
    description: JobDescription

    @model_validator(mode="after")
    def _check_realisations(self) -> Self:
        if not 1 <= self.realisations <= MAX_REALISATIONS:
            raise ValueError(f"a job has from 1 to {MAX_REALISATIONS} realisations")
        return self

    @property
    def realisations(self) -> int:
        """The number of its tasks at each point."""
        return 1 if self.description.realisations is None else self.description.realisations

    def outputs(self) -> tuple[dict[str, Output], dict[str, TableOutput]]:
        """Return its outputs of fixed shape, and its tables."""
        outputs = [stored.restored() for stored in self.description.outputs]
        tables = {output.name: output for output in outputs if isinstance(output, TableOutput)}
        return {output.name: output for output in outputs if output.name not in tables}, tables


class ExportedPoint(Record):
    """A point, and the state of each job's realisations there.

    Its `number` gives its place among all its campaign's points, whichever piece they are in.
    `packages` has the versions behind each job's realisations, where they aren't the pinned ones.
    """

    number: int
    name: PointName
    tier: Annotated[int, Field(ge=-1, le=10**9)]
    origin: _Word
    values: dict[Name, Number]
    tasks: dict[Name, tuple[TaskState, ...]]
    packages: dict[Name, dict[int, dict[_Word, _Word]]] = Field({}, exclude_if=_is_empty)


class ExportHeader(Record):
    """The first record of an export.

    Attributes
    ----------
    precision
        The largest error of its results, as a share of each output's tolerance.
    campaign
        The text of campaign.toml.
    jobs
        The jobs by name, each after those that it needs.
    """

    emuherd: _Word
    created: AwareDatetime
    precision: Annotated[float, Field(ge=0, le=COARSEST)]
    campaign: Annotated[str, Field(max_length=10**6)]
    space: ParameterSpace
    design: DesignState | None
    jobs: Annotated[dict[Name, ExportedJob], Field(max_length=32)]
    points: Annotated[tuple[ExportedPoint, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _check_graph(self) -> Self:
        names = list(self.jobs)
        for index, (name, job) in enumerate(self.jobs.items()):
            if not set(job.needs) <= set(names[:index]):
                raise ValueError(f"the job '{name}' needs one that isn't listed before it")
        if len({point.name for point in self.points}) < len(self.points):
            raise ValueError("two of its points have one name")
        for point in self.points:
            if not all(self._fits(point, name) for name in point.tasks):
                raise ValueError(f"the tasks at {point.name} don't fit its jobs")
        if self.design and not _is_sound(self.design, self.space):
            raise ValueError("its design doesn't fit its parameters")
        return self

    def _fits(self, point: ExportedPoint, name: str) -> bool:
        job, states = self.jobs.get(name), point.tasks[name]
        if not job or len(states) != job.realisations or not point.tasks.keys() >= set(job.needs):
            return False
        inputs = {state for need in job.needs for state in point.tasks[need]}
        return TaskState.DONE not in states or inputs <= {TaskState.DONE}

    def runs(self, job: str) -> Iterator[tuple[ExportedPoint, int]]:
        """Yield the point and the realisation of each of a job's results, in the file's order."""
        for point in self.points:
            for realisation, state in enumerate(point.tasks.get(job, ())):
                if state == TaskState.DONE:
                    yield point, realisation

    def linked_jobs(self) -> dict[str, Job]:
        """Return the jobs, each with those that it needs in place of their names."""
        jobs: dict[str, Job] = {}
        for name, job in self.jobs.items():
            own = job.model_dump(include={"kind", "revision", "settings", "own"})
            jobs[name] = Job(**own, needs=tuple(jobs[need] for need in job.needs))
        return jobs


class BlockHeader(Record):
    """What comes before a block: whether each of its runs has its job's tables."""

    with_tables: Annotated[tuple[bool, ...], Field(min_length=1)]


class TableHeader(Record):
    """What comes before a table."""

    rows: Annotated[int, Field(ge=0)]


def values_in_a_run(outputs: Mapping[str, Output]) -> int:
    """Return how many numbers these outputs have together, and at least 1."""
    return max(1, sum(math.prod(output.shape) for output in outputs.values()))


def parameter_columns(points: list[Point]) -> dict[str, Array]:
    """Return each parameter's values at these points."""
    return {name: np.array([point[name] for point in points]) for name in points[0]}


def checked_result(job: Job, arrays: Arrays, point: Point, *, with_tables: bool) -> bytes:
    """Return a result's bytes, or raise `BadResultError` as its upload would.

    A table that was left out gets no rows, and is checked as one that had room for none.
    """
    outputs, arrays = dict(job.outputs), dict(arrays)
    for name, table in job.outputs.items():
        if isinstance(table, TableOutput) and not with_tables:
            fields = {key: getattr(table, key) for key in TableOutput.model_fields}
            outputs[name] = TableOutput.model_validate(fields | {"most_rows": 0})
            arrays[name] = np.empty((0, len(table.columns)))
    job.check(payload := results.encode(arrays), point, outputs)
    return payload


def _is_sound(design: DesignState, space: ParameterSpace) -> bool:
    """Whether later tiers can be drawn from it. A false lattice could fill any memory."""
    if not design.submitted or sorted(design.order) != sorted(space.varied):
        return False
    if not (lattice := design.lattice):
        return True
    rows = (*lattice.basis, *lattice.dilation, lattice.origin)
    if {len(lattice.basis), len(lattice.dilation), *map(len, rows)} != {len(design.order)}:
        return False
    basis, dilation = np.array(lattice.basis), np.array(lattice.dilation, float)
    return bool(
        1e-6 < abs(np.linalg.det(basis)) < 1e3
        and np.linalg.cond(basis) < 1e3
        and np.abs(lattice.origin).max() < 1e3
        and np.allclose(np.abs(np.linalg.eigvals(dilation)) ** len(basis), 2)
    )
