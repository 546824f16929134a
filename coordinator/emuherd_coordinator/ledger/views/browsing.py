"""Rows for the dashboard and its API: points, tasks, attempts, disputes and training sets."""

import json
import sqlite3
from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array
from emuherd.parameters import Point
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import pinned_jobs

#: A point shows the most severe state among its tasks, which is the latest in this list.
SEVERITY = ("done", "cancelled", "queued", "running", "forbidden", "failed")

_POINTS = (
    "SELECT id, name, tier, parameters, "
    "(SELECT group_concat(state) FROM tasks WHERE point_id = points.id) FROM points"
)
_ATTEMPTS = """
    SELECT point_id, points.name, job, realisation, attempts.host_id, hosts.name, attempts.state,
        offered_at, attempts.seconds, failure, standing, withdrawn_for, digest, results.device
    FROM attempts JOIN tasks ON tasks.id = attempts.task_id JOIN points ON points.id = point_id
    JOIN hosts ON hosts.id = attempts.host_id JOIN leases ON leases.id = lease_id
    LEFT JOIN results ON attempt_id = attempts.id
"""
_DISPUTES = """
    SELECT task_id, point_id, name, job, output, max(difference), state = 'done'
    FROM disputes JOIN tasks ON tasks.id = task_id JOIN points ON points.id = point_id
"""
_IN_VERSION = (
    "id IN (SELECT point_id FROM emulator_results JOIN results ON results.id = "
    "emulator_results.result_id JOIN tasks ON tasks.id = task_id WHERE version = ?)"
)
_SHORTEST_SPAN, _LONGEST_SPAN = 300.0, 30 * 86_400.0


@dataclass(frozen=True)
class PointRow:
    """A point, with the most severe state among its tasks."""

    id: int
    name: str
    tier: int
    parameters: Point
    state: str


@dataclass(frozen=True)
class AttemptRow:
    """An attempt, with its point, its host and any result that it gave."""

    point: int
    point_name: str
    job: str
    realisation: int | None
    host: int
    host_name: str
    state: str
    offered_at: float
    seconds: float | None
    failure: str | None
    standing: str | None
    withdrawn_for: str | None
    digest: str | None
    device: str | None


@dataclass(frozen=True)
class TaskRow:
    """A task, with its latest attempts.

    Attributes
    ----------
    realisation
        Which run of a simulation it is, from 0.
    digest
        The digest of the result in use, once the task is done.
    """

    id: int
    job: str
    realisation: int | None
    needs: tuple[str, ...]
    state: str
    wants: str | None
    reason: str | None
    digest: str | None
    disputed: bool
    attempts: list[AttemptRow]


@dataclass(frozen=True)
class DisputeRow:
    """A task whose replicas disagreed, with their largest fractional difference."""

    task: int
    point: int
    point_name: str
    job: str
    output: str
    difference: float
    settled: bool


def points_after(db: Db, after: int, most: int) -> list[PointRow]:
    """Up to `most` points whose ids follow `after`. With -1, all of them."""
    return _points(db.execute(f"{_POINTS} WHERE id > ? ORDER BY id LIMIT ?", [after, most]))


def find_point(db: Db, number: int) -> PointRow | None:
    """The point with this id, if there is one."""
    return next(iter(_points(db.execute(f"{_POINTS} WHERE id = ?", [number]))), None)


def sample_points(db: Db, most: int) -> tuple[int, list[PointRow]]:
    """The number of points, and about `most` of them, with failed and forbidden ones added."""
    total = db.execute("SELECT count(*) FROM points").fetchone()[0]
    # At random, as a stride would pick a pattern out of a Sobol sequence.
    chosen = (1 + np.random.default_rng(0).permutation(total)[:most]).tolist()
    troubled = "SELECT point_id FROM tasks WHERE state IN ('failed', 'forbidden') LIMIT ?"
    chosen += [row[0] for row in db.execute(troubled, [most])]
    query = f"{_POINTS} WHERE id IN (SELECT value FROM json_each(?))"
    return total, _points(db.execute(query, [json.dumps(chosen)]))


def reasons_by_point(db: Db) -> dict[int, str]:
    """Why each point lacks a result. It is the first job's reason, as later ones only follow."""
    return dict(db.execute("SELECT point_id, reason FROM tasks WHERE reason NOT NULL ORDER BY -id"))


