"""Find tasks that want work, and change what is asked of tasks."""

import heapq
import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from emuherd_coordinator.ledger.crowd.hosts import Host
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.settlement import settle
from emuherd_coordinator.ledger.states import Wants

#: A condition on tasks that want a trusted host: an invited volunteer's replica would do as well.
_OPEN_TO_INVITED = """
    invited_check AND NOT spot_check AND NOT failures AND NOT EXISTS (
        SELECT 1 FROM results JOIN hosts ON hosts.id = host_id
        JOIN volunteers ON volunteers.id = volunteer_id
        WHERE task_id = tasks.id AND standing != 'withdrawn' AND key IS NULL AND NOT doubted
    )
"""


@dataclass(frozen=True, order=True)
class ReadyTask:
    """A task that can be leased. These sort in the order in which they are handed out."""

    tier: int
    id: int
    job: str


def candidates(
    db: Db,
    host: Host,
    jobs: Iterable[str],
    wants: Sequence[Wants],
    limit: int,
    only: Collection[int] | None = None,
) -> Iterator[ReadyTask]:
    """The tasks that this host may take, lowest tier first.

    No volunteer replicates their own work.
    """
    invited = f"(SELECT key IS NULL FROM volunteers WHERE id = ?3) AND {_OPEN_TO_INVITED}"
    allowed = "1" if host.trusted else f"wants != 'trusted' OR {invited}"
    query = f"""
        SELECT tier, id, job FROM tasks WHERE job = ?1 AND wants = ?2
        AND ({allowed})
        AND (?5 IS NULL OR id IN (SELECT value FROM json_each(?5))) AND NOT EXISTS (
            SELECT 1 FROM attempts JOIN hosts ON hosts.id = attempts.host_id
            LEFT JOIN results ON attempt_id = attempts.id
            WHERE attempts.task_id = tasks.id AND volunteer_id = ?3
            AND (attempts.state = 'open' OR standing != 'withdrawn')
        ) ORDER BY tier, id LIMIT ?4
    """
    chosen = None if only is None else json.dumps(list(only))

    def ready(job: str, want: Wants) -> list[ReadyTask]:
        rows = db.execute(query, [job, want, host.volunteer_id, limit, chosen])
        return [ReadyTask(*row) for row in rows]

    return heapq.merge(*(ready(job, want) for job in jobs for want in wants))


def has_checks_for_invited(db: Db, job: str) -> bool:
    """Whether any of a job's waiting checks could be made by an invited volunteer."""
    query = f"SELECT 1 FROM tasks WHERE job = ? AND wants = 'trusted' AND {_OPEN_TO_INVITED}"
    return db.execute(query, [job]).fetchone() is not None


def wanted_counts(db: Db) -> Counter[tuple[str, Wants]]:
    """How many tasks wait to be leased, by job and kind of attempt.

    Stragglers don't count, as they are running already and only want a second host.
    """

    def counts(condition: str) -> Counter[tuple[str, Wants]]:
        rows = db.execute(f"SELECT job, wants, count(*) FROM tasks WHERE {condition} GROUP BY 1, 2")
        return Counter({(job, Wants(wants)): count for job, wants, count in rows})

    return counts("wants IS NOT NULL") - counts("state = 'running' AND +wants IS NOT NULL")


def count_wanting(db: Db, job: str, wants: Wants, at_most: int) -> int:
    """How many of a job's tasks wait for this kind of attempt, counting up to `at_most`."""
    query = "SELECT count(*) FROM (SELECT 1 FROM tasks WHERE job = ? AND wants = ? LIMIT ?)"
    return db.execute(query, [job, wants, at_most]).fetchone()[0]


def unfinished_at(db: Db, point_ids: Iterable[int]) -> list[int]:
    """The ids of the queued and running tasks at these points."""
    unfinished = "point_id = ? AND +state IN ('queued', 'running')"
    return [task for point in point_ids for task in _ids(db, unfinished, point)]


def count_failed_at(db: Db, point_ids: Iterable[int]) -> int:
    """How many tasks have failed at these points."""
    return sum(len(_ids(db, "point_id = ? AND +state = 'failed'", point)) for point in point_ids)


def stalled_points(db: Db) -> set[int]:
    """The points with a task that will give no result unless the owner steps in."""
    rows = db.execute(
        "SELECT point_id FROM tasks WHERE state IN ('failed', 'forbidden', 'cancelled')"
    )
    return {point for (point,) in rows}


def inputs_of(db: Db, task_id: int) -> list[int]:
    """The ids of the tasks whose results this task reads."""
    return _ids(db, "id IN (SELECT input_id FROM task_inputs WHERE task_id = ?)", task_id)


