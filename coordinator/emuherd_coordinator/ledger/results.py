"""Results and their standing. Functions that return task ids leave those to be settled."""

import json
from collections.abc import Mapping, Sequence

from emuherd_coordinator.ledger import attempts, hosts, trust
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.verdicts import Replica

REPLACED = "its input was replaced by a trusted host's"


def add_result(
    db: Db, attempt: attempts.Attempt, digest: str, packages: Mapping[str, str], *, alone: bool
) -> int:
    """It was made from its inputs' present results: any change to those voids the attempt."""
    result_id = db.execute(
        "INSERT INTO results "
        "(attempt_id, task_id, host_id, digest, packages, platform, standing, alone) "
        "SELECT ?, ?, id, ?, ?, json_extract(abilities, '$.platform'), 'pending', ? "
        "FROM hosts WHERE id = ?",
        [attempt.id, attempt.task_id, digest, json.dumps(packages), alone, attempt.host_id],
    ).lastrowid
    assert result_id is not None
    db.execute(
        "INSERT INTO result_inputs SELECT DISTINCT ?, result_id "
        "FROM task_inputs JOIN tasks ON id = input_id WHERE task_id = ?",
        [result_id, attempt.task_id],
    )
    return result_id


def add_dispute(
    db: Db, task_id: int, pair: tuple[int, int], output: str, size: float, excused: bool
) -> None:
    query = "INSERT OR REPLACE INTO disputes VALUES (?, ?, ?, ?, ?, ?)"
    db.execute(query, [task_id, *pair, output, size, excused])


def is_excused(db: Db, task_id: int, pair: tuple[int, int]) -> bool:
    """Whether a glitch of the job's own would explain how these two results differ."""
    query = "SELECT 1 FROM disputes WHERE (task_id, first_id, second_id) = (?, ?, ?) AND excused"
    return db.execute(query, [task_id, *sorted(pair)]).fetchone() is not None


def tasks_with_untrusted_results(db: Db) -> list[tuple[int, str, str]]:
    """Each with its job, and its point's parameters as JSON."""
    return db.execute(
        "SELECT tasks.id, job, parameters FROM tasks JOIN points ON points.id = point_id "
        "WHERE tasks.id IN (SELECT task_id FROM results JOIN hosts ON hosts.id = host_id "
        "WHERE standing != 'withdrawn' AND NOT trusted) ORDER BY tasks.id"
    ).fetchall()


def live_digests(db: Db, task_id: int) -> dict[int, str]:
    return dict(
        db.execute(
            "SELECT id, digest FROM results WHERE task_id = ? AND standing != 'withdrawn'",
            [task_id],
        )
    )


def live_replicas(db: Db, task_id: int) -> tuple[list[Replica], set[tuple[int, int]]]:
    rows = db.execute(
        "SELECT results.id, host_id, volunteer_id, trusted, alone, doubted, strikes > 0 "
        "FROM results JOIN hosts ON hosts.id = host_id "
        "WHERE task_id = ? AND standing != 'withdrawn' ORDER BY results.id",
        [task_id],
    )
    replicas = [Replica(*row) for row in rows]
    if len(replicas) < 2:
        return replicas, set()
    pairs = db.execute("SELECT first_id, second_id FROM disputes WHERE task_id = ?", [task_id])
    return replicas, {(first, second) for first, second in pairs}


def accept(
    db: Db, replica: Replica, job: str, cost: float, now: float, backers: Sequence[Replica]
) -> None:
    """Credit is the job's cost, whatever the host says that it spent, and is given once."""
    if db.execute(
        "UPDATE results SET standing = 'accepted', credit = ?, accepted_at = ? "
        "WHERE id = ? AND standing = 'pending'",
        [cost, now, replica.id],
    ).rowcount:
        hosts.add_credit(db, replica.host, cost, earned_at=now, now=now)
    if backers and not replica.doubted:
        first = "UPDATE results SET confirmed = 1 WHERE id = ? AND NOT confirmed"
        if db.execute(first, [replica.id]).rowcount:
            trust.extend_streak(db, replica.host, job)
        if any(each.trusted for each in backers):
            trust.note_vouched(db, replica.host, job)


def withdraw(db: Db, result_id: int, reason: str, now: float) -> list[int]:
    """Withdraw it and all that was made from it, reverse their credit, and mark emulators.

    Those that were made from a sound input, which has only been `REPLACED`, mark none.
    """
    result = db.execute(
        "SELECT * FROM results WHERE id = ? AND standing != 'withdrawn'", [result_id]
    ).fetchone()
    if result is None:
        return []
    db.execute(
        "UPDATE results SET standing = 'withdrawn', withdrawn_for = ?, credit = 0 WHERE id = ?",
        [reason, result_id],
    )
    if result["credit"]:
        hosts.add_credit(
            db, result["host_id"], -result["credit"], earned_at=result["accepted_at"], now=now
        )
    if reason != REPLACED:
        db.execute(
            "UPDATE emulators SET marked = 1 "
            "WHERE version IN (SELECT version FROM emulator_results WHERE result_id = ?)",
            [result_id],
        )
    inherited = reason if reason == REPLACED else "its input was withdrawn"
    return [result["task_id"], *_withdraw_dependents(db, result_id, inherited, now)]


def replace_as_input(db: Db, old_id: int, new_id: int, now: float) -> list[int]:
    """What was made from the old result is made again, unless the new one has the same bytes."""
    query = "SELECT count(DISTINCT digest) FROM results WHERE id IN (?, ?)"
    if db.execute(query, [old_id, new_id]).fetchone()[0] > 1:
        return _withdraw_dependents(db, old_id, REPLACED, now)
    db.execute("UPDATE result_inputs SET input_id = ? WHERE input_id = ?", [new_id, old_id])
    return []


def _withdraw_dependents(db: Db, result_id: int, reason: str, now: float) -> list[int]:
    touched = []
    for (dependent,) in db.execute(
        "SELECT task_id FROM task_inputs JOIN tasks ON id = input_id "
        "WHERE input_id = (SELECT task_id FROM results WHERE id = ?1) AND result_id = ?1",
        [result_id],
    ).fetchall():
        attempts.void_attempts(db, dependent, now)
        # A bad input may be why it failed.
        db.execute("UPDATE tasks SET failures = 0, trusted_failures = 0 WHERE id = ?", [dependent])
        touched.append(dependent)
    for (made,) in db.execute(
        "SELECT result_id FROM result_inputs WHERE input_id = ?", [result_id]
    ).fetchall():
        touched += withdraw(db, made, reason, now)
    return touched


def withdraw_by_digest(db: Db, digest: str, now: float) -> list[int]:
    rows = db.execute("SELECT id FROM results WHERE digest = ?", [digest]).fetchall()
    return [task for (id_,) in rows for task in withdraw(db, id_, "its file was damaged", now)]


def withdrawn_count(db: Db) -> int:
    query = "SELECT count(*) FROM results WHERE standing = 'withdrawn' AND superseded IS NULL"
    return db.execute(query).fetchone()[0]
