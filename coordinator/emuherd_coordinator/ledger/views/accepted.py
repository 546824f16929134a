"""The result in use for each finished task, and the points that still lack one."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from emuherd_coordinator.ledger.database import Db

_WITHDRAWN = (
    "EXISTS (SELECT 1 FROM results "
    "WHERE task_id = tasks.id AND standing = 'withdrawn' AND superseded IS NULL)"
)
_REASONS_FOR_NO_RESULT = {
    "where a job failed": "state = 'failed'",
    "that physics forbids": "state = 'forbidden'",
    "to be computed again, after a damaged or wrong result": (
        f"state IN ('queued', 'running') AND {_WITHDRAWN}"
    ),
    "not finished yet": f"state IN ('queued', 'running') AND NOT {_WITHDRAWN}",
}


@dataclass(frozen=True, slots=True)
class Accepted:
    """A finished task's result. It is `verified` if a trusted host computed or checked it."""

    point: int
    job: str
    task: int
    result: int
    digest: str
    verified: bool
    realisation: int
    named_packages: str | None

    @property
    def packages(self) -> Mapping[str, str]:
        """The versions that it says computed it."""
        return _parse_packages(self.named_packages or "{}")


_parse_packages = lru_cache(64)(json.loads)


def accepted_results(db: Db) -> list[Accepted]:
    """The result in use for every task that is done."""
    query = """
        SELECT point_id, job, tasks.id, result_id, digest, EXISTS (
            SELECT 1 FROM results AS replicas JOIN hosts ON hosts.id = replicas.host_id
            WHERE replicas.task_id = tasks.id AND replicas.standing = 'accepted' AND trusted
        ), realisation, packages
        FROM tasks JOIN results ON results.id = result_id WHERE state = 'done'
    """
    return [Accepted(*row) for row in db.execute(query)]


def points_lacking_results(db: Db) -> dict[str, list[str]]:
    """The names of the training and hold-out points that lack a result, by the reason."""
    query = (
        "SELECT name FROM points WHERE role != 'verification' "
        "AND id IN (SELECT point_id FROM tasks WHERE {}) ORDER BY id"
    )
    return {
        reason: [name for (name,) in db.execute(query.format(condition))]
        for reason, condition in _REASONS_FOR_NO_RESULT.items()
    }