def point_tasks(db: Db, number: int) -> list[TaskRow]:
    """The tasks of the point with this id."""
    jobs = pinned_jobs(db)
    rows = db.execute(
        "SELECT tasks.id, job, realisation, state, wants, reason, "
        "CASE state WHEN 'done' THEN digest END, "
        "EXISTS (SELECT 1 FROM disputes WHERE disputes.task_id = tasks.id) "
        "FROM tasks LEFT JOIN results ON results.id = result_id WHERE point_id = ? ORDER BY 1",
        [number],
    ).fetchall()
    which = "attempts.task_id = ? ORDER BY attempts.id DESC LIMIT 50"
    tasks = []
    for task, job, realisation, state, wants, reason, digest, disputed in rows:
        identity = task, job, realisation if jobs[job].job.is_simulation else None, jobs[job].needs
        attempts = _attempts(db, which, task)[::-1]
        tasks.append(TaskRow(*identity, state, wants, reason, digest, bool(disputed), attempts))
    return tasks


def host_attempts(db: Db, host: int, most: int) -> list[AttemptRow]:
    """A host's latest attempts, newest first."""
    latest = "SELECT id FROM attempts WHERE host_id = ? ORDER BY id DESC LIMIT ?"
    return _attempts(db, f"attempts.id IN ({latest}) ORDER BY attempts.id DESC", host, most)


def caught_host_count(db: Db) -> int:
    """How many hosts have a strike, and still take part."""
    return db.execute("SELECT count(*) FROM hosts WHERE strikes AND state = 'active'").fetchone()[0]


def open_dispute_count(db: Db) -> int:
    """How many unfinished tasks have replicas that disagree."""
    query = "SELECT count(DISTINCT task_id) FROM disputes CROSS JOIN tasks ON tasks.id = task_id"
    return db.execute(f"{query} WHERE state IN ('queued', 'running')").fetchone()[0]


def latest_disputes(db: Db, most: int) -> list[DisputeRow]:
    """The latest disputes, with the unsettled ones first."""
    rows = db.execute(f"{_DISPUTES} GROUP BY task_id ORDER BY 7, task_id DESC LIMIT ?", [most])
    return [DisputeRow(*row) for row in rows]


def find_dispute(db: Db, task: int) -> DisputeRow | None:
    """A task's dispute, if it has had one."""
    row = db.execute(f"{_DISPUTES} WHERE task_id = ? GROUP BY task_id", [task]).fetchone()
    return DisputeRow(*row) if row else None


def disputed_replicas(db: Db, task: int) -> list[AttemptRow]:
    """The attempts that gave a task's results, with an accepted one first."""
    which = "attempts.task_id = ? AND digest NOT NULL ORDER BY standing, attempts.id LIMIT 12"
    return _attempts(db, which, task)


def version_points(db: Db, version: int) -> list[PointRow]:
    """The points, hold-out included, that a version was made from."""
    return _points(db.execute(f"{_POINTS} WHERE {_IN_VERSION} ORDER BY id", [version]))


def version_tiers(db: Db, version: int) -> dict[int, int]:
    """How many points of each tier a version was made from."""
    query = f"SELECT tier, count(*) FROM points WHERE {_IN_VERSION} GROUP BY tier"
    return dict(db.execute(query, [version]))


def finishes_over_time(db: Db, now: float, bins: int) -> tuple[float, Array]:
    """A span of seconds up to now, and how many tasks finished in each equal part of it."""
    first = db.execute("SELECT min(done_at) FROM tasks WHERE done_at NOT NULL").fetchone()[0]
    span = min(max(now - (first or now), _SHORTEST_SPAN), _LONGEST_SPAN) * 1.001
    edges = np.linspace(now - span, now, bins + 1).tolist()
    count = "SELECT count(*) FROM tasks WHERE done_at > ? AND done_at <= ?"
    return span, np.array([db.execute(count, edges[i : i + 2]).fetchone()[0] for i in range(bins)])


def _points(rows: sqlite3.Cursor) -> list[PointRow]:
    return [
        PointRow(number, name, tier, json.loads(values), max(states.split(","), key=SEVERITY.index))
        for number, name, tier, values, states in rows
    ]


def _attempts(db: Db, which: str, *values: int) -> list[AttemptRow]:
    jobs = pinned_jobs(db)
    return [
        AttemptRow(point, name, job, realisation if jobs[job].job.is_simulation else None, *rest)
        for point, name, job, realisation, *rest in db.execute(f"{_ATTEMPTS} WHERE {which}", values)
    ]
