"""Leases: tasks given to one host until a deadline. They expire in `scheduling.lease_expiry`."""

import json
import secrets
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from emuherd.jobs.simulations.devices import DeviceName
from emuherd.protocol.work import Assignment, Lease
from emuherd_coordinator.ledger.crowd.hosts import SILENCE
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.settlement import settle


@dataclass(frozen=True)
class OpenLease:
    """A lease that is offered or claimed.

    Attributes
    ----------
    seconds
        How long its host should take.
    simulating
        A simulation in it has reported progress.
    """

    id: str
    host_id: int
    offered_at: float
    claimed_at: float | None
    seconds: float
    deadline: float
    simulating: bool


def open_leases(db: Db, host_id: int | None = None) -> list[OpenLease]:
    """Every lease that isn't closed, or only one host's."""
    return _open(db, "1") if host_id is None else _open(db, "host_id = ?", host_id)


def unclaimed_leases(db: Db, offered_before: float) -> list[OpenLease]:
    """All unclaimed leases of each host that has left one unclaimed since that time."""
    unclaimed = "state != 'closed' AND claimed_at IS NULL"
    late = f"SELECT host_id FROM leases WHERE {unclaimed} AND offered_at < ?"
    return _open(db, f"{unclaimed} AND host_id IN ({late})", offered_before)


def leases_at_risk(db: Db, now: float) -> list[OpenLease]:
    """The leases that are past their deadline, long unclaimed, or on a host that isn't online."""
    away = (
        "SELECT 1 FROM hosts WHERE id = host_id AND (state != 'active' OR seen_at IS NULL "
        "OR seen_at <= ?1 - silence OR json_extract(abilities, '$.stopping'))"
    )
    condition = f"deadline < ?1 OR (claimed_at IS NULL AND offered_at < ?2) OR EXISTS ({away})"
    return _open(db, condition, now, now - SILENCE)


def _open(db: Db, condition: str, *values: float) -> list[OpenLease]:
    rows = db.execute(
        "SELECT id, host_id, offered_at, claimed_at, seconds, deadline, EXISTS ("
        "SELECT 1 FROM attempts WHERE lease_id = leases.id AND progress NOT NULL) FROM leases "
        f"WHERE state != 'closed' AND ({condition})",
        values,
    )
    return [OpenLease(*row) for row in rows]


def gpu_leases_by_job(db: Db, host_id: int) -> Counter[str]:
    """How many of the open leases for a host's GPUs hold a task of each job."""
    query = """
        SELECT job, count(DISTINCT leases.id) FROM leases INDEXED BY leases_on_gpus
        CROSS JOIN attempts ON lease_id = leases.id CROSS JOIN tasks ON tasks.id = task_id
        WHERE leases.host_id = ? AND leases.state != 'closed' AND leases.device = 'cuda'
        AND +attempts.state = 'open' GROUP BY job
    """
    return Counter(dict(db.execute(query, [host_id]).fetchall()))


def offer_lease(
    db: Db,
    host_id: int,
    task_ids: Sequence[int],
    seconds: float,
    due: float,
    deadline: float,
    now: float,
    device: DeviceName = "cpu",
) -> str:
    """Make a lease of these tasks, and return its id.

    After `due` a second host may try its tasks, and after `deadline` it is taken back.
    """
    lease_id = secrets.token_hex(16)
    db.execute(
        "INSERT INTO leases VALUES (?, ?, 'offered', ?, NULL, ?, ?, ?)",
        [lease_id, host_id, now, seconds, deadline, device],
    )
    db.executemany(
        "INSERT INTO attempts (lease_id, task_id, host_id, state, due) VALUES (?, ?, ?, 'open', ?)",
        [(lease_id, task_id, host_id, due) for task_id in task_ids],
    )
    settle(db, task_ids, now)
    return lease_id


def claim_lease(db: Db, lease_id: str, host_id: int, now: float) -> Lease | None:
    """Hand over a lease's work: once only, and only to the host that it was offered to."""
    if not db.execute(
        "UPDATE leases SET state = 'claimed', claimed_at = ? "
        "WHERE id = ? AND host_id = ? AND state = 'offered'",
        [now, lease_id, host_id],
    ).rowcount:
        return None
    jobs = pinned_jobs(db)
    rows = db.execute(
        "SELECT attempts.id, task_id, job, realisation, parameters FROM attempts "
        "JOIN tasks ON tasks.id = task_id JOIN points ON points.id = point_id "
        "WHERE lease_id = ? AND +attempts.state = 'open' ORDER BY attempts.id",
        [lease_id],
    ).fetchall()
    assignments = [
        Assignment(
            attempt=attempt,
            job=jobs[job].job,
            parameters=json.loads(parameters),
            inputs=input_digests(db, task_id),
            limits=jobs[job].limits,
            realisation=realisation,
        )
        for attempt, task_id, job, realisation, parameters in rows
    ]
    (device,) = db.execute("SELECT device FROM leases WHERE id = ?", [lease_id]).fetchone()
    return Lease(id=lease_id, assignments=tuple(assignments), device=device)


def input_digests(db: Db, task_id: int) -> tuple[str, ...]:
    """The digests of the results that a task reads, in the order of its job's needs."""
    rows = db.execute(
        "SELECT digest FROM task_inputs JOIN tasks ON tasks.id = input_id "
        "JOIN results ON results.id = coalesce(kept_id, result_id) "
        "WHERE task_inputs.task_id = ? ORDER BY position",
        [task_id],
    )
    return tuple(row[0] for row in rows)


def readable_inputs(db: Db, lease_id: str, host_id: int) -> set[str]:
    """The digests of the results that a lease lets its host read: only its tasks' inputs."""
    rows = db.execute(
        "SELECT task_id FROM attempts "
        "WHERE lease_id = ? AND +host_id = ? AND +state IN ('open', 'lost')",
        [lease_id, host_id],
    ).fetchall()
    return {digest for (task_id,) in rows for digest in input_digests(db, task_id)}


def clamp_future_times(db: Db, now: float) -> None:
    """Restart from now the leases that were dated by a clock that has since been set back."""
    ahead = "state != 'closed' AND max(offered_at, coalesce(claimed_at, 0)) > ?1 + 1"
    rows = db.execute(f"SELECT id, offered_at - ?1 FROM leases WHERE {ahead}", [now]).fetchall()
    for lease, lead in rows:
        db.execute("UPDATE attempts SET due = due - ? WHERE lease_id = ?", [lead, lease])
        db.execute(
            "UPDATE leases SET deadline = deadline - offered_at + ?1, offered_at = ?1, "
            "claimed_at = min(claimed_at, ?1) WHERE id = ?2",
            [now, lease],
        )


def take_back(db: Db, lease_ids: Iterable[str], now: float) -> None:
    """Close these leases, and queue their tasks again. That doesn't count as a failure."""
    tasks, held = [], "lease_id = ? AND +state = 'open'"
    for lease_id in lease_ids:
        rows = db.execute(f"SELECT task_id FROM attempts WHERE {held}", [lease_id])
        tasks += [row[0] for row in rows]
        query = f"UPDATE attempts SET state = 'lost', ended_at = ? WHERE {held}"
        db.execute(query, [now, lease_id])
        db.execute("UPDATE leases SET state = 'closed' WHERE id = ?", [lease_id])
    settle(db, tasks, now)
