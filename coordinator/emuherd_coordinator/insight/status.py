"""Where a campaign stands: counts, time left, what failed, and what it waits for."""

from emuherd.schema import Record
from emuherd_coordinator.insight.forecast import Forecast, forecasts
from emuherd_coordinator.insight.waiting import what_waits
from emuherd_coordinator.ledger import emulators, results, stored_values
from emuherd_coordinator.ledger.crowd.hosts import gpus_on_offer
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.emulators import TrainingSummary
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.views import census, workload
from emuherd_coordinator.storage.folder import Folder

#: Work counts as going on for this many seconds after a task has finished.
_LULL = 60.0


class CurrentEmulator(Record):
    """The version that `emulator.h5` holds.

    Attributes
    ----------
    superseded
        It was trained before one of its jobs was recomputed.
    """

    version: int
    marked: bool
    superseded: bool
    summary: TrainingSummary


class Status(Record):
    """What `emuherd status --json` prints, and the dashboard shows.

    Attributes
    ----------
    scheduled
        Whether `run` or `serve` is at work in the folder.
    computing
        Whether tasks are running, or one has just finished.
    fraction_done
        The share of the work that is done, by its cost. A task that failed or was cancelled is no
        longer work.
    hosts
        How many of the volunteers' hosts have each standing. `hosts_online` is the first count.
    outdated
        A sentence for each job that the installed kinds can't add to.
    damaged
        A sentence if result files that a backup found damaged are still damaged.
    problem
        Why the campaign file is refused as it stands.
    passed_over
        Why the latest version isn't the current one.
    goals
        A forecast for each observable under [accuracy], once there is an emulator.
    """

    title: str
    scheduled: bool
    paused: bool
    computing: bool
    tasks: workload.TaskCounts
    tiers: tuple[workload.TierProgress, ...]
    fraction_done: float
    seconds_left: float | None
    hosts_online: int
    gpus_online: int
    hosts: dict[str, int]
    waiting: tuple[str, ...]
    outdated: tuple[str, ...]
    damaged: tuple[str, ...]
    problem: str | None
    simulations: tuple[workload.RunningSimulation, ...]
    setbacks: tuple[workload.Setback, ...]
    emulator: CurrentEmulator | None
    passed_over: str | None
    goals: tuple[Forecast, ...]


def campaign_status(folder: Folder, now: float, *, scheduling: bool = False) -> Status:
    """Read a campaign's status. A caller that is `scheduling` needn't test the lock."""
    scheduled = scheduling or folder.is_scheduled()
    with folder.ledger.reading() as db:
        tiers = workload.tier_progress(db, scheduled=scheduled)
        jobs, versions = pinned_jobs(db), emulators.all_versions(db)
        current = emulators.current_version(versions)
        done = sum(row.tasks.done * jobs[row.job].cost for row in tiers)
        begun, left = workload.cost_under_way(db), workload.cost_left(tiers, jobs)
        passed_over = None
        if versions and (latest := versions[-1]) != current and latest.why_not_adopted:
            passed_over = f"Version {latest.number} was passed over, as {latest.why_not_adopted}."
        paused = stored_values.PAUSED.get(db)
        hosts = census.count_by_standing(db, now, scheduled=scheduled)
        waiting = tuple(what_waits(db, now)) if scheduled and not paused else ()
        totals = workload.total_counts(tiers)
        busy = totals.running > 0 or workload.any_finished_since(db, now - _LULL)
        campaign = folder.accepted
        moving = scheduled and not paused and not waiting
        return Status(
            title=folder.title,
            scheduled=scheduled,
            paused=paused,
            computing=scheduled and busy,
            tasks=totals,
            tiers=tiers,
            fraction_done=done and (done + begun) / (done + left),
            passed_over=passed_over,
            seconds_left=workload.seconds_left(db, begun, left - begun, now) if moving else None,
            hosts_online=hosts["online"],
            gpus_online=gpus_on_offer(db, now) if scheduled else 0,
            hosts=hosts,
            waiting=waiting,
            outdated=tuple(job.outdated for job in jobs.values() if job.outdated),
            damaged=_damaged(folder, db),
            problem=folder.problem,
            simulations=workload.running_simulations(db) if scheduled else (),
            setbacks=workload.setbacks(db),
            goals=tuple(forecasts(db, campaign, current.summary)) if current and campaign else (),
            emulator=_current_emulator(current) if current else None,
        )


def _current_emulator(version: emulators.Version) -> CurrentEmulator:
    flags = {"marked": version.rests_on_withdrawn, "superseded": version.superseded}
    return CurrentEmulator(version=version.number, summary=version.summary, **flags)


def _damaged(folder: Folder, db: Db) -> tuple[str, ...]:
    """A sentence on the files that the last backup found damaged. Reading all would be too slow."""
    damaged = {sha for sha in stored_values.DAMAGED.get(db) if not folder.store.is_intact(sha)}
    if not (damaged and (needed := damaged.intersection(results.digests_in_use(db)))):
        return ()
    return (
        f"Result files damaged or missing: {len(needed)}; restore them from a backup, or let "
        f"'emuherd run {folder.path}' compute them again.",
    )
