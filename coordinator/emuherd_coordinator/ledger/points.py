"""Points, and the tasks that each one brings."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from emuherd.errors import InputError
from emuherd.parameters import Point
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import PinnedJob, pinned_jobs
from emuherd_coordinator.ledger.settlement import settle
from emuherd_coordinator.ledger.states import Role, TaskState

#: Points that aren't for training have these tiers, which also put them first in the queue.
HOLDOUT_TIER, VERIFICATION_TIER = 0, -1
#: The origin of points that were drawn around the likelihood's peak.
NEAR_PEAK = "refine"
#: The origin of points that were drawn from an analysis's posterior.
POSTERIOR = "posterior"


@dataclass(frozen=True, slots=True)
class DesignPoint:
    """A point of the campaign. Its `origin` says what submitted it, such as "design"."""

    name: str
    tier: int
    origin: str
    values: Point

    @property
    def role(self) -> Role:
        """What the point is for, which follows from its tier."""
        roles = {HOLDOUT_TIER: Role.HOLDOUT, VERIFICATION_TIER: Role.VERIFICATION}
        return roles.get(self.tier, Role.TRAINING)

    @classmethod
    def from_row(cls, row: sqlite3.Row) -> "DesignPoint":
        """Build a point from its row in the ledger."""
        return cls(row["name"], row["tier"], row["origin"], json.loads(row["parameters"]))


def tier_label(tier: int) -> str:
    """A tier's name for people: its number, "hold-out" or "verification"."""
    return {HOLDOUT_TIER: "hold-out", VERIFICATION_TIER: "verification"}.get(tier, str(tier))


def all_points(db: Db) -> dict[int, DesignPoint]:
    """Every point, by its id, oldest first."""
    rows = db.execute("SELECT * FROM points ORDER BY id")
    return {row["id"]: DesignPoint.from_row(row) for row in rows}


def last_tier(db: Db) -> int | None:
    """The highest tier, or None until a training or hold-out point has been submitted."""
    return db.execute("SELECT max(tier) FROM points WHERE tier >= 0").fetchone()[0]


def add_points(db: Db, points: Iterable[DesignPoint]) -> None:
    """Insert points. `add_missing_tasks` then gives them their tasks."""
    db.executemany(
        "INSERT INTO points (name, tier, role, origin, parameters) VALUES (?, ?, ?, ?, ?)",
        ((p.name, p.tier, p.role, p.origin, json.dumps(p.values)) for p in points),
    )


def add_missing_tasks(db: Db, now: float) -> None:
    """Give every point the tasks of every job that is due there."""
    jobs = pinned_jobs(db)
    rows = db.execute(
        "SELECT *, (SELECT count(*) FROM tasks WHERE point_id = points.id) AS tasks "
        "FROM points ORDER BY id"
    ).fetchall()
    added, most = [], sum(pinned.job.realisations for pinned in jobs.values())
    seen: Counter[Role] = Counter()
    for point in rows:
        seen[role := Role(point["role"])] += 1
        if point["tasks"] < most:
            added += _add_tasks(db, point, _due(jobs, role, seen[role]))
    settle(db, added, now)


def _add_tasks(db: Db, point: sqlite3.Row, jobs: Mapping[str, PinnedJob]) -> list[int]:
    values, added = json.loads(point["parameters"]), []
    tasks = defaultdict(list)
    query = "SELECT job, id FROM tasks WHERE point_id = ? ORDER BY job, realisation"
    for name, task in db.execute(query, [point["id"]]):
        tasks[name].append(task)
    for name, pinned in jobs.items():
        if name in tasks:
            continue
        if pinned.outdated:
            raise InputError(pinned.outdated)
        forbidden = pinned.job.forbids(values)
        state = TaskState.FORBIDDEN if forbidden else TaskState.QUEUED
        inputs = [input_id for need in pinned.needs for input_id in tasks[need]]
        for realisation in range(pinned.job.realisations):
            task = db.execute(
                "INSERT INTO tasks (point_id, job, realisation, tier, state, reason, cancelled) "
                "SELECT ?1, ?2, ?3, ?4, ?5, ?6, total(cancelled) > 0 "
                "FROM tasks WHERE point_id = ?1",
                [point["id"], name, realisation, point["tier"], state, forbidden],
            ).lastrowid
            assert task is not None
            db.executemany(
                "INSERT INTO task_inputs VALUES (?, ?, ?, NULL)",
                [(task, place, input_id) for place, input_id in enumerate(inputs)],
            )
            tasks[name].append(task)
            added.append(task)
    return added


def _due(jobs: Mapping[str, PinnedJob], role: Role, place: int) -> dict[str, PinnedJob]:
    """The jobs to run at the point that has this place, from 1, among those of its role."""
    # A verification uses the correcting job, so it skips a corrected one that no other needs.
    skipped = {job.corrects for job in jobs.values()} - {n for j in jobs.values() for n in j.needs}
    due: dict[str, PinnedJob] = {}
    for name, job in jobs.items():
        if role == Role.VERIFICATION:
            wanted = name not in skipped
        else:
            wanted = job.only is None or place <= job.only.of(role)
        if wanted and due.keys() >= set(job.needs):
            due[name] = job
    return due
