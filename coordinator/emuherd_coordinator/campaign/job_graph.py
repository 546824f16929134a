"""What `[jobs]` asks for: the graph of jobs."""

from collections.abc import Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from math import inf
from typing import Any

from emuherd.errors import InputError, suggest
from emuherd.jobs.job import MAX_INPUT_MB, Job
from emuherd.jobs.kind import find_kind
from emuherd.jobs.maps import map_outputs
from emuherd.jobs.own_parameters import OwnParameters
from emuherd.protocol.work import Limits
from emuherd.schema import Record
from emuherd_coordinator.campaign.description import StoredOutput
from emuherd_coordinator.campaign.outdated import OutdatedJob
from emuherd_coordinator.campaign.own_parameters import check_own, read_own
from emuherd_coordinator.campaign.settings import JobControls, PointQuota, errors_under


class CampaignJob(Record):
    """A job with its place in the campaign's graph, and the limits that it runs under.

    Attributes
    ----------
    needs
        The names of the jobs in `job.needs`.
    attempts
        How often a task may fail before it is given up.
    only
        How many points have the job, unless all do.
    corrects
        The name of the cheaper job whose observables are corrected to this one's accuracy.
    """

    job: Job
    needs: tuple[str, ...]
    attempts: int
    limits: Limits
    only: PointQuota | None = None
    corrects: str | None = None


def resolve_jobs(
    tables: Mapping[str, Mapping[str, Any]],
    parameters: Collection[str],
    pinned: Mapping[str, Job] = {},
) -> dict[str, CampaignJob]:
    """Check the tables under `[jobs]`, and return each job after those that it needs.

    A job that is outdated among the `pinned` stays as it is, whatever kind is installed.
    """
    controls = {}
    for name, table in tables.items():
        with errors_under("jobs", name):
            keys = {key: value for key, value in table.items() if key in JobControls.model_fields}
            controls[name] = JobControls.model_validate(keys)
            if need := min(set(controls[name].needs) - tables.keys(), default=""):
                raise InputError(f"it needs '{need}', which is no job; {suggest(need, tables)}")
    try:
        order = list(TopologicalSorter({n: c.needs for n, c in controls.items()}).static_order())
    except CycleError as error:
        raise InputError(f"jobs need each other in a ring: {', '.join(error.args[1])}.") from None
    jobs: dict[str, CampaignJob] = {}
    for name in order:
        with errors_under("jobs", name):
            needs = tuple(jobs[need].job for need in controls[name].needs)
            own = read_own(controls[name])
            if isinstance(job := pinned.get(name), OutdatedJob):
                _check_outdated(job, name, tables[name], needs, own)
            else:
                kind = controls[name].kind or name
                job = _resolve_job(kind, tables[name], needs, parameters, own)
                _check_one_revision(job, pinned.values())
            jobs[name] = _campaign_job(job, controls[name])
    if all(entry.only for entry in jobs.values() if not entry.needs):
        raise InputError("every job is at only some points; remove 'only' from the cheapest.")
    for name, entry in jobs.items():
        if entry.corrects:
            with errors_under("jobs", name):
                _check_correction(entry.job, entry.corrects, jobs)
    return jobs


def _check_outdated(
    job: OutdatedJob,
    name: str,
    table: Mapping[str, Any],
    needs: tuple[Job, ...],
    own: OwnParameters | None,
) -> None:
    """Refuse an edit of an outdated job. Without its kind, only typed keys can be compared."""
    if not job.outputs:
        raise InputError(
            f"nothing says what its results hold; install revision {job.revision} of the kind "
            f"'{job.kind}' for one command, or use 'emuherd recompute'."
        )
    was: dict[str, Any] = job.settings | {
        "kind": job.kind,
        "needs": [need.full_settings for need in job.needs],
    }
    now = {"kind": name, **table, "needs": [need.full_settings for need in needs]}
    was["parameters"], now["parameters"] = job.own, own
    for key in sorted(was.keys() & now.keys()):
        if was[key] != now[key]:
            raise InputError(
                f"'{key}' differs from what its results were computed with; put it back, or use "
                "'emuherd recompute'."
            )


