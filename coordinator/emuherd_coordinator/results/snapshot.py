"""The accepted results at one moment, from which `results.h5` and a training are made."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import chain

from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import PinnedJob, pinned_jobs
from emuherd_coordinator.ledger.points import DesignPoint, all_points
from emuherd_coordinator.ledger.states import Role
from emuherd_coordinator.results.intake import Intake
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.storage.store import DamagedResultError

_log = logging.getLogger(__name__)

_WITHDRAWN = (
    "EXISTS (SELECT 1 FROM results "
    "WHERE task_id = tasks.id AND standing = 'withdrawn' AND superseded IS NULL)"
)
_LACKS = {
    "where a job failed": "state = 'failed'",
    "that physics forbids": "state = 'forbidden'",
    "to be computed again, after a damaged or wrong result": (
        f"state IN ('queued', 'running') AND {_WITHDRAWN}"
    ),
    "not finished yet": f"state IN ('queued', 'running') AND NOT {_WITHDRAWN}",
}


@dataclass(frozen=True, slots=True)
class Accepted:
    task: int
    result: int
    digest: str
    #: A trusted host computed or checked it.
    verified: bool
    realisation: int


@dataclass(frozen=True)
class Snapshot:
    """The ledger's accepted results at one moment, in the rows of the table."""

    points: list[DesignPoint]
    jobs: Mapping[str, PinnedJob]
    #: By job and row. Only a simulation has more than one.
    accepted: Mapping[str, Mapping[int, Sequence[Accepted]]]
    #: The names of the points that lack a result, by the reason.
    lacking: Mapping[str, Sequence[str]]

    @property
    def everything(self) -> list[Accepted]:
        return [each for rows in self.accepted.values() for row in rows.values() for each in row]

    @property
    def for_training(self) -> list[Accepted]:
        """With the hold-out, and without the runs that verify a chain."""
        return [
            each
            for rows in self.accepted.values()
            for row, results in rows.items()
            if self.points[row].role != Role.VERIFICATION
            for each in results
        ]

    def by_name(self, job: str) -> dict[str, Sequence[Accepted]]:
        return {self.points[row].name: each for row, each in self.accepted[job].items()}

    def code_versions(self) -> dict[str, str]:
        own = {name: version(name) for name in ("emuherd", "numpy", "scipy")}
        return own | {name: pin for job in self.jobs.values() for name, pin in job.packages.items()}


def take_snapshot(folder: Folder, left_out: Mapping[str, Collection[str]] = {}) -> Snapshot:
    """`left_out` has the digests of results to do without, by the reason for their points."""
    with folder.ledger.reading() as db:
        points, jobs = all_points(db), pinned_jobs(db)
        done = db.execute(
            """
            SELECT point_id, job, tasks.id, result_id, digest, EXISTS (
                SELECT 1 FROM results AS replicas JOIN hosts ON hosts.id = replicas.host_id
                WHERE replicas.task_id = tasks.id AND replicas.standing = 'accepted' AND trusted
            ), realisation FROM tasks JOIN results ON results.id = result_id WHERE state = 'done'
            """
        ).fetchall()
        lacking = {reason: _names(db, condition) for reason, condition in _LACKS.items()}
    for reason, digests in left_out.items():
        without = sorted({row["point_id"] for row in done if row["digest"] in digests})
        lacking[reason] = [points[each].name for each in without]
        done = [row for row in done if row["digest"] not in digests]
    rows = {point: row for row, point in enumerate(sorted({each[0] for each in done}))}
    accepted: dict[str, dict[int, list[Accepted]]] = {name: {} for name in jobs}
    for point, job, *rest in done:
        accepted[job].setdefault(rows[point], []).append(Accepted(*rest))
    return Snapshot([points[point] for point in rows], jobs, accepted, lacking)


def _names(db: Db, condition: str) -> list[str]:
    query = (
        "SELECT name FROM points WHERE role != 'verification' AND id IN "
        f"(SELECT point_id FROM tasks WHERE {condition}) ORDER BY id"
    )
    return [name for (name,) in db.execute(query)]


def withdraw_damaged(folder: Folder) -> set[str]:
    """Read every result in use, and withdraw those whose files have gone or changed.

    An outdated job's can't be computed again, so they stay, to come back with their files.
    Returns their digests.
    """
    intake, snapshot = Intake(folder.ledger, folder.store), take_snapshot(folder)
    withdrawn, unreadable = 0, set()
    for job, rows in snapshot.accepted.items():
        outdated = snapshot.jobs[job].outdated
        read = folder.store.get if outdated else intake.read
        for accepted in chain.from_iterable(rows.values()):
            try:
                read(accepted.digest)
            except DamagedResultError:
                if outdated:
                    unreadable.add(accepted.digest)
                else:
                    withdrawn += 1
    if withdrawn:
        _log.warning(
            "Result files missing or damaged: %d. Their tasks are queued again.", withdrawn
        )
    if unreadable:
        _log.warning(
            "Result files of outdated jobs missing or damaged: %d. They are left out until you "
            "restore them from a backup.",
            len(unreadable),
        )
    return unreadable
