"""Results and their standing. Functions that return task ids leave those to be settled."""

import json
from collections.abc import Mapping, Sequence

from emuherd.protocol.work import DevicesUsed
from emuherd_coordinator.ledger import attempts
from emuherd_coordinator.ledger.crowd import events, hosts, trust
from emuherd_coordinator.ledger.crowd.verdicts import Replica
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import PinnedJob

_BAD_INPUT = "its input was withdrawn"


def add_result(
    db: Db,
    attempt: attempts.Attempt,
    digest: str,
    packages: Mapping[str, str],
    device: DevicesUsed | None = None,
    *,
    alone: bool,
) -> int:
    """Record a pending result, with the results that it was made from, and return its id.

    Those are the ones that its task reads now, as any change to them voids the attempt.
    """
    result_id = db.execute(
        "INSERT INTO results "
        "(attempt_id, task_id, host_id, digest, packages, device, platform, standing, alone) "
        "SELECT ?, ?, id, ?, ?, ?, json_extract(abilities, '$.platform'), 'pending', ? "
        "FROM hosts WHERE id = ?",
        [attempt.id, attempt.task_id, digest, json.dumps(packages), device, alone, attempt.host_id],
    ).lastrowid
    assert result_id is not None
    db.execute(
        "INSERT INTO result_inputs SELECT DISTINCT ?, coalesce(kept_id, result_id) "
        "FROM task_inputs JOIN tasks ON id = input_id WHERE task_id = ?",
        [result_id, attempt.task_id],
    )
    return result_id


def add_dispute(
    db: Db, task_id: int, pair: tuple[int, int], output: str, size: float, excused: bool
) -> None:
    """Record that two of a task's results disagree, in this output and by this fraction."""
    query = "INSERT OR REPLACE INTO disputes VALUES (?, ?, ?, ?, ?, ?)"
    db.execute(query, [task_id, *pair, output, size, excused])


def were_computed_differently(db: Db, job: PinnedJob, pair: tuple[int, int]) -> bool:
    """Whether different devices, or different accepted versions, computed these two results."""
    return _have_mixed_versions(db, job, pair) or _have_mixed_devices(db, job, pair)


def _have_mixed_devices(db: Db, job: PinnedJob, pair: tuple[int, int]) -> bool:
    if job.device_megabytes is None:
        return False
    rows = db.execute("SELECT coalesce(device, 'cpu') FROM results WHERE id IN (?, ?)", pair)
    return {device for (device,) in rows} not in ({"cpu"}, {"cuda"})


def _have_mixed_versions(db: Db, job: PinnedJob, pair: tuple[int, int]) -> bool:
    if not job.also_accepted:
        return False
    rows = db.execute("SELECT coalesce(packages, '{}') FROM results WHERE id IN (?, ?)", pair)
    one, other = (job.versions_behind(json.loads(named)) for (named,) in rows)
    return one != other


def is_excused(db: Db, task_id: int, pair: tuple[int, int]) -> bool:
    """Whether a known glitch of the job would explain how these two results differ."""
    query = "SELECT 1 FROM disputes WHERE (task_id, first_id, second_id) = (?, ?, ?) AND excused"
    return db.execute(query, [task_id, *sorted(pair)]).fetchone() is not None


def tasks_with_untrusted_results(db: Db) -> list[tuple[int, str, str]]:
    """The tasks with an untrusted host's result: id, job, and the point's parameters as JSON."""
    return db.execute(
        "SELECT tasks.id, job, parameters FROM tasks JOIN points ON points.id = point_id "
        "WHERE tasks.id IN (SELECT task_id FROM results JOIN hosts ON hosts.id = host_id "
        "WHERE standing != 'withdrawn' AND NOT trusted) ORDER BY tasks.id"
    ).fetchall()


def live_digests(db: Db, task_id: int) -> dict[int, str]:
    """The digests of a task's results that aren't withdrawn, by their ids."""
    query = "SELECT id, digest FROM results WHERE task_id = ? AND standing != 'withdrawn'"
    return dict(db.execute(query, [task_id]))


def digests_in_use(db: Db) -> list[str]:
    """The digest of every result that a task uses."""
    query = "SELECT digest FROM tasks JOIN results ON results.id = result_id"
    return [digest for (digest,) in db.execute(query)]


def live_replicas(db: Db, task_id: int) -> tuple[list[Replica], set[tuple[int, int]]]:
    """A task's results that aren't withdrawn, and the pairs of their ids that disagree."""
    rows = db.execute(
        "SELECT results.id, host_id, volunteer_id, hosts.trusted, alone, doubted, strikes > 0, "
        f"key IS NULL, {trust.ON_GPU} FROM results JOIN hosts ON hosts.id = host_id "
        "JOIN volunteers ON volunteers.id = volunteer_id "
        "WHERE task_id = ? AND standing != 'withdrawn' ORDER BY results.id",
        [task_id],
    )
    replicas = [Replica(*row) for row in rows]
    if len(replicas) < 2:
        return replicas, set()
    pairs = db.execute("SELECT first_id, second_id FROM disputes WHERE task_id = ?", [task_id])
    return replicas, {(first, second) for first, second in pairs}


def accept(
    db: Db, replica: Replica, job: str, cost: float, now: float, confirming: Sequence[Replica]
) -> None:
    """Accept a result, and extend its host's record if other replicas are `confirming` it.

    Credit is the job's cost, whatever the host says that it spent, and is given once.
    """
    if db.execute(
        "UPDATE results SET standing = 'accepted', credit = ?, accepted_at = ? "
        "WHERE id = ? AND standing = 'pending'",
        [cost, now, replica.id],
    ).rowcount:
        hosts.add_credit(db, replica.host, cost, earned_at=now, now=now)
    if confirming and not replica.doubted:
        record = trust.RecordKey(replica.host, job, replica.on_gpu)
        first = "UPDATE results SET confirmed = 1 WHERE id = ? AND NOT confirmed"
        if db.execute(first, [replica.id]).rowcount:
            trust.extend_streak(db, record)
        if any(backer.trusted for backer in confirming):
            trust.note_trusted_confirmation(db, record)