def _check_one_revision(job: Job, pinned: Iterable[Job]) -> None:
    """Refuse a job that needs an outdated one, or whose kind is pinned at another revision."""
    rivals = (old for old in pinned if old.kind == job.kind and old.revision != job.revision)
    for other in (*job.needs, *rivals):
        if isinstance(other, OutdatedJob):
            raise InputError(other.why)


def _resolve_job(
    kind_name: str,
    table: Mapping[str, Any],
    needs: tuple[Job, ...],
    parameters: Collection[str],
    own: OwnParameters | None,
) -> Job:
    kind = find_kind(kind_name)
    keys = [key for key in (*kind.model_fields, *JobControls.model_fields) if key != "also"]
    if (key := min(table.keys() - set(keys), default=None)) is not None:
        raise InputError(f"'{key}' is not a known key; {suggest(key, keys)}")
    settings = {key: table[key] for key in table.keys() & kind.model_fields}
    given = {*parameters, *(own.names if own else ())}
    spec = kind.model_validate(settings | {"also": [n for n in kind.optional if n in given]})
    job = Job(
        kind=kind_name,
        revision=kind.revision,
        settings=spec.model_dump(mode="json"),
        needs=needs,
        own=own,
    )
    check_own(job, parameters)
    if not job.outputs:
        raise InputError("the job gives nothing.")
    if map_outputs(job.inputs) or (job.maps and not job.is_simulation):
        raise InputError("only a simulation can give a map, and no job can read one.")
    if job.input_megabytes > MAX_INPUT_MB:
        raise InputError(
            f"its inputs may reach {job.input_megabytes:.0f} MB, and a host takes {MAX_INPUT_MB}; "
            "give the jobs that it needs fewer realisations."
        )
    return job


def _campaign_job(job: Job, controls: JobControls) -> CampaignJob:
    spec = job.spec
    if job.is_simulation and (controls.memory_limit or inf) < spec.memory():
        raise InputError(f"each run needs {spec.memory()} MB; raise memory_limit, or remove it.")
    # Generous, as a slow host is not a hung one.
    limits = Limits(
        seconds=controls.time_limit or max(120, 60 * job.cost),
        megabytes=controls.memory_limit or 4 * spec.memory(),
    )
    others = controls.model_dump(include=set(CampaignJob.model_fields))
    return CampaignJob(job=job, limits=limits, **others)


def _check_correction(job: Job, corrects: str, jobs: Mapping[str, CampaignJob]) -> None:
    if corrects not in jobs:
        raise InputError(f"it corrects '{corrects}', which is no job; {suggest(corrects, jobs)}")
    if jobs[corrects].corrects or sum(other.corrects == corrects for other in jobs.values()) > 1:
        raise InputError("a job can be corrected by only one other, and can't itself correct any.")
    spaces = (other.own and other.own.space for other in (job, jobs[corrects].job))
    if next(spaces) != next(spaces):
        raise InputError(f"it must have the same parameters of its own as '{corrects}'.")
    if _output_layout(job) != _output_layout(jobs[corrects].job):
        raise InputError(
            f"it must give the same outputs on the same axes as '{corrects}', which it corrects; "
            "give both the same ranges, and let only their accuracy differ."
        )


def _output_layout(job: Job) -> list[dict[str, Any]]:
    """Describe the outputs but for their errors, which go by the number of realisations."""
    outputs = job.outputs_of_a_call.values()
    errors = {output.training.noise for output in outputs}
    kept = (StoredOutput.of(output) for output in outputs if output.name not in errors)
    return [output.model_dump(exclude={"trusted", "noise"}) for output in kept]
