"""A job whose results the installed kind no longer gives. They can be read, but not added to."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from pydantic import Field, JsonValue, ValidationError

from emuherd.errors import InputError
from emuherd.jobs.job import Job
from emuherd.jobs.kind import JobKind, find_kind, installed_kinds
from emuherd.jobs.outputs import Output
from emuherd_coordinator.campaign.description import JobDescription

_RECOMPUTE = "'emuherd recompute' computes it anew, and keeps the old results"
#: Machines round an axis's nodes differently, by less than this fraction.
_AXIS_RTOL = 2e-5


class DescribedKind(JobKind):
    """A stand-in for a kind that isn't installed, which answers from the stored description."""

    description: JobDescription

    @property
    def takes(self) -> tuple[str, ...]:
        return self.description.takes

    @property
    def meanings(self) -> Mapping[str, str]:  # type: ignore[override]
        return self.description.meanings

    def outputs(self, inputs: Mapping[str, Output]) -> list[Output]:
        return [output.restored() for output in self.description.outputs]

    def cost(self) -> float:
        return self.description.cost

    def memory(self) -> int:
        return self.description.megabytes

    def disk(self) -> int:
        return self.description.disk_megabytes

    def requirements(self) -> Mapping[str, str]:
        return self.description.constraints

    def provenance(self, fixed: Mapping[str, float]) -> dict[str, JsonValue]:
        return dict(self.description.provenance)


class OutdatedJob(Job):
    """A job that answers from its stored description. Its JSON is that of the plain job.

    `why` is a sentence with the cause and the way out.
    """

    description: JobDescription = Field(exclude=True)
    why: str = Field(exclude=True)

    @cached_property
    def spec(self) -> JobKind:
        description = self.description
        return DescribedKind.model_construct(description=description, also=description.also)

    @property
    def full_settings(self) -> dict[str, JsonValue]:
        return self.settings

    @cached_property
    def outputs(self) -> dict[str, Output]:
        return {output.name: output for output in self.spec.outputs({})}

    @property
    def cost(self) -> float:
        return self.description.cost

    @property
    def is_simulation(self) -> bool:
        return self.description.realisations is not None

    @property
    def realisations(self) -> int:
        return self.description.realisations or 1


def why_outdated(
    name: str, job: Job, needs: Mapping[str, Job], description: JobDescription | None
) -> str | None:
    """Return a sentence on why the installed kind can't add to a job's results, or else None."""
    if (cause := _cause(job, needs, description)) is None:
        return None
    if any(kind not in installed_kinds() for kind in job.kinds):
        way_out = "install that kind to go on"
    else:
        way_out = "import into a new folder" if job.kind == "imported" else _RECOMPUTE
    return f"The job '{name}' can get no more results, as {cause}; {way_out}."


def _cause(job: Job, needs: Mapping[str, Job], description: JobDescription | None) -> str | None:
    for name, need in needs.items():
        if isinstance(need, OutdatedJob) and need.kind not in installed_kinds():
            return f"it needs '{name}', whose kind '{need.kind}' isn't installed"
    if job.kind not in installed_kinds():
        return f"its kind '{job.kind}' isn't installed"
    try:
        latest = find_kind(job.kind).revision
    except (InputError, ImportError) as error:
        return f"its kind '{job.kind}' can't be loaded ({str(error).rstrip('.')})"
    if latest != job.revision:
        return f"it has revision {job.revision} of the kind '{job.kind}', and {latest} is installed"
    for name, need in needs.items():
        if isinstance(need, OutdatedJob):
            return f"it needs '{name}', which can get none"
    try:
        outputs = job.outputs
    except (InputError, ValidationError):
        return f"the installed kind '{job.kind}' no longer takes its settings"
    if description and not _same_grids(outputs, description):
        return f"the installed kind '{job.kind}' gives other outputs than it has"
    return None


def _same_grids(outputs: Mapping[str, Output], description: JobDescription) -> bool:
    """Return whether the outputs have the names, units and axes that were stored."""
    if outputs.keys() != {stored.name for stored in description.outputs}:
        return False
    for stored in description.outputs:
        unit, axes = outputs[stored.name].unit, outputs[stored.name].axes
        if (stored.unit, stored.shape) != (unit, tuple(len(axis.nodes) for axis in axes)):
            return False
        for was, now in zip(stored.axes, axes, strict=True):
            if not np.allclose(was.nodes, now.nodes, rtol=_AXIS_RTOL, atol=0):
                return False
    return True
