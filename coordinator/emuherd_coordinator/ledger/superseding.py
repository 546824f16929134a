"""Take a job to another revision. Its results so far keep their credit, files and emulators."""

import json
from collections.abc import Mapping

from emuherd_coordinator.campaign.description import JobDescription
from emuherd_coordinator.campaign.job_graph import CampaignJob
from emuherd_coordinator.ledger import jobs, results
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.settlement import settle
from emuherd_coordinator.ledger.states import TaskState

_ITS_TASKS = "task_id IN (SELECT id FROM tasks WHERE job = :job)"


def supersede(
    db: Db, revised: Mapping[str, CampaignJob], fixed: Mapping[str, float], now: float
) -> int:
    """Take these jobs to their new revisions, and return how many tasks start again.

    `revised` must hold every job that needs one of them.
    """
    restarted = []
    for name, campaign_job in revised.items():
        _retire_results(db, name, now)
        query = "UPDATE jobs SET definition = ? WHERE name = ?"
        db.execute(query, [jobs.as_pinned(campaign_job).model_dump_json(), name])
        jobs.describe_job(db, name, JobDescription.of(campaign_job.job, fixed))
        restarted += _restart_tasks(db, name, campaign_job, now)
    settle(db, restarted, now)
    return len(restarted)


def next_number(db: Db) -> int:
    """The id that the next superseded job will get."""
    return db.execute("SELECT coalesce(max(id), 0) + 1 FROM former_jobs").fetchone()[0]


def is_recomputing(db: Db) -> bool:
    """Whether any superseded result has yet to be replaced."""
    query = (
        "SELECT 1 FROM tasks JOIN results ON task_id = tasks.id "
        "WHERE state IN ('queued', 'running') AND superseded IS NOT NULL"
    )
    return db.execute(query).fetchone() is not None


def digests_to_keep(db: Db) -> list[str]:
    """The digest of every result that is live, or was until it was superseded."""
    kept = "standing != 'withdrawn' OR superseded IS NOT NULL"
    return [digest for (digest,) in db.execute(f"SELECT DISTINCT digest FROM results WHERE {kept}")]


def _retire_results(db: Db, job: str, now: float) -> None:
    former = db.execute(
        "INSERT INTO former_jobs SELECT NULL, name, definition, description, ? "
        "FROM jobs WHERE name = ?",
        [now, job],
    ).lastrowid
    db.execute(
        "UPDATE results SET standing = 'withdrawn', withdrawn_for = 'its job was recomputed', "
        f"superseded = :former WHERE standing != 'withdrawn' AND {_ITS_TASKS}",
        {"job": job, "former": former},
    )
    db.execute(
        "UPDATE emulators SET superseded = 1 WHERE version IN (SELECT version "
        "FROM emulator_results JOIN results ON id = result_id WHERE results.superseded = ?)",
        [former],
    )
    db.execute(f"DELETE FROM disputes WHERE {_ITS_TASKS}", {"job": job})


def _restart_tasks(db: Db, job: str, revised: CampaignJob, now: float) -> list[int]:
    """Queue a job's tasks again. Its new revision may forbid other points than the old one did."""
    rows = db.execute(
        "SELECT tasks.id, parameters FROM tasks JOIN points ON points.id = point_id WHERE job = ?",
        [job],
    ).fetchall()
    for task, parameters in rows:
        results.reset_task(db, task, now)
        forbidden = revised.job.forbids(json.loads(parameters))
        db.execute(
            "UPDATE tasks SET state = ?, reason = ?, wants = NULL, result_id = NULL, "
            "done_at = NULL, spot_check = 0, invited_check = 0, last_failure = NULL WHERE id = ?",
            [TaskState.FORBIDDEN if forbidden else TaskState.QUEUED, forbidden, task],
        )
    return [task for task, _ in rows]
