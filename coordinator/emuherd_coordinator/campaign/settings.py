"""The tables of `campaign.toml`, as typed. The manual's reference describes each key."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    StringConstraints,
    ValidationError,
    model_validator,
)

from emuherd.errors import InputError, first_problem
from emuherd.jobs.own_parameters import MAX_DRAWS
from emuherd.models import ModelName
from emuherd.parameters import Range
from emuherd.schema import Interval, Name, Number, Record

PointName = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f\x7f-\x9f]+$", max_length=80)]
_Count = Annotated[int, Field(strict=True, ge=1)]
_Positive = Annotated[Number, Field(gt=0)]
_Sentence = Annotated[str, Field(max_length=1000)]
_UpTo10000 = Annotated[int, Field(strict=True, ge=0, le=10_000)]


class DesignEdge(Record):
    """Extra points for tier 1, with the parameters in `at` held at those values."""

    points: _Count
    at: Annotated[dict[Name, Number], Field(min_length=1)]


class DesignFocus(Record):
    """Extra points in a part of the box. `box` is typed as `[parameters]` is, for some of them."""

    tiers: Annotated[tuple[_Count, ...], Field(min_length=1)]
    box: Annotated[dict[Name, Number | Interval | Range], Field(min_length=1)]


class Design(Record):
    """The table `[design]`. `tiers` counts the points so far after each tier."""

    method: Literal["lattice", "sobol", "latin"] = "lattice"
    seed: Annotated[int, Field(strict=True, ge=0)] = 1
    tiers: tuple[_Count, ...] = ()
    edge: DesignEdge | None = None
    focus: Annotated[tuple[DesignFocus, ...], Field(max_length=20)] = ()
    holdout: _UpTo10000 = 0

    @property
    def sizes(self) -> list[int]:
        """The points so far after each tier, with those of the edge and of each focus."""
        edge = self.edge.points if self.edge else 0
        return [
            edge + size + sum(focus.tiers[:tier][-1] for focus in self.focus)
            for tier, size in enumerate(self.tiers, 1)
        ]


class PointQuota(Record):
    """A job's key `only`: how many points of each role have the job, from the first submitted."""

    training: Annotated[int, Field(strict=True, ge=0)] | Literal["all"] = 0
    holdout: Annotated[int, Field(strict=True, ge=0)] | Literal["all"] = 0

    def of(self, role: str) -> float:
        """Return the number of points of this role, which is infinite for "all"."""
        count = getattr(self, role)
        return inf if count == "all" else count


class JobControls(Record):
    """The keys of a job's table that aren't its kind's settings."""

    kind: Name | None = None
    needs: tuple[Name, ...] = ()
    only: PointQuota | None = None
    corrects: Name | None = None
    parameters: dict[Name, Any] = {}
    draws_per_point: Annotated[int, Field(strict=True, ge=2, le=MAX_DRAWS)] | None = None
    attempts: Annotated[_Count, Field(le=20)] = 3
    time_limit: Annotated[Number, Field(gt=0)] | None = None
    memory_limit: _Count | None = None


class ObservableChoice(Record):
    """One entry of `[observables]`. Its last five keys are checked as a `Method`."""

    job: Name | None = None
    output: Name | None = None
    baseline: str | None = None
    model: Any = None
    order: Any = None
    cuts: Any = None
    clusters: Any = None
    least_std: Any = None


class SnapshotSettings(Record):
    """The table `[snapshots]`, whose first three keys list jobs of the kind `treepm`.

    Attributes
    ----------
    boxes, central
        Nested boxes: with shared phases at many points, and with many phases at the central model.
    others
        Boxes that add only their halos.
    kmax, highest_z, mass, halos_highest_z
        Where the observables end. By default that is where the boxes do.
    """

    boxes: Annotated[tuple[Name, ...], Field(min_length=1)]
    central: Annotated[tuple[Name, ...], Field(min_length=1)]
    others: tuple[Name, ...] = ()
    kmax: _Positive | None = None
    highest_z: _Positive | None = None
    mass: Interval | None = None
    halos_highest_z: _Positive | None = None


class Prior(Record):
    """A Gaussian prior."""

    mean: Number
    std: Annotated[Number, Field(gt=0)]


