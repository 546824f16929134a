"""What follows when a host is caught, banned or pardoned, for its results and its associates'."""

from emuherd_coordinator.ledger.crowd import trust
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import pinned_jobs

#: Spot checks of an associate's results for each job, and of all associates' together.
_CHECKS_PER_JOB, _MAX_CHECKS = 3, 20

_LIVE = "standing IN ('pending', 'accepted')"


def doubt_host(db: Db, host_id: int) -> list[int]:
    """Let a host's word confirm nothing any more. Returns the tasks to settle.

    Hosts that agreed with it lose the trust that this earned them. They, and its volunteer's other
    hosts, may be the same forger, so some of their work is checked. No result of that volunteer's
    stands alone any more.
    """
    its_tasks = f"SELECT task_id FROM results WHERE host_id = ?1 AND {_LIVE} AND NOT doubted"
    tasks = [row[0] for row in db.execute(its_tasks, [host_id])]
    agreeing = f"task_id IN ({its_tasks}) AND host_id != ?1 AND {_LIVE}"
    partners = db.execute(
        f"SELECT host_id, job, {trust.ON_GPU}, total(confirmed) FROM results "
        "JOIN tasks ON tasks.id = task_id JOIN hosts ON hosts.id = host_id "
        f"WHERE {agreeing} AND NOT trusted GROUP BY 1, 2, 3",
        [host_id],
    ).fetchall()
    db.execute(f"UPDATE results SET alone = 0, confirmed = 0 WHERE {agreeing}", [host_id])
    db.execute(f"UPDATE results SET doubted = 1 WHERE host_id = ? AND {_LIVE}", [host_id])
    for *record, confirmations in partners:
        trust.shorten_streak(db, trust.RecordKey(*record), int(confirmations))

    query = f"SELECT id FROM hosts WHERE id != ?1 AND {trust.SAME_VOLUNTEER}"
    siblings = db.execute(query, [host_id]).fetchall()
    for (sibling,) in siblings:
        tasks += reset_trust(db, sibling)
    closest_first = [row[0] for row in (*siblings, *sorted(partners, key=lambda row: -row[3]))]
    checks: list[int] = []
    for associate in dict.fromkeys(closest_first):
        if len(checks) < _MAX_CHECKS:
            checks += _check_latest(db, associate)
    return tasks + checks


def end_doubt(db: Db, host_id: int) -> list[int]:
    """Let a pardoned volunteer's unbanned hosts confirm again. Returns the tasks to settle.

    Only results that another volunteer agrees with have outlasted the doubt. Their volunteer may
    not compute those tasks twice, so a small crowd would have nobody left to ask.
    """
    theirs = (
        f"doubted AND {_LIVE} AND host_id IN "
        f"(SELECT id FROM hosts WHERE state != 'banned' AND {trust.SAME_VOLUNTEER})"
    )
    rows = db.execute(f"SELECT task_id FROM results WHERE {theirs}", [host_id]).fetchall()
    db.execute(f"UPDATE results SET doubted = 0, alone = 0 WHERE {theirs}", [host_id])
    return [task for (task,) in rows]


def reset_trust(db: Db, host_id: int) -> list[int]:
    """Clear a host's record, so that none of its results stands alone. Returns tasks to settle.

    The results of outdated jobs stay, as nobody could replicate them.
    """
    trust.clear_record(db, host_id)
    jobs = pinned_jobs(db)
    rows = db.execute(
        "SELECT task_id, job FROM results JOIN tasks ON tasks.id = task_id "
        f"WHERE host_id = ? AND alone AND {_LIVE}",
        [host_id],
    ).fetchall()
    tasks = [task for task, job in rows if not jobs[job].outdated]
    query = "UPDATE results SET alone = 0 WHERE task_id = ? AND host_id = ?"
    db.executemany(query, [(task, host_id) for task in tasks])
    return tasks


def _check_latest(db: Db, host_id: int) -> list[int]:
    """Order spot checks of a host's latest results, and return their tasks.

    Each job's are checked, as a cheap job's honest results say nothing of a costly one's.
    """
    latest = db.execute(
        "SELECT task_id FROM (SELECT task_id, "
        "row_number() OVER (PARTITION BY job ORDER BY results.id DESC) AS place "
        "FROM results JOIN tasks ON tasks.id = task_id "
        f"WHERE host_id = ? AND {_LIVE} AND NOT spot_check) WHERE place <= ?",
        [host_id, _CHECKS_PER_JOB],
    ).fetchall()
    db.executemany("UPDATE tasks SET spot_check = 1 WHERE id = ?", latest)
    return [row[0] for row in latest]
