"""`emuherd recompute`: take outdated jobs to the installed revisions of their kinds.

A job that is named may also move to the installed versions of the packages that it pins.
"""

import shutil
from collections.abc import Collection, Mapping

from emuherd.errors import InputError, counted, suggest
from emuherd.files import atomic_writer
from emuherd.jobs.job import Job
from emuherd_coordinator.admin.supported import check_supported
from emuherd_coordinator.campaign.campaign import Campaign, read_campaign
from emuherd_coordinator.campaign.changes import check_unchanged
from emuherd_coordinator.ledger import stored_values, superseding
from emuherd_coordinator.ledger.jobs import PinnedJob, jobs_behind, pinned_jobs
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.results.results_table import write_table
from emuherd_coordinator.storage.folder import CAMPAIGN_FILE, SUPERSEDED, Folder


def queue_recomputation(
    folder: Folder, named: Collection[str], progress: Progress, now: float
) -> str:
    """Queue the named jobs again, or else all that are outdated. Returns a sentence on that."""
    with folder.training_lock():  # So that no training sees both revisions.
        with folder.ledger.reading() as db:
            pinned, number = pinned_jobs(db), superseding.next_number(db)
        chosen = _chosen(pinned, named)
        for name in chosen:
            check_supported(pinned[name].unaccepted_installed())
        campaign = folder.accepted = _read_revised(folder, pinned, chosen)
        kept = ""
        if all(job.job.outputs for job in pinned.values()):
            write_table(folder, progress)
            copy = folder.path / SUPERSEDED / f"results-{number:04d}.h5"
            copy.parent.mkdir(exist_ok=True)
            with folder.results_table.open("rb") as table, atomic_writer(copy) as draft:
                shutil.copyfileobj(table, draft)
            kept = f" The results so far are in {copy}."
        with folder.ledger.writing() as db, folder.within_map_budget(db):
            jobs = {name: campaign.jobs[name] for name in chosen}
            count = superseding.supersede(db, jobs, campaign.space.fixed, now)
        folder.results_table.unlink(missing_ok=True)
    folder.reread()
    listed = ", ".join(f"'{name}' at revision {jobs[name].job.revision}" for name in jobs)
    return f"Queued {counted(count, 'task')} again: {listed}.{kept}"


def _chosen(pinned: Mapping[str, PinnedJob], named: Collection[str]) -> list[str]:
    """The jobs to recompute, with the outdated ones whose revisions they would be mixed with."""
    if unknown := [name for name in named if name not in pinned]:
        raise InputError(f"No job '{unknown[0]}' has been submitted; {suggest(unknown[0], pinned)}")
    # Only by name, as an upgrade of CAMB mustn't quietly cost a campaign all its results.
    repinning = any(pinned[name].unaccepted_installed() for name in named)
    moving = {name for name, job in pinned.items() if repinning and job.unaccepted_installed()}
    outdated = {
        name for name, job in pinned.items() if job.outdated or jobs_behind(pinned, name) & moving
    }
    if not outdated or set(named) - outdated:
        which = " or ".join(f"'{name}'" for name in named if name not in outdated) or "any job"
        raise InputError(
            f"There is no new revision of {which}; 'emuherd run' computes what is queued."
        )

    def tied(one: str, other: str) -> bool:
        first, second = pinned[one], pinned[other]
        return first.job.kind == second.job.kind or other in (*first.needs, first.corrects)

    chosen = set(named or outdated)
    for _ in outdated:
        chosen |= {a for a in outdated for b in chosen if tied(a, b) or tied(b, a)}
    if any(pinned[name].job.kind == "imported" for name in chosen):
        raise InputError("Imported results can't be computed here; import into a new folder.")
    return [name for name in pinned if name in chosen]


def _read_revised(folder: Folder, pinned: Mapping[str, PinnedJob], chosen: list[str]) -> Campaign:
    """Read the campaign file, with its settings for the chosen jobs, which may have new names."""
    others = {name: job.job for name, job in pinned.items() if name not in chosen}
    plain = {name: Job.model_validate(pinned[name].job.model_dump()) for name in chosen}
    campaign = read_campaign(folder.path / CAMPAIGN_FILE, others | plain)
    with folder.ledger.reading() as db:
        space, design = stored_values.SPACE.get(db), stored_values.DESIGN.get(db)
    assert space is not None  # It is pinned with the jobs.
    check_unchanged(campaign, space, others, design)
    for name in chosen:
        was, now = pinned[name], campaign.jobs.get(name)
        tasks = was.job.kind, was.needs, was.job.realisations if was.job.outputs else None
        if not now or (now.job.kind, now.needs, tasks[2] and now.job.realisations) != tasks:
            runs = f", realisations = {tasks[2]}" if was.job.is_simulation else ""
            raise InputError(
                f"campaign.toml: a recomputed job keeps its tasks, so give 'jobs.{name}' "
                f'kind = "{was.job.kind}", needs = {list(was.needs)}{runs}.'
            )
    return campaign
