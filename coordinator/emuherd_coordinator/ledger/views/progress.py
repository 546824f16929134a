"""How far the work has come: counts of tasks, their cost, the time left, and what failed."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping

from emuherd.schema import Record
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import PinnedJob, pinned_jobs
from emuherd_coordinator.ledger.states import TaskState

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


def seconds_left(db: Db, begun: float, left: float, now: float) -> float | None:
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


def running_simulations(db: Db) -> tuple[RunningSimulation, ...]:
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
