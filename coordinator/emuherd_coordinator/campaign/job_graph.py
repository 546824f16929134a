"""What `[jobs]` asks for: the graph of jobs."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from math import inf
from typing import Any

from emuherd.errors import InputError, suggest
from emuherd.jobs.job import MOST_INPUT_MB, Job
from emuherd.jobs.kind import find_kind
from emuherd.protocol.work import Limits
from emuherd_coordinator.campaign.description import StoredOutput
from emuherd_coordinator.campaign.outdated import OutdatedJob
from emuherd_coordinator.campaign.settings import JobControls, Share, under


@dataclass(frozen=True)
class CampaignJob:
    """A job's place in the campaign's graph, and the limits that it runs under."""

    job: Job
    needs: tuple[str, ...]
    attempts: int
    limits: Limits
    only: Share | None
    #: The cheaper job whose observables are corrected to this one.
    corrects: str | None


def resolve_steps(
    tables: Mapping[str, Mapping[str, Any]],
    parameters: Collection[str],
    pinned: Mapping[str, Job] = {},
) -> dict[str, CampaignJob]:
    """Of the `pinned` jobs, an outdated one stays as it is, whatever kind is installed."""
    controls = {}
    for name, table in tables.items():
        with under("jobs", name):
            own = {key: value for key, value in table.items() if key in JobControls.model_fields}
            controls[name] = JobControls.model_validate(own)
            for need in set(controls[name].needs) - tables.keys():
                raise InputError(f"it needs '{need}', which is no job; {suggest(need, tables)}")
    try:
        order = list(TopologicalSorter({n: c.needs for n, c in controls.items()}).static_order())
    except CycleError as error:
        raise InputError(f"jobs need each other in a ring: {', '.join(error.args[1])}.") from None
    jobs: dict[str, CampaignJob] = {}
    for name in order:
        with under("jobs", name):
            needs = tuple(jobs[need].job for need in controls[name].needs)
            if isinstance(job := pinned.get(name), OutdatedJob):
                _check_outdated(job, name, tables[name], needs)
            else:
                job = _job(controls[name].kind or name, tables[name], needs, parameters)
                _check_unmixed(job, pinned.values())
            jobs[name] = _campaign_job(job, controls[name])
    if all(step.only for step in jobs.values() if not step.needs):
        raise InputError("every job is at only some points; remove 'only' from the cheapest.")
    for name, step in jobs.items():
        with under("jobs", name):
            if step.corrects:
                _check_correction(step.job, step.corrects, jobs)
    return jobs


def _check_outdated(
    job: OutdatedJob, name: str, table: Mapping[str, Any], needs: tuple[Job, ...]
) -> None:
    """Its kind isn't there to fill in defaults, so only what was typed can be compared."""
    if not job.outputs:
        raise InputError(
            f"nothing says what its results hold; install revision {job.revision} of the kind "
            f"'{job.kind}' for one command, or use 'emuherd recompute'."
        )
    was = job.settings | {"kind": job.kind, "needs": [each.full_settings for each in job.needs]}
    now = {"kind": name, **table, "needs": [each.full_settings for each in needs]}
    for key in sorted(was.keys() & now.keys()):
        if was[key] != now[key]:
            raise InputError(
                f"'{key}' differs from what its results were computed with; put it back, or use "
                "'emuherd recompute'."
            )


def _check_unmixed(job: Job, pinned: Iterable[Job]) -> None:
    """No job stands on an outdated one, or beside another revision of its own kind."""
    rivals = (each for each in pinned if each.kind == job.kind and each.revision != job.revision)
    for other in (*job.needs, *rivals):
        if isinstance(other, OutdatedJob):
            raise InputError(other.why)


def _job(
    kind_name: str, table: Mapping[str, Any], needs: tuple[Job, ...], parameters: Collection[str]
) -> Job:
    kind = find_kind(kind_name)
    keys = [key for key in (*kind.model_fields, *JobControls.model_fields) if key != "also"]
    for key in table.keys() - set(keys):
        raise InputError(f"'{key}' is not a known key; {suggest(key, keys)}")
    settings = {key: table[key] for key in table.keys() & kind.model_fields}
    spec = kind.model_validate(settings | {"also": [n for n in kind.optional if n in parameters]})
    job = Job(
        kind=kind_name, revision=kind.revision, settings=spec.model_dump(mode="json"), needs=needs
    )
    if not job.outputs:
        raise InputError("the job gives nothing.")
    if job.input_megabytes > MOST_INPUT_MB:
        raise InputError(
            f"its inputs may reach {job.input_megabytes:.0f} MB, and a host takes {MOST_INPUT_MB}; "
            "give the jobs that it needs fewer realisations."
        )
    return job


def _campaign_job(job: Job, controls: JobControls) -> CampaignJob:
    spec = job.spec
    if job.is_simulation and (controls.memory_limit or inf) < spec.memory():
        raise InputError(f"each run needs {spec.memory()} MB; raise memory_limit, or remove it.")
    # Generous, as a slow host is not a hung one.
    limits = Limits(
        seconds=controls.time_limit or max(120, 60 * spec.cost()),
        megabytes=controls.memory_limit or 4 * spec.memory(),
    )
    return CampaignJob(
        job, controls.needs, controls.attempts, limits, controls.only, controls.corrects
    )


def _check_correction(job: Job, corrects: str, jobs: Mapping[str, CampaignJob]) -> None:
    if corrects not in jobs:
        raise InputError(f"it corrects '{corrects}', which is no job; {suggest(corrects, jobs)}")
    if jobs[corrects].corrects or sum(step.corrects == corrects for step in jobs.values()) > 1:
        raise InputError("a job can be corrected by only one other, and can't itself correct any.")
    if _described(job) != _described(jobs[corrects].job):
        raise InputError(
            f"it must give the same outputs on the same axes as '{corrects}', which it corrects; "
            "give both the same ranges, and let only their accuracy differ."
        )


def _described(job: Job) -> list[dict[str, Any]]:
    return [StoredOutput.of(each).model_dump(exclude={"trusted"}) for each in job.outputs.values()]
