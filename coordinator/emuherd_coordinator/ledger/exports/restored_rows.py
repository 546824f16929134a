"""Fill a new ledger with jobs, tasks and results that another campaign had.

This works for outdated jobs too, which can get no tasks in the usual way.
"""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from emuherd.errors import InputError
from emuherd.jobs.outputs import TableOutput
from emuherd.protocol.work import Outcome
from emuherd_coordinator.campaign.description import JobDescription
from emuherd_coordinator.ledger import attempts, leases, results
from emuherd_coordinator.ledger.crowd.hosts import LOCAL_HOST
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import PinnedJob, pinned_jobs
from emuherd_coordinator.ledger.points import DesignPoint, add_points, all_points
from emuherd_coordinator.ledger.settlement import settle
from emuherd_coordinator.ledger.states import TaskState
from emuherd_coordinator.ledger.stored_values import StoredValue

#: The digests of restored results whose tables were left out, and so have no rows.
WITHOUT_TABLES: StoredValue[tuple[str, ...]] = StoredValue("without_tables", tuple[str, ...], ())
#: No job allows more attempts, so a task with this many failures waits for `emuherd retry`.
_ALL_ATTEMPTS = 20
_FAILURE = "it failed in the campaign that was exported"


class RestoredTask(NamedTuple):
    """A task's state. One that is done has the digest of its result, which is in the store.

    `packages` has the versions that computed that result, unless they are the pinned ones.
    """

    state: TaskState
    digest: str = ""
    packages: Mapping[str, str] = {}


#: A point's tasks by job, each job's in the order of its realisations.
RestoredTasks = Mapping[str, Sequence[RestoredTask]]


def restore_job(db: Db, name: str, job: PinnedJob, description: JobDescription) -> None:
    """Pin a job with the packages and the description that it had."""
    row = [name, job.model_dump_json(), description.model_dump_json()]
    db.execute("INSERT INTO jobs VALUES (?, ?, ?)", row)


def forget_job(db: Db, name: str) -> None:
    """Unpin a job that has no tasks, so that it starts anew as the campaign file has it."""
    db.execute("DELETE FROM jobs WHERE name = ?", [name])


def restore_points(
    db: Db, points: Sequence[tuple[DesignPoint, RestoredTasks]], computed_at: float
) -> None:
    """Add the first points of a ledger, with their tasks of the pinned jobs.

    Results count as the owner's, who chose to trust them, but earn no credit.
    """
    add_points(db, (point for point, _ in points))
    rows = list(zip(all_points(db), points, strict=True))
    for name, job in pinned_jobs(db).items():
        added = {
            _add_task(db, point_id, point, name, job, realisation, task.state): task
            for point_id, (point, tasks) in rows
            for realisation, task in enumerate(tasks.get(name, ()))
        }
        _add_results(
            db, job, {key: task for key, task in added.items() if task.digest}, computed_at
        )
        settle(db, added, computed_at)


def _add_task(
    db: Db,
    point_id: int,
    point: DesignPoint,
    name: str,
    job: PinnedJob,
    realisation: int,
    state: TaskState,
) -> int:
    forbidden = job.job.forbids(point.values)
    failed = state == TaskState.FAILED
    # Nobody could finish an outdated job's task, and it would keep `emuherd run` from training.
    cancelled = state == TaskState.CANCELLED or (state.unfinished and bool(job.outdated))
    task = db.execute(
        "INSERT INTO tasks (point_id, job, realisation, tier, state, reason, cancelled, failures, "
        "trusted_failures, last_failure) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?8, ?9)",
        [
            *(point_id, name, realisation, point.tier),
            *(TaskState.FORBIDDEN if forbidden else TaskState.QUEUED, forbidden, cancelled),
            *((_ALL_ATTEMPTS, _FAILURE) if failed else (0, None)),
        ],
    ).lastrowid
    assert task is not None
    db.execute(
        "INSERT INTO task_inputs "
        "SELECT ?, row_number() OVER (ORDER BY needs.key, realisation) - 1, tasks.id, NULL "
        "FROM json_each(?) AS needs JOIN tasks ON point_id = ? AND job = needs.value",
        [task, json.dumps(job.needs), point_id],
    )
    return task


def _add_results(db: Db, job: PinnedJob, done: Mapping[int, RestoredTask], now: float) -> None:
    if not done:
        return
    lease = leases.offer_lease(db, LOCAL_HOST, list(done), 0, now, now, now)
    outcome = Outcome(seconds=job.cost, elapsed=job.cost)  # Forecasts go by these.
    for attempt in attempts.attempts_of_lease(db, lease, LOCAL_HOST):
        attempts.end_attempt(db, attempt, outcome, now)
        task = done[attempt.task_id]
        packages = job.versions_behind(task.packages)
        result = results.add_result(db, attempt, task.digest, packages, alone=True)
        query = "UPDATE results SET standing = 'accepted', accepted_at = ? WHERE id = ?"
        db.execute(query, [now, result])


def tables_read(jobs: Mapping[str, PinnedJob], name: str) -> dict[str, str]:
    """For each job from which the named one reads a table, the name of such a table."""
    reader = jobs[name]
    return {
        reader.needs[index]: output
        for index, output in reader.job.origins.values()
        if isinstance(reader.job.needs[index].outputs[output], TableOutput)
    }


def refuse_reading_left_out(db: Db) -> None:
    """Raise `InputError` if a task that is still to run would read a table that was left out."""
    if not (digests := WITHOUT_TABLES.get(db)):
        return
    jobs = pinned_jobs(db)
    for name in jobs:
        for source, table in tables_read(jobs, name).items():
            if db.execute(
                "SELECT 1 FROM tasks AS readers "
                "JOIN task_inputs ON task_inputs.task_id = readers.id "
                "JOIN tasks AS inputs ON inputs.id = input_id "
                "JOIN results ON results.id = inputs.result_id "
                "WHERE readers.job = ? AND readers.state = 'queued' AND inputs.job = ? "
                "AND digest IN (SELECT value FROM json_each(?))",
                [name, source, json.dumps(digests)],
            ).fetchone():
                raise InputError(
                    f"The job '{name}' reads the {table} of '{source}', which the export left out; "
                    "remove that job, or start from an export that was made with --exact."
                )
