"""Results that rest on one volunteer's word, and the orders that get them a second.

Functions that give orders leave the tasks to be settled.
"""

from collections.abc import Collection

from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.stored_values import REPLICATION

#: Of a host that leaves, this many of the latest unconfirmed results for each job are confirmed.
_LAST_RESULTS = 10
_NEXT_TASKS = 500

_UNTRUSTED = """
    FROM results JOIN hosts ON hosts.id = host_id JOIN volunteers ON volunteers.id = volunteer_id
    JOIN tasks ON tasks.id = task_id WHERE standing = 'accepted'
    GROUP BY task_id HAVING NOT max(hosts.trusted)
"""


def lone_tasks(db: Db) -> set[int]:
    """The tasks with no trusted result, where only one volunteer's word still counts.

    All who joined openly may be one person, so they count as one wherever a trusted host could
    decide: not for an outdated job, nor without spot checks.
    """
    rows = db.execute(
        "SELECT task_id, job, count(DISTINCT iif(doubted, NULL, volunteer_id)), "
        f"max(key IS NULL AND NOT doubted) {_UNTRUSTED}"
    )
    jobs, checks = pinned_jobs(db), REPLICATION.get(db).spot_checks
    return {
        task
        for task, job, volunteers, invited in rows
        if volunteers < 2 or (not invited and checks and not jobs[job].outdated)
    }


def unlike_replicas(db: Db) -> dict[int, list[str]]:
    """The digests of replicas that agree without being equal, by task, where none is trusted."""
    rows = db.execute(
        f"SELECT task_id, group_concat(DISTINCT digest) {_UNTRUSTED} AND count(DISTINCT digest) > 1"
    )
    return {task: digests.split(",") for task, digests in rows}


def fewest_volunteers(db: Db, job: str) -> int:
    """Among a job's next tasks that wait for a replica, the fewest volunteers that computed one."""
    query = """
        SELECT min(volunteers) FROM (
            SELECT (
                SELECT count(DISTINCT volunteer_id) FROM results JOIN hosts ON hosts.id = host_id
                WHERE task_id = tasks.id AND standing != 'withdrawn'
            ) AS volunteers
            FROM tasks WHERE job = ? AND wants = 'replica' AND +state = 'queued' LIMIT ?
        )
    """
    return db.execute(query, [job, _NEXT_TASKS]).fetchone()[0] or 0


def order_confirmations(db: Db, task_ids: Collection[int]) -> None:
    """Order another volunteer's replica of each of these tasks.

    With a quorum of one that proves nothing, so a spot check is ordered. Nor does it among those
    who joined openly. There a trusted host is asked, and an invited volunteer may take its place,
    so that the task never waits for one to be invited.
    """
    policy, ordered = REPLICATION.get(db), [(task,) for task in task_ids]
    db.executemany("UPDATE results SET alone = 0 WHERE task_id = ?", ordered)
    if policy.spot_checks:
        check = "spot_check" if policy.quorum == 1 else "invited_check"
        db.executemany(f"UPDATE tasks SET {check} = 1 WHERE id = ?", ordered)


def confirm_last_results(db: Db, host_id: int) -> list[int]:
    """Order replicas of the last results of a host that has left, and return their tasks.

    It had no record to lose any more when it sent those.
    """
    rows = db.execute(
        """
        SELECT task_id, job FROM (
            SELECT task_id, job,
                row_number() OVER (PARTITION BY job ORDER BY results.id DESC) AS place
            FROM results JOIN tasks ON tasks.id = task_id JOIN hosts ON hosts.id = host_id
            WHERE host_id = ? AND standing != 'withdrawn' AND NOT confirmed AND NOT trusted
        ) WHERE place <= ?
        """,
        [host_id, _LAST_RESULTS],
    ).fetchall()
    jobs = pinned_jobs(db)
    task_ids = [task for task, job in rows if not jobs[job].outdated]
    order_confirmations(db, task_ids)
    return task_ids


def is_cheap_to_check_first(db: Db, task_id: int, cost: float) -> bool:
    """Whether a spot check costs no more than the campaign's share of the tasks that read it.

    A later check could show it to be wrong, and all that work would have to be done again.
    """
    readers = db.execute(
        "SELECT job FROM task_inputs JOIN tasks ON id = task_id WHERE input_id = ?", [task_id]
    ).fetchall()
    if not readers:
        return False
    jobs = pinned_jobs(db)
    return cost <= REPLICATION.get(db).spot_checks * sum(jobs[job].cost for (job,) in readers)
