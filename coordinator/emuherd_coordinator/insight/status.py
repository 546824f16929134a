"""Where a campaign stands: counts, time left, what failed, and what it waits for."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping

from emuherd.schema import Record
from emuherd_coordinator.insight.forecast import Forecast, forecasts
from emuherd_coordinator.insight.waiting import what_waits
from emuherd_coordinator.ledger import emulators, facts, results
from emuherd_coordinator.ledger.crowd import hosts
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.emulators import TrainingSummary
from emuherd_coordinator.ledger.jobs import PinnedJob, pinned_jobs
from emuherd_coordinator.ledger.states import TaskState
from emuherd_coordinator.storage.folder import Folder

_MOST_LISTED = 200
#: The rate of work is taken from this many of the latest tasks.
_RECENT_TASKS = 500
#: A longer gap between two finished tasks, and twenty times their cost, is a stop and not work.
_SHORTEST_STOP = 120.0


class TaskCounts(Record):
    total: int = 0
    queued: int = 0
    running: int = 0
    done: int = 0
    failed: int = 0
    forbidden: int = 0
    cancelled: int = 0

    @classmethod
    def of(cls, states: Mapping[str, int]) -> "TaskCounts":
        return cls(total=sum(states.values()), **states)

    @property
    def unfinished(self) -> int:
        return self.queued + self.running


class TierProgress(Record):
    tier: int
    job: str
    tasks: TaskCounts


class Setback(Record):
    point_id: int
    point: str
    job: str
    realisation: int | None  # Of a simulation, from 1.
    state: TaskState
    attempts: int
    reason: str
    parameters: dict[str, float]


class RunningSimulation(Record):
    point_id: int
    point: str
    job: str
    realisation: int  # From 1.
    host: int
    fraction_done: float
    #: By its volunteer, or their preferences.
    suspended: bool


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
            seconds_left=_seconds_left(db, begun, left - begun, now) if moving else None,
            hosts_online=sum(each.id != hosts.LOCAL_HOST for each in online),
            waiting=waiting,
            outdated=tuple(each.outdated for each in jobs.values() if each.outdated),
            damaged=_damaged(folder, db),
            problem=folder.problem,
            simulations=_simulations(db) if scheduled else (),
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


def tier_progress(db: Db, *, scheduled: bool = True) -> tuple[TierProgress, ...]:
    """Without a scheduler nothing runs, whatever leases a killed one left."""
    counts: defaultdict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    for state, tier, job, count in db.execute(
        "SELECT state, tier, job, count(*) FROM tasks GROUP BY 1, 2, 3"
    ):
        idle = state == TaskState.RUNNING and not scheduled
        counts[tier, job][TaskState.QUEUED if idle else state] += count
    order = list(pinned_jobs(db))
    return tuple(
        TierProgress(tier=tier, job=job, tasks=TaskCounts.of(counts[tier, job]))
        for tier, job in sorted(counts, key=lambda key: (key[0], order.index(key[1])))
    )


def total_counts(tiers: tuple[TierProgress, ...]) -> TaskCounts:
    return TaskCounts.of(
        {state: sum(getattr(t.tasks, state) for t in tiers) for state in TaskState}
    )


def cost_left(tiers: tuple[TierProgress, ...], jobs: Mapping[str, PinnedJob]) -> float:
    return sum(each.tasks.unfinished * jobs[each.job].cost for each in tiers)


def cost_under_way(db: Db) -> float:
    """The part of `cost_left` that running simulations have behind them."""
    jobs = pinned_jobs(db)
    rows = db.execute(
        "SELECT job, max(progress) FROM attempts INDEXED BY attempts_open JOIN tasks "
        "ON tasks.id = task_id WHERE attempts.state = 'open' AND progress NOT NULL GROUP BY task_id"
    )
    return sum(jobs[job].cost * fraction for job, fraction in rows)


def _seconds_left(db: Db, begun: float, left: float, now: float) -> float | None:
    """`begun` and `left` are the costs behind and ahead of the unfinished tasks."""
    jobs = pinned_jobs(db)
    stop = max([_SHORTEST_STOP, *(20 * job.cost for job in jobs.values())])
    cost, since = begun, now
    for done_at, job in db.execute(
        "SELECT done_at, job FROM tasks WHERE done_at IS NOT NULL ORDER BY done_at DESC LIMIT ?",
        [_RECENT_TASKS],
    ).fetchall():
        if since - done_at > stop:
            break
        cost, since = cost + jobs[job].cost, done_at
    return left * (now - since) / cost if left and cost and now - since > 3 else None


def _simulations(db: Db) -> tuple[RunningSimulation, ...]:
    rows = db.execute(
        "SELECT point_id, points.name AS point, job, realisation + 1 AS realisation, "
        "host_id AS host, progress AS fraction_done, "
        "json_extract(abilities, '$.cores') IS 0 AS suspended "
        "FROM attempts INDEXED BY attempts_open JOIN hosts ON hosts.id = host_id "
        "JOIN tasks ON tasks.id = task_id JOIN points ON points.id = point_id "
        "WHERE attempts.state = 'open' AND progress NOT NULL LIMIT ?",
        [_MOST_LISTED],
    )
    return tuple(RunningSimulation(**row) for row in rows)


def setbacks(db: Db) -> tuple[Setback, ...]:
    jobs = pinned_jobs(db)
    rows = db.execute(
        "SELECT point_id, name, job, realisation, state, failures, reason, parameters "
        "FROM tasks JOIN points ON points.id = point_id WHERE state IN ('failed', 'forbidden') "
        "ORDER BY state, NOT failures, tasks.tier LIMIT ?",
        [_MOST_LISTED],
    )
    return tuple(
        Setback(
            point_id=number,
            point=name,
            job=job,
            realisation=realisation + 1 if jobs[job].job.is_simulation else None,
            state=state,
            attempts=n,
            reason=why,
            parameters=json.loads(at),
        )
        for number, name, job, realisation, state, n, why, at in rows
    )
