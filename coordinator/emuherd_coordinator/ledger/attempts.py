"""Attempts: one task in one lease. A lease closes with its last open attempt."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from emuherd.protocol.work import Outcome
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.states import AttemptState


@dataclass(frozen=True)
class Attempt:
    """One task in one lease, with its job and its point's parameters."""

    id: int
    lease_id: str
    task_id: int
    host_id: int
    state: str
    job: str
    parameters: str  # JSON

    @property
    def point(self) -> dict[str, float]:
        """The point's parameter values."""
        return json.loads(self.parameters)

    @property
    def awaited(self) -> bool:
        """Whether a result for it would still be taken."""
        return self.state in (AttemptState.OPEN, AttemptState.LOST)


_SELECT = (
    "SELECT attempts.id, lease_id, task_id, host_id, attempts.state, job, parameters "
    "FROM attempts JOIN tasks ON tasks.id = task_id JOIN points ON points.id = point_id "
    "WHERE +host_id = ? AND "
)


def find_attempt(db: Db, attempt_id: int, host_id: int) -> Attempt | None:
    """The attempt with this id, or None unless it was leased to this host."""
    row = db.execute(_SELECT + "attempts.id = ?", [host_id, attempt_id]).fetchone()
    return Attempt(*row) if row else None


def refreshed(db: Db, attempt: Attempt) -> Attempt:
    """The attempt with the state that it has now."""
    (state,) = db.execute("SELECT state FROM attempts WHERE id = ?", [attempt.id]).fetchone()
    return attempt if state == attempt.state else replace(attempt, state=state)


def attempts_of_lease(db: Db, lease_id: str, host_id: int) -> list[Attempt]:
    """Every attempt in a lease, if the lease is this host's."""
    return [Attempt(*row) for row in db.execute(_SELECT + "lease_id = ?", [host_id, lease_id])]


def is_open(db: Db, attempt_id: int) -> bool:
    """Whether a host is still at work on this attempt."""
    query = "SELECT 1 FROM attempts WHERE id = ? AND state = 'open'"
    return db.execute(query, (attempt_id,)).fetchone() is not None


def open_count(db: Db, task_id: int) -> int:
    """How many hosts hold this task now."""
    query = "SELECT count(*) FROM attempts WHERE task_id = ? AND state = 'open'"
    return db.execute(query, [task_id]).fetchone()[0]


def lease_has_failure(db: Db, lease_id: str) -> bool:
    """Whether any attempt in the lease has failed."""
    query = "SELECT 1 FROM attempts WHERE lease_id = ? AND +state = 'failed'"
    return db.execute(query, [lease_id]).fetchone() is not None


def void_attempts_in(db: Db, lease_ids: Collection[str], host_id: int) -> frozenset[int]:
    """The ids of the attempts in a host's leases that are no longer wanted."""
    rows = db.execute(
        "SELECT id FROM attempts WHERE lease_id IN (SELECT value FROM json_each(?)) "
        "AND +host_id = ? AND +state = 'void'",
        [json.dumps(sorted(lease_ids)), host_id],
    )
    return frozenset(row[0] for row in rows)


def latest_seconds(db: Db, job: str, count: int) -> list[float]:
    """The CPU seconds that hosts reported for the latest results of a job."""
    rows = db.execute(
        "SELECT seconds FROM attempts CROSS JOIN tasks ON tasks.id = task_id "
        "WHERE job = ? AND attempts.state = 'delivered' ORDER BY attempts.id DESC LIMIT ?",
        [job, count],
    )
    return [row[0] for row in rows]


def end_attempt(db: Db, attempt: Attempt, outcome: Outcome, now: float) -> None:
    """Record that an attempt has delivered a result or failed."""
    state = AttemptState.FAILED if outcome.failure else AttemptState.DELIVERED
    db.execute(
        "UPDATE attempts SET state = ?, ended_at = ?, seconds = ?, failure = ? WHERE id = ?",
        [state, now, outcome.seconds, outcome.failure, attempt.id],
    )
    _close_if_empty(db, attempt.lease_id)


def note_progress(db: Db, host_id: int, progress: Mapping[int, float]) -> None:
    """Record how far a host says that its simulations are, by attempt.

    That is shown, and can keep a lease open, but never past its deadline.
    """
    db.executemany(
        "UPDATE attempts SET progress = ? WHERE id = ? AND +host_id = ?",
        [(fraction, attempt, host_id) for attempt, fraction in progress.items()],
    )


def void_attempts(db: Db, task_id: int, now: float, host_id: int | None = None) -> None:
    """Cancel a task's awaited attempts, or only one host's. Nothing they deliver is used."""
    for attempt_id, lease_id in db.execute(
        "SELECT id, lease_id FROM attempts "
        "WHERE task_id = ? AND state IN ('open', 'lost') AND host_id = coalesce(?, host_id)",
        [task_id, host_id],
    ).fetchall():
        db.execute(
            "UPDATE attempts SET state = 'void', ended_at = ? WHERE id = ?", [now, attempt_id]
        )
        _close_if_empty(db, lease_id)


def _close_if_empty(db: Db, lease_id: str) -> None:
    db.execute(
        "UPDATE leases SET state = 'closed' WHERE id = ?1 "
        "AND NOT EXISTS (SELECT 1 FROM attempts WHERE lease_id = ?1 AND +state = 'open')",
        [lease_id],
    )
