"""`emuherd recompute`: take outdated jobs to the installed revisions of their kinds."""

import shutil
from collections.abc import Collection, Mapping

from emuherd.errors import InputError, counted, suggest
from emuherd.files import replacing
from emuherd.jobs.job import Job
from emuherd_coordinator.campaign.campaign import Campaign, read_campaign
from emuherd_coordinator.campaign.changes import check_unchanged
from emuherd_coordinator.ledger import facts, superseding
from emuherd_coordinator.ledger.jobs import PinnedJob, pinned_jobs
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.results.results_table import write_table
from emuherd_coordinator.storage.folder import CAMPAIGN_FILE, SUPERSEDED, Folder


def queue_anew(folder: Folder, named: Collection[str], progress: Progress, now: float) -> str:
    """The named jobs, or else all that are outdated. Returns a sentence on what it did."""
    with folder.training_lock():  # So that no training sees both revisions.
        with folder.ledger.reading() as db:
            pinned, number = pinned_jobs(db), superseding.next_number(db)
        chosen = _chosen(pinned, named)
        campaign = folder.accepted = _read_anew(folder, pinned, chosen)
        kept = ""
        if all(each.job.outputs for each in pinned.values()):
            write_table(folder, progress)
            copy = folder.path / SUPERSEDED / f"results-{number:04d}.h5"
            copy.parent.mkdir(exist_ok=True)
            with folder.results_table.open("rb") as table, replacing(copy) as draft:
                shutil.copyfileobj(table, draft)
            kept = f" The results so far are in {copy}."
        with folder.ledger.writing() as db:
            steps = {name: campaign.steps[name] for name in chosen}
            count = superseding.supersede(db, steps, campaign.space.fixed, now)
        folder.results_table.unlink(missing_ok=True)
    folder.reread()
    jobs = ", ".join(f"'{name}' at revision {step.job.revision}" for name, step in steps.items())
    return f"Queued {counted(count, 'task')} again: {jobs}.{kept}"


def _chosen(pinned: Mapping[str, PinnedJob], named: Collection[str]) -> list[str]:
    """With each job go the outdated ones whose revision it would otherwise be mixed with."""
    outdated = {name: each for name, each in pinned.items() if each.outdated}
    for name in set(named) - pinned.keys():
        raise InputError(f"No job '{name}' has been submitted; {suggest(name, pinned)}")
    if not outdated or set(named) - outdated.keys():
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


def _read_anew(folder: Folder, pinned: Mapping[str, PinnedJob], chosen: list[str]) -> Campaign:
    """The chosen jobs take the file's settings, which a new revision may have renamed."""
    others = {name: each.job for name, each in pinned.items() if name not in chosen}
    plain = {name: Job.model_validate(pinned[name].job.model_dump()) for name in chosen}
    campaign = read_campaign(folder.path / CAMPAIGN_FILE, others | plain)
    with folder.ledger.reading() as db:
        space, design = facts.SPACE.get(db), facts.DESIGN.get(db)
    assert space is not None  # It is pinned with the jobs.
    check_unchanged(campaign, space, others, design)
    for name in chosen:
        was, now = pinned[name], campaign.steps.get(name)
        tasks = was.job.kind, was.needs, was.job.realisations if was.job.outputs else None
        if not now or (now.job.kind, now.needs, tasks[2] and now.job.realisations) != tasks:
            runs = f", realisations = {tasks[2]}" * was.job.is_simulation
            raise InputError(
                f"campaign.toml: a recomputed job keeps its tasks, so give 'jobs.{name}' "
                f'kind = "{was.job.kind}", needs = {list(was.needs)}{runs}.'
            )
    return campaign
