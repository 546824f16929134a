"""Where a campaign stands: counts, time left, what failed, and what it waits for."""

from emuherd.schema import Record
from emuherd_coordinator.insight.forecast import Forecast, forecasts
from emuherd_coordinator.insight.waiting import what_waits
from emuherd_coordinator.ledger import emulators, facts, results
from emuherd_coordinator.ledger.crowd import hosts
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.emulators import TrainingSummary
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.views.progress import (
    RunningSimulation,
    Setback,
    TaskCounts,
    TierProgress,
    cost_left,
    cost_under_way,
    running_simulations,
    seconds_left,
    setbacks,
    tier_progress,
    total_counts,
)
from emuherd_coordinator.storage.folder import Folder


class CurrentEmulator(Record):
    version: int
    marked: bool
    #: It was trained before one of its jobs was recomputed.
    superseded: bool
    summary: TrainingSummary


class Status(Record):
    title: str
    #: Whether `run` or `serve` is at work in the folder.
    scheduled: bool
    paused: bool
    tasks: TaskCounts
    tiers: tuple[TierProgress, ...]
    #: Of the work, by its cost. A task that failed or was cancelled is no longer work.
    fraction_done: float
    seconds_left: float | None
    hosts_online: int
    waiting: tuple[str, ...]
    #: A sentence for each job that the installed kinds can't add to.
    outdated: tuple[str, ...]
    #: A sentence if result files that a backup found damaged are so still.
    damaged: tuple[str, ...]
    #: Why the campaign file is refused as it stands.
    problem: str | None
    simulations: tuple[RunningSimulation, ...]
    setbacks: tuple[Setback, ...]
    emulator: CurrentEmulator | None
    #: Why the latest version isn't the current one.
    passed_over: str | None
    #: For each observable under [accuracy], once there is an emulator.
    goals: tuple[Forecast, ...]


def campaign_status(folder: Folder, now: float, *, scheduling: bool = False) -> Status:
    """A caller who is `scheduling` needn't wait on the lock to find that out."""
    scheduled = scheduling or folder.is_scheduled()
    with folder.ledger.reading() as db:
        tiers = tier_progress(db, scheduled=scheduled)
        jobs, versions = pinned_jobs(db), emulators.all_versions(db)
        current = emulators.current_version(versions)
        done = sum(each.tasks.done * jobs[each.job].cost for each in tiers)
        begun, left = cost_under_way(db), cost_left(tiers, jobs)
        passed_over = None
        if versions and (latest := versions[-1]) != current and latest.passed_over:
            passed_over = f"Version {latest.number} was passed over, as {latest.passed_over}."
        paused = facts.PAUSED.get(db)
        online = hosts.online_hosts(db, now) if scheduled else []
        waiting = tuple(what_waits(db, online, now)) if scheduled and not paused else ()
        totals = total_counts(tiers)
        campaign = folder.accepted
        moving = scheduled and not paused and not waiting
        return Status(
            title=folder.title,
            scheduled=scheduled,
            paused=paused,
            tasks=totals,
            tiers=tiers,
            fraction_done=done and (done + begun) / (done + left),
            passed_over=passed_over,
            seconds_left=seconds_left(db, begun, left - begun, now) if moving else None,
            hosts_online=sum(each.id != hosts.LOCAL_HOST for each in online),
            waiting=waiting,
            outdated=tuple(each.outdated for each in jobs.values() if each.outdated),
            damaged=_damaged(folder, db),
            problem=folder.problem,
            simulations=running_simulations(db) if scheduled else (),
            setbacks=setbacks(db),
            goals=tuple(forecasts(db, campaign, current.summary)) if current and campaign else (),
            emulator=current
            and CurrentEmulator(
                version=current.number,
                marked=current.marked,
                superseded=current.superseded,
                summary=current.summary,
            ),
        )


def _damaged(folder: Folder, db: Db) -> tuple[str, ...]:
    """To read every file would take too long."""
    found = {each for each in facts.DAMAGED.get(db) if not folder.store.is_whole(each)}
    if not (found and (needed := found.intersection(results.digests_in_use(db)))):
        return ()
    return (
        f"Result files damaged or missing: {len(needed)}; restore them from a backup, or let "
        f"'emuherd run {folder.path}' compute them again.",
    )