def withdraw(
    db: Db, result_id: int, reason: str, now: float, *, input_replaced: bool = False
) -> list[int]:
    """Withdraw a result and all that was made from it, reverse their credit, and mark emulators.

    With `input_replaced`, nothing was wrong with the work, and it keeps its credit.
    """
    result = db.execute("SELECT * FROM results WHERE id = ?", [result_id]).fetchone()
    db.execute(  # Even if it was superseded before, as that left its emulators unmarked.
        "UPDATE emulators SET marked = 1 "
        "WHERE version IN (SELECT version FROM emulator_results WHERE result_id = ?)",
        [result_id],
    )
    to_settle = []
    if result["standing"] != "withdrawn":
        lost = 0 if input_replaced else result["credit"]
        db.execute(
            "UPDATE results SET standing = 'withdrawn', withdrawn_for = ?, credit = credit - ?, "
            "input_replaced = ? WHERE id = ?",
            [reason, lost, input_replaced, result_id],
        )
        if lost:
            hosts.add_credit(db, result["host_id"], -lost, earned_at=result["accepted_at"], now=now)
        # Any host may have built on a withdrawn input, so those results share one line.
        whose = "" if input_replaced or reason == _BAD_INPUT else f" of host {result['host_id']}"
        events.record(db, f"Withdrew a result{whose}: {reason}.")
        to_settle = [result["task_id"], *_readers(db, result_id)]
        for reader in to_settle[1:]:
            reset_task(db, reader, now)
    inherited = reason if input_replaced else _BAD_INPUT
    query = "SELECT result_id FROM result_inputs WHERE input_id = ?"
    for (derived,) in db.execute(query, [result_id]).fetchall():
        to_settle += withdraw(db, derived, inherited, now, input_replaced=input_replaced)
    return to_settle


def reset_task(db: Db, task_id: int, now: float) -> None:
    """Void a task's attempts, and have it read its inputs' results in use.

    Its failures are forgotten, as a bad input may have caused them.
    """
    attempts.void_attempts(db, task_id, now)
    db.execute("UPDATE task_inputs SET kept_id = NULL WHERE task_id = ?", [task_id])
    db.execute("UPDATE tasks SET failures = 0, trusted_failures = 0 WHERE id = ?", [task_id])


def replace_as_input(db: Db, old_id: int, new_id: int) -> None:
    """Let a trusted host's result take the place of a volunteer's that agrees with it.

    Work that has begun on the old result stays, and goes on reading it. So do that work's replicas,
    which would otherwise differ. A training decides whether the difference matters.
    """
    query = "SELECT count(DISTINCT digest) FROM results WHERE id IN (?, ?)"
    if db.execute(query, [old_id, new_id]).fetchone()[0] == 1:
        db.execute("UPDATE result_inputs SET input_id = ? WHERE input_id = ?", [new_id, old_id])
        return
    db.executemany(
        """
        UPDATE task_inputs SET kept_id = ?1
        WHERE task_id = ?2 AND input_id = (SELECT task_id FROM results WHERE id = ?1) AND EXISTS (
            SELECT 1 FROM attempts LEFT JOIN results ON attempt_id = attempts.id
            WHERE attempts.task_id = ?2 AND (state IN ('open', 'lost') OR standing != 'withdrawn')
        )
        """,
        [(old_id, reader) for reader in _readers(db, old_id)],
    )


def kept_inputs(db: Db) -> dict[int, dict[int, str]]:
    """For each task that still reads replaced results, their digests by their tasks' ids."""
    kept: dict[int, dict[int, str]] = {}
    for reader, task, digest in db.execute(
        "SELECT task_inputs.task_id, input_id, digest FROM task_inputs JOIN results ON id = kept_id"
    ):
        kept.setdefault(reader, {})[task] = digest
    return kept


def redo_from_inputs_in_use(db: Db, task_id: int, now: float) -> list[int]:
    """Withdraw the results of a task that read a replaced input, where the difference matters."""
    reset_task(db, task_id, now)
    to_settle, reason = [task_id], "its input was replaced by a trusted host's"
    for result_id in live_digests(db, task_id):
        to_settle += withdraw(db, result_id, reason, now, input_replaced=True)
    return to_settle


def _readers(db: Db, result_id: int) -> list[int]:
    rows = db.execute(
        "SELECT DISTINCT task_id FROM task_inputs JOIN tasks ON id = input_id "
        "WHERE input_id = (SELECT task_id FROM results WHERE id = ?1) "
        "AND coalesce(kept_id, result_id) = ?1",
        [result_id],
    )
    return [task for (task,) in rows]


def withdraw_by_digest(db: Db, digest: str, now: float) -> list[int]:
    """Withdraw every result that is stored in this damaged file."""
    query = "SELECT id FROM results WHERE digest = ? AND standing != 'withdrawn'"
    rows = db.execute(query, [digest]).fetchall()
    return [task for (id_,) in rows for task in withdraw(db, id_, "its file was damaged", now)]


def withdrawn_count(db: Db) -> int:
    """How many results have been withdrawn, other than by a recomputation."""
    query = "SELECT count(*) FROM results WHERE standing = 'withdrawn' AND superseded IS NULL"
    return db.execute(query).fetchone()[0]