class LikelihoodSettings(Record):
    """The table `[likelihood]`.

    Attributes
    ----------
    use
        Cobaya's likelihoods by name, each with its options.
    points, holdout
        How many training and hold-out points a refinement draws.
    """

    use: Annotated[dict[str, dict[str, JsonValue]], Field(min_length=1)]
    priors: dict[Name, Prior] = {}
    nuisance: dict[str, Number] = {}
    packages_path: str | None = None
    points: _UpTo10000 = 200
    holdout: _UpTo10000 = 40


class Replication(Record):
    """The table `[replication]`: when a result needs another volunteer's to agree with it."""

    quorum: Annotated[_Count, Field(le=5)] = 2
    trust_after: Annotated[_Count, Field(ge=2)] = 10
    spot_checks: Annotated[Number, Field(ge=0, le=1)] = 0.05


class StorageSettings(Record):
    """The table `[storage]`. `maps_gb` is the disk that all maps may take, with their replicas."""

    maps_gb: Annotated[Number, Field(ge=0)] = 20.0


class TrainingSettings(Record):
    """The table `[training]`. `leave_out` names points whose results no fit is to use."""

    automatic: Annotated[bool, Field(strict=True)] = True
    model: ModelName | None = None
    leave_out: tuple[PointName, ...] = ()


class AnalysisSettings(Record):
    """The table `[analysis]`, with which the campaign follows the posterior of analysis.yaml.

    Attributes
    ----------
    chi2
        The rms error of chi^2 over the posterior that is accepted.
    checks
        How many samples of a chain are computed to verify it.
    most_runs
        No further round is begun once the campaign has so many points.
    """

    chi2: Annotated[Number, Field(gt=0)] = 0.1
    checks: Annotated[_UpTo10000, Field(ge=5)] = 30
    most_runs: _Count = 1500


class Goal(Record):
    """The error that the owner will accept, in percent of the observable's measure."""

    rms: _Positive | None = None
    p99: _Positive | None = None
    max: _Positive | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_statistic(cls, given: Any) -> Any:
        if isinstance(given, dict) and len(given) != 1:
            raise ValueError("give one of rms, p99 and max")
        return given if isinstance(given, dict) else {"p99": given}


def _pip_address(text: str) -> str:
    """Volunteers paste it into a shell, so it may hold nothing that any shell would act on."""
    if not re.fullmatch(r"(git\+)?https://[\w.:/@+~=#-]{1,500}", text, re.ASCII):
        raise ValueError("give an address that pip installs from, after https:// or git+https://")
    return text


class CampaignSettings(Record):
    """The whole campaign file.

    Attributes
    ----------
    software
        Where volunteers get emuherd: an address that `pip install` takes.
    known_limits
        Sentences that go into each emulator's file.
    unusual
        Parameters whose ranges are meant as typed, though they look like another quantity's.
    """

    title: Annotated[str, Field(max_length=200)] = "An emuherd campaign"
    description: Annotated[str, Field(max_length=5000)] = ""
    software: Annotated[str, AfterValidator(_pip_address)] | None = None
    known_limits: Annotated[tuple[_Sentence, ...], Field(max_length=50)] = ()
    parameters: Annotated[dict[Name, Any], Field(min_length=1)]
    unusual: tuple[Name, ...] = ()
    constraints: dict[Name, Annotated[str, Field(max_length=500)]] = {}
    design: Design = Design()
    holdout: dict[PointName, dict[str, Number]] = {}
    jobs: Annotated[dict[Name, dict[str, Any]], Field(min_length=1, max_length=32)]
    snapshots: SnapshotSettings | None = None
    observables: Annotated[dict[Name, ObservableChoice], Field(min_length=1)]
    likelihood: LikelihoodSettings | None = None
    analysis: AnalysisSettings | None = None
    replication: Replication = Replication()
    storage: StorageSettings = StorageSettings()
    training: TrainingSettings = TrainingSettings()
    accuracy: dict[Name, Goal] = {}


@contextmanager
def errors_under(*keys: str) -> Iterator[None]:
    """Turn a problem inside the block into an `InputError` that names these keys of the file."""
    try:
        yield
    except ValidationError as error:
        raise InputError(first_problem(error, *keys)) from None
    except InputError as error:
        if not keys:
            raise
        message = str(error)
        first = message[0].lower() if message[1:2].islower() else message[0]
        raise InputError(f"in '{'.'.join(keys)}', {first}{message[1:]}") from None
