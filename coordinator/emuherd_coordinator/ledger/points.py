"""Points, and the tasks that each one brings."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass

from emuherd.parameters import Point
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.settlement import settle
from emuherd_coordinator.ledger.states import Role, TaskState

#: Hold-out points have this tier, which also puts them first in the queue.
HOLDOUT_TIER = 0


@dataclass(frozen=True)
class DesignPoint:
    name: str
    tier: int
    origin: str
    values: Point

    @property
    def role(self) -> Role:
        return Role.HOLDOUT if self.tier == HOLDOUT_TIER else Role.TRAINING

    @classmethod
    def from_row(cls, row: sqlite3.Row) -> "DesignPoint":
        return cls(row["name"], row["tier"], row["origin"], json.loads(row["parameters"]))


def all_points(db: Db) -> dict[int, DesignPoint]:
    rows = db.execute("SELECT * FROM points ORDER BY id")
    return {row["id"]: DesignPoint.from_row(row) for row in rows}


def last_tier(db: Db) -> int | None:
    """None until something has been submitted."""
    return db.execute("SELECT max(tier) FROM points").fetchone()[0]


def add_points(db: Db, points: Iterable[DesignPoint]) -> None:
    db.executemany(
        "INSERT INTO points (name, tier, role, origin, parameters) VALUES (?, ?, ?, ?, ?)",
        ((p.name, p.tier, p.role, p.origin, json.dumps(p.values)) for p in points),
    )


def add_missing_tasks(db: Db, now: float) -> None:
    """Give every point a task for every job."""
    jobs = pinned_jobs(db)
    lacking = db.execute(
        "SELECT * FROM points WHERE (SELECT count(*) FROM tasks WHERE point_id = points.id) < ?",
        [len(jobs)],
    ).fetchall()
    added = []
    for point in lacking:
        values = json.loads(point["parameters"])
        tasks = dict(db.execute("SELECT job, id FROM tasks WHERE point_id = ?", [point["id"]]))
        for name, pinned in jobs.items():
            if name in tasks:
                continue
            forbidden = pinned.job.forbids(values)
            state = TaskState.FORBIDDEN if forbidden else TaskState.QUEUED
            tasks[name] = db.execute(
                "INSERT INTO tasks (point_id, job, tier, state, reason, cancelled) "
                "SELECT ?1, ?2, ?3, ?4, ?5, total(cancelled) > 0 FROM tasks WHERE point_id = ?1",
                [point["id"], name, point["tier"], state, forbidden],
            ).lastrowid
            db.executemany(
                "INSERT INTO task_inputs VALUES (?, ?, ?)",
                [(tasks[name], place, tasks[need]) for place, need in enumerate(pinned.needs)],
            )
            added.append(tasks[name])
    settle(db, added, now)
