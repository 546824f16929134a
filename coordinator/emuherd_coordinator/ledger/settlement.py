"""Work out each task's state from its inputs, attempts and results.

Whatever changes one of those calls `settle`, and nothing else writes a task's state. So there is
one place where states are decided, and settling twice changes nothing.
"""

import sqlite3
from collections import deque
from collections.abc import Iterable, Mapping

from emuherd_coordinator.campaign.settings import Replication
from emuherd_coordinator.ledger import attempts, results
from emuherd_coordinator.ledger.crowd import suspicion, trust
from emuherd_coordinator.ledger.crowd.verdicts import Verdict, judge
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import PinnedJob, pinned_jobs
from emuherd_coordinator.ledger.states import TaskState, Wants
from emuherd_coordinator.ledger.stored_values import REPLICATION


def settle(db: Db, task_ids: Iterable[int], now: float) -> None:
    """Settle these tasks, and every task that their new states bear on."""
    if not (waiting := deque(task_ids)):
        return
    jobs, policy = pinned_jobs(db), REPLICATION.get(db)
    while waiting:
        waiting.extend(_settle_one(db, waiting.popleft(), jobs, policy, now))


def _settle_one(
    db: Db, task_id: int, jobs: Mapping[str, PinnedJob], policy: Replication, now: float
) -> list[int]:
    task = db.execute("SELECT * FROM tasks WHERE id = ?", [task_id]).fetchone()
    if task["state"] == TaskState.FORBIDDEN:
        return []
    job = jobs[task["job"]]
    replicas, disputes = results.live_replicas(db, task_id)
    invited = any(replica.invited and not replica.doubted for replica in replicas)
    checked = task["spot_check"] or (task["invited_check"] and not invited)
    verdict = judge(replicas, disputes, policy, spot_check=bool(checked))
    to_settle = _apply_verdict(db, verdict, task, job.cost, now)

    # The result in use stays while it is live, so that what was built on it stands. Only a
    # trusted host's replaces it, or a forgery within the tolerance would count as verified.
    kept = {
        replica.id: replica
        for replica in replicas
        if replica not in (*verdict.wrong, *verdict.discredited)
    }
    in_use, best = kept.get(task["result_id"]), next(iter(verdict.valid), None)
    if in_use and best and best.trusted and not in_use.trusted:
        results.replace_as_input(db, in_use.id, best.id)
        in_use = best
    in_use = in_use or best
    result_id = in_use.id if in_use else None

    state, wants, reason = _state(db, task, verdict, job, policy)
    if state == TaskState.FAILED and not verdict.valid:
        for unconfirmed in kept:
            to_settle += results.withdraw(db, unconfirmed, "it could not be confirmed", now)
        result_id = None
    if not state.unfinished:
        attempts.void_attempts(db, task_id, now)
    done_at = (task["done_at"] or now) if state == TaskState.DONE else None
    db.execute(  # Only a running task can stay overdue, which is the column `hurried`.
        "UPDATE tasks SET state = ?, wants = ?, reason = ?, result_id = ?, done_at = ?, "
        "hurried = hurried AND ? WHERE id = ?",
        [state, wants, reason, result_id, done_at, state == TaskState.RUNNING, task_id],
    )
    if state != task["state"] or result_id != task["result_id"]:
        dependents = db.execute("SELECT task_id FROM task_inputs WHERE input_id = ?", [task_id])
        to_settle += [row[0] for row in dependents]
    return to_settle


def _apply_verdict(
    db: Db, verdict: Verdict, task: sqlite3.Row, cost: float, now: float
) -> list[int]:
    to_settle = []
    for replica in verdict.discredited:
        reason = "nobody confirms it, and its host was caught or banned"
        to_settle += results.withdraw(db, replica.id, reason, now)
    for replica in verdict.wrong:
        to_settle += results.withdraw(db, replica.id, "it disagrees with the accepted result", now)
        if replica.trusted:
            continue
        if results.is_excused(db, task["id"], (verdict.valid[0].id, replica.id)):
            to_settle += suspicion.reset_trust(db, replica.host)
        else:
            trust.strike(db, replica.host)
            to_settle += suspicion.doubt_host(db, replica.host)
    for replica in verdict.valid:
        confirming = [
            r for r in verdict.valid if r.volunteer != replica.volunteer and not r.doubted
        ]
        results.accept(db, replica, task["job"], cost, now, confirming)
    return to_settle


def _state(
    db: Db, task: sqlite3.Row, verdict: Verdict, job: PinnedJob, policy: Replication
) -> tuple[TaskState, Wants | None, str | None]:
    inputs = db.execute(
        "SELECT state, job FROM task_inputs JOIN tasks ON id = input_id "
        "WHERE task_id = ? AND state != 'done'",
        [task["id"]],
    ).fetchall()
    if verdict.valid and not inputs:
        return TaskState.DONE, None, None
    if task["cancelled"] or any(row["state"] == TaskState.CANCELLED for row in inputs):
        return TaskState.CANCELLED, None, None
    for row in inputs:
        if row["state"] == TaskState.FAILED:
            return TaskState.FAILED, None, f"its input '{row['job']}' failed"
    if inputs:
        return TaskState.QUEUED, None, None

    # Untrusted hosts alone can't fail a task: its last attempts go to a trusted host.
    failure_confirmed = task["trusted_failures"] >= min(job.attempts, 2) or not policy.spot_checks
    if task["failures"] >= job.attempts and failure_confirmed:
        return TaskState.FAILED, None, task["last_failure"]
    needs_trusted = task["failures"] >= max(job.attempts - 1, 1) and not failure_confirmed
    wants = Wants.TRUSTED if needs_trusted else verdict.wants
    running = attempts.open_count(db, task["id"])
    state = TaskState.RUNNING if running else TaskState.QUEUED
    max_hosts = 2 if task["hurried"] else 1  # That column says that the task is overdue.
    return state, wants if running < max_hosts else None, None