def count_unfinished(db: Db, task_ids: Iterable[int]) -> int:
    """How many of these tasks are queued or running."""
    unfinished = "id = ? AND state IN ('queued', 'running')"
    return sum(len(_ids(db, unfinished, task)) for task in task_ids)


def has_unfinished(db: Db, job: str, among: Collection[int] | None = None) -> bool:
    """Whether a job has a queued or running task, among these if any are given."""
    query = "SELECT id FROM tasks WHERE state IN ('queued', 'running') AND job = ?"
    return any(among is None or task in among for (task,) in db.execute(query, [job]))


def checks_waiting(db: Db, job: str, host_id: int) -> int:
    """How many of this host's pending results wait for a trusted host.

    It starts from the host's results, as a large crowd's waiting checks can be tens of thousands.
    """
    return db.execute(
        "SELECT count(*) FROM results CROSS JOIN tasks ON tasks.id = task_id "
        "WHERE host_id = ? AND standing = 'pending' AND job = ? AND wants = 'trusted'",
        [host_id, job],
    ).fetchone()[0]


def note_failure(db: Db, task_id: int, reason: str, *, trusted: bool) -> bool:
    """Count a failure. Returns True if it is the task's first, so that the host may be to blame."""
    first = bool(_ids(db, "id = ? AND last_failure IS NULL", task_id))
    db.execute(
        "UPDATE tasks SET failures = failures + 1, trusted_failures = trusted_failures + ?, "
        "last_failure = ? WHERE id = ?",
        [trusted, reason, task_id],
    )
    return first


def order_spot_checks(db: Db, task_ids: Sequence[int], now: float) -> None:
    """Have a trusted host compute these tasks.

    An outdated job's are skipped: nobody could make the check, and its result would be out of use.
    """
    outdated = json.dumps([name for name, job in pinned_jobs(db).items() if job.outdated])
    db.executemany(
        "UPDATE tasks SET spot_check = 1 "
        "WHERE id = ? AND job NOT IN (SELECT value FROM json_each(?))",
        [(task, outdated) for task in task_ids],
    )
    settle(db, task_ids, now)


def duplicate_stragglers(db: Db, now: float) -> None:
    """Let a second host try overdue tasks, in tiers that have little else left to hand out."""
    overdue = db.execute(
        "SELECT DISTINCT tasks.id, tier FROM attempts INDEXED BY attempts_open "
        "JOIN tasks ON tasks.id = task_id "
        "WHERE attempts.state = 'open' AND due < ? AND NOT hurried",
        [now],
    ).fetchall()
    ending = {tier for tier in {tier for _, tier in overdue} if _nearly_done(db, tier)}
    _change(db, "hurried = 1", [task for task, tier in overdue if tier in ending], now)


def retry_failed(db: Db, now: float) -> int:
    """Queue every failed task again with fresh attempts, and return how many there were."""
    failed = _ids(db, "state = 'failed'")
    return _change(db, "failures = 0, trusted_failures = 0", failed, now)


def cancel_tier(db: Db, tier: int, now: float) -> int:
    """Cancel a tier's unfinished tasks, and return how many there were."""
    unfinished = _ids(db, "state IN ('queued', 'running') AND tier = ?", tier)
    return _change(db, "cancelled = 1", unfinished, now)


def uncancel(db: Db, point_ids: Iterable[int], now: float) -> int:
    """Queue the cancelled tasks at these points again, and return how many there were."""
    condition = "point_id = ? AND cancelled"
    cancelled = [task for point in point_ids for task in _ids(db, condition, point)]
    return _change(db, "cancelled = 0", cancelled, now)


def resettle_unfinished(db: Db, now: float) -> None:
    """Settle tasks again, after the rules for attempts or replication have changed."""
    settle(db, _ids(db, "state IN ('queued', 'running', 'failed')"), now)


def _nearly_done(db: Db, tier: int) -> bool:
    """Whether a tier has few queued tasks. Four for each running one may only be waiting for it."""
    count = "SELECT count(*) FROM (SELECT 1 FROM tasks WHERE state = ? AND tier = ? LIMIT ?)"
    (running,) = db.execute(count, ["running", tier, -1]).fetchone()
    (queued,) = db.execute(count, ["queued", tier, 4 * running + 1]).fetchone()
    return bool(queued <= 4 * running)


def _ids(db: Db, condition: str, *values: int) -> list[int]:
    return [row[0] for row in db.execute(f"SELECT id FROM tasks WHERE {condition}", values)]


def _change(db: Db, assignment: str, task_ids: Sequence[int], now: float) -> int:
    db.executemany(f"UPDATE tasks SET {assignment} WHERE id = ?", [(task,) for task in task_ids])
    settle(db, task_ids, now)
    return len(task_ids)
