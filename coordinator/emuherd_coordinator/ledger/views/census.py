"""Count the volunteers' hosts, and choose a few of them, without reading them all."""

from typing import NamedTuple

from emuherd_coordinator.ledger.crowd.hosts import HEARD, LOCAL_HOST, Host
from emuherd_coordinator.ledger.database import Db

STANDINGS = ("online", "resting", "paused", "offline", "left", "banned")

#: A host's place in STANDINGS. Nobody is online in a folder that isn't scheduled.
_STANDING = f"""
    CASE WHEN state = 'banned' THEN 5 WHEN state = 'left' THEN 4
    WHEN (:scheduled AND {HEARD}) IS NOT TRUE THEN 3
    WHEN json_extract(abilities, '$.cores') = 0 THEN 2
    WHEN resting_until > :now THEN 1 ELSE 0 END
"""
_SELECTED = f"""
    hosts.id != {LOCAL_HOST} AND (:host IS NULL OR hosts.id = :host)
    AND (:volunteer IS NULL OR volunteer_id = :volunteer)
"""
_KINDS_OF_HOST = (
    "hosts.trusted",
    "NOT hosts.trusted AND key IS NULL",
    "NOT hosts.trusted AND key NOT NULL",
)
#: The orders in which hosts can be listed.
ORDERS = {
    "joined": "id",
    "standing": "standing",
    "speed": "speed DESC",
    "strikes": "strikes DESC",
    "credit": "credit DESC",
    "heard": "seen_at DESC",
}


class HostSelection(NamedTuple):
    """Which of the volunteers' hosts to list. By default it is all, in the order of joining."""

    host: int | None = None
    volunteer: int | None = None
    order: str = "joined"
    start: int = 0
    most: int = -1


EVERY_HOST = HostSelection()


def count_by_standing(
    db: Db, now: float, *, scheduled: bool, selection: HostSelection = EVERY_HOST
) -> dict[str, int]:
    """How many of the selected hosts, on all pages together, have each standing."""
    query = f"SELECT {_STANDING}, count(*) FROM hosts WHERE {_SELECTED} GROUP BY 1"
    counts = dict(db.execute(query, {"now": now, "scheduled": scheduled, **selection._asdict()}))
    return {standing: counts.get(place, 0) for place, standing in enumerate(STANDINGS)}


def list_hosts(
    db: Db, now: float, *, scheduled: bool, selection: HostSelection
) -> list[tuple[Host, str]]:
    """The selected hosts, each with its standing."""
    rows = db.execute(
        f"SELECT *, {_STANDING} AS standing FROM hosts WHERE {_SELECTED} "
        f"ORDER BY {ORDERS[selection.order]}, id LIMIT :most OFFSET :start",
        {"now": now, "scheduled": scheduled, **selection._asdict()},
    )
    return [(Host.from_row(row, now), STANDINGS[row["standing"]]) for row in rows]


def sample_heard(db: Db, now: float, most: int) -> list[Host]:
    """Up to `most` of the hosts that are heard from: trusted ones first, and then invited ones."""
    sample: list[Host] = []
    for kind in _KINDS_OF_HOST:  # A query for each stops early, where sorting would read all.
        rows = db.execute(
            "SELECT hosts.* FROM hosts CROSS JOIN volunteers ON volunteers.id = volunteer_id "
            f"WHERE {kind} AND {HEARD} LIMIT :most",
            {"now": now, "most": most - len(sample)},
        )
        sample += [Host.from_row(row, now) for row in rows]
    return sample


def sample_working(db: Db, job: str, now: float, most: int) -> list[Host]:
    """Up to `most` of the hosts that are heard from, and hold a task of this job."""
    rows = db.execute(
        f"""
        SELECT * FROM hosts WHERE id IN (
            SELECT host_id FROM tasks CROSS JOIN attempts ON task_id = tasks.id
            WHERE tasks.state = 'running' AND job = :job AND attempts.state = 'open' LIMIT :most
        ) AND {HEARD}
        """,
        {"now": now, "job": job, "most": most},
    )
    return [Host.from_row(row, now) for row in rows]
