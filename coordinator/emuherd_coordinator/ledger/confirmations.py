"""Results that rest on one volunteer's word, and the orders that get them a second.

Functions that give orders leave the tasks to be settled.
"""

from collections.abc import Collection

from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.facts import REPLICATION
from emuherd_coordinator.ledger.hosts import SILENCE
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.volunteers import JOINED_OPENLY

#: Of a host that leaves, this many of the latest unconfirmed results for each job are confirmed.
_LAST_RESULTS = 10

_UNTRUSTED = """
    FROM results JOIN hosts ON hosts.id = host_id WHERE standing = 'accepted'
    GROUP BY task_id HAVING NOT max(trusted)
"""


def lone_tasks(db: Db) -> set[int]:
    """Those with no trusted result, where only one volunteer's word still counts."""
    believed = "count(DISTINCT iif(doubted, NULL, volunteer_id))"
    rows = db.execute(f"SELECT task_id {_UNTRUSTED} AND {believed} < 2")
    return {task for (task,) in rows}


def unlike_replicas(db: Db) -> dict[int, list[str]]:
    """By task, the digests of replicas that agree without being equal, where none is trusted."""
    rows = db.execute(
        f"SELECT task_id, group_concat(DISTINCT digest) {_UNTRUSTED} AND count(DISTINCT digest) > 1"
    )
    return {task: digests.split(",") for task, digests in rows}


def order_confirmations(db: Db, task_ids: Collection[int], now: float) -> None:
    """Another volunteer's replica, or a spot check where a replica would prove nothing.

    That is so with a quorum of one. It is so too once a host that joined openly has gone, as it
    may be back under another name, ready to confirm itself.
    """
    policy = REPLICATION.get(db)
    db.executemany("UPDATE results SET alone = 0 WHERE task_id = ?", [(each,) for each in task_ids])
    if policy.spot_checks:
        db.executemany(
            """
            UPDATE tasks SET spot_check = 1 WHERE id = ?1 AND (?2 = 1 OR EXISTS (
                SELECT 1 FROM results JOIN hosts ON hosts.id = host_id
                JOIN volunteers ON volunteers.id = volunteer_id
                WHERE task_id = ?1 AND standing != 'withdrawn' AND note = ?3
                AND (state != 'active' OR seen_at < ?4)
            ))
            """,
            [(each, policy.quorum, JOINED_OPENLY, now - SILENCE) for each in task_ids],
        )


def confirm_last_results(db: Db, host_id: int, now: float) -> list[int]:
    """For a host that has left: it had no record to lose any more when it sent these."""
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
    order_confirmations(db, task_ids, now)
    return task_ids


def is_cheap_to_check_first(db: Db, task_id: int, cost: float) -> bool:
    """Whether a spot check costs no more than the campaign's share of the tasks that read it.

    A later check would replace the result, and all that work would have to be done again.
    """
    jobs = pinned_jobs(db)
    readers = db.execute(
        "SELECT job FROM task_inputs JOIN tasks ON id = task_id WHERE input_id = ?", [task_id]
    )
    return cost <= REPLICATION.get(db).spot_checks * sum(jobs[job].cost for (job,) in readers)
