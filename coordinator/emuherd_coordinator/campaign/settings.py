"""The tables of `campaign.toml`, as typed. docs/campaign-file.md describes each key."""

from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from emuherd.schema import Name, Number, Record

PointName = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f\x7f-\x9f]+$", max_length=80)]
_Count = Annotated[int, Field(strict=True, ge=1)]


class Edge(Record):
    points: _Count
    at: Annotated[dict[Name, Number], Field(min_length=1)]


class Design(Record):
    method: Literal["lattice", "sobol", "latin"] = "lattice"
    seed: Annotated[int, Field(strict=True, ge=0)] = 1
    tiers: tuple[_Count, ...] = ()
    edge: Edge | None = None


class JobControls(Record):
    """The keys of a job's table that aren't its kind's settings."""

    kind: Name | None = None
    needs: tuple[Name, ...] = ()
    attempts: Annotated[_Count, Field(le=20)] = 3
    time_limit: Annotated[Number, Field(gt=0)] | None = None
    memory_limit: _Count | None = None


class ObservableChoice(Record):
    job: Name | None = None
    output: Name | None = None
    baseline: str | None = None


class Replication(Record):
    quorum: Annotated[_Count, Field(le=5)] = 2
    trust_after: Annotated[_Count, Field(ge=2)] = 10
    spot_checks: Annotated[Number, Field(ge=0, le=1)] = 0.05


class Training(Record):
    automatic: Annotated[bool, Field(strict=True)] = True


class Settings(Record):
    title: Annotated[str, Field(max_length=200)] = "An emuherd campaign"
    description: Annotated[str, Field(max_length=5000)] = ""
    parameters: Annotated[dict[Name, Any], Field(min_length=1)]
    constraints: dict[Name, str] = {}
    design: Design = Design()
    holdout: dict[PointName, dict[str, Number]] = {}
    jobs: Annotated[dict[Name, dict[str, Any]], Field(min_length=1, max_length=32)]
    observables: Annotated[dict[Name, ObservableChoice], Field(min_length=1)]
    replication: Replication = Replication()
    training: Training = Training()
