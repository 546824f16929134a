"""How far the work has come: counts of tasks, their cost, the time left, and what failed."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping

from emuherd.schema import Record
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import PinnedJob, pinned_jobs
from emuherd_coordinator.ledger.states import TaskState

_MAX_LISTED = 200
#: The rate of work is taken from this many of the latest tasks.
_RECENT_TASKS = 500
#: A longer gap between two finished tasks, and twenty times their cost, is a stop and not work.
_SHORTEST_STOP = 120.0


class TaskCounts(Record):
    """How many tasks are in each state."""

    total: int = 0
    queued: int = 0
    running: int = 0
    done: int = 0
    failed: int = 0
    forbidden: int = 0
    cancelled: int = 0

    @classmethod
    def of(cls, states: Mapping[str, int]) -> "TaskCounts":
        """Build the counts, with their total, from a count for each state."""
        return cls(total=sum(states.values()), **states)

    @property
    def unfinished(self) -> int:
        """How many are queued or running."""
        return self.queued + self.running


class TierProgress(Record):
    """The tasks of one job in one tier."""

    tier: int
    job: str
    tasks: TaskCounts


class Setback(Record):
    """A task that failed, or that physics forbids."""

    point_id: int
    point: str
    job: str
    realisation: int | None  # Which run of a simulation it is, from 1.
    state: TaskState
    attempts: int
    reason: str
    parameters: dict[str, float]


class RunningSimulation(Record):
    """A simulation that has reported its progress.

    Attributes
    ----------
    suspended
        Its volunteer, or their preferences, have paused it.
    """

    point_id: int
    point: str
    job: str
    realisation: int  # From 1.
    host: int
    fraction_done: float
    suspended: bool


def tier_progress(db: Db, *, scheduled: bool = True) -> tuple[TierProgress, ...]:
    """Count the tasks of each tier and job.

    Unless the folder is `scheduled`, none counts as running, whatever leases a killed scheduler
    left.
    """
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
    """Add up the counts of these tiers."""
    return TaskCounts.of(
        {state: sum(getattr(t.tasks, state) for t in tiers) for state in TaskState}
    )


def cost_left(tiers: tuple[TierProgress, ...], jobs: Mapping[str, PinnedJob]) -> float:
    """The cost, in seconds of a typical core, of these tiers' unfinished tasks."""
    return sum(row.tasks.unfinished * jobs[row.job].cost for row in tiers)


def cost_under_way(db: Db) -> float:
    """The part of `cost_left` that running simulations have behind them."""
    jobs = pinned_jobs(db)
    rows = db.execute(
        "SELECT job, max(progress) FROM attempts INDEXED BY attempts_open JOIN tasks "
        "ON tasks.id = task_id WHERE attempts.state = 'open' AND progress NOT NULL GROUP BY task_id"
    )
    return sum(jobs[job].cost * fraction for job, fraction in rows)


def work_done(db: Db) -> tuple[int, float]:
    """How many jobs have run to a result or a failure, replicas included, and their seconds."""
    query = "SELECT count(*), total(seconds) FROM attempts WHERE state IN ('delivered', 'failed')"
    runs, seconds = db.execute(query).fetchone()
    return runs, seconds


def seconds_left(db: Db, begun: float, left: float, now: float) -> float | None:
    """Estimate the time to finish from the recent rate of work, if there is one.

    `begun` and `left` are the costs behind and ahead of the unfinished tasks.
    """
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
    """The simulations under way."""
    rows = db.execute(
        "SELECT point_id, points.name AS point, job, realisation + 1 AS realisation, "
        "host_id AS host, progress AS fraction_done, "
        "json_extract(abilities, '$.cores') IS 0 AS suspended "
        "FROM attempts INDEXED BY attempts_open JOIN hosts ON hosts.id = host_id "
        "JOIN tasks ON tasks.id = task_id JOIN points ON points.id = point_id "
        "WHERE attempts.state = 'open' AND progress NOT NULL LIMIT ?",
        [_MAX_LISTED],
    )
    return tuple(RunningSimulation(**row) for row in rows)


def setbacks(db: Db) -> tuple[Setback, ...]:
    """The tasks that failed or that physics forbids, with those that failed of themselves first."""
    jobs, listed = pinned_jobs(db), []
    for row in db.execute(
        "SELECT point_id, name AS point, job, realisation, state, failures AS attempts, reason, "
        "parameters FROM tasks JOIN points ON points.id = point_id "
        "WHERE state IN ('failed', 'forbidden') ORDER BY state, NOT failures, tasks.tier LIMIT ?",
        [_MAX_LISTED],
    ):
        run = row["realisation"] + 1 if jobs[row["job"]].job.is_simulation else None
        fields = dict(row, realisation=run, parameters=json.loads(row["parameters"]))
        listed.append(Setback(**fields))
    return tuple(listed)


def finished_tasks(db: Db) -> set[int]:
    """The ids of the tasks that are done."""
    return {task for (task,) in db.execute("SELECT id FROM tasks WHERE state = 'done'")}


def any_finished_since(db: Db, moment: float) -> bool:
    """Whether a task has finished after this time."""
    return db.execute("SELECT 1 FROM tasks WHERE done_at > ?", [moment]).fetchone() is not None
