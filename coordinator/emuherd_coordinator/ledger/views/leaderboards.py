"""Credit by volunteer, team and host, as the public sees it."""

from typing import NamedTuple

from emuherd.schema import Record
from emuherd_coordinator.ledger.crowd.hosts import LOCAL_HOST, credit_a_day
from emuherd_coordinator.ledger.crowd.volunteers import OWNER, PUBLIC_NAME
from emuherd_coordinator.ledger.database import Db

#: A ban takes a volunteer's name and team off the boards, unless another host of theirs works on.
_LISTED = f"""
    hosts JOIN volunteers ON volunteers.id = volunteer_id
    WHERE volunteer_id != {OWNER} AND volunteer_id NOT IN (
        SELECT volunteer_id FROM hosts AS banned WHERE state = 'banned' AND NOT EXISTS (
            SELECT 1 FROM hosts WHERE volunteer_id = banned.volunteer_id AND state = 'active'
        )
    )
"""


class _Board(NamedTuple):
    """SQL for what the hosts of one line share, for its name, and for the hosts that count."""

    key: str
    name: str
    counted: str = "1"


BOARDS = {
    "volunteers": _Board("volunteer_id", PUBLIC_NAME),
    "teams": _Board("casefold(team)", "min(team)", "team NOT NULL"),
    # A host goes by its number, and never by its name.
    "hosts": _Board("hosts.id", f"{PUBLIC_NAME} || ' (#' || hosts.id || ')'", "state != 'banned'"),
}


class Leader(Record):
    """One line of a public leaderboard.

    Attributes
    ----------
    rank
        Its place on the whole board, from 1.
    """

    rank: int
    name: str
    hosts: int
    credit: float
    recent_credit: float


def leaders(
    db: Db, board: str, now: float, most: int, *, start: int = 0, find: str = ""
) -> tuple[Leader, ...]:
    """Lines of a board from the highest credit down, or only those whose name holds `find`."""
    key, name, counted = BOARDS[board]
    lines = db.execute(
        f"""
        SELECT * FROM (
            SELECT row_number() OVER (ORDER BY total(credit) DESC, min(hosts.id)) AS rank,
                {name} AS name, max(0, round(total(credit), 6)) AS credit,
                json_group_array(hosts.id) AS members
            FROM {_LISTED} AND {counted} GROUP BY {key}
        ) WHERE ?1 = '' OR instr(casefold(name), casefold(?1)) ORDER BY rank LIMIT ?2 OFFSET ?3
        """,
        [find, most, start],
    ).fetchall()
    query = (
        "SELECT recent_credit, recent_credit_at FROM hosts "
        "WHERE id IN (SELECT value FROM json_each(?))"
    )
    found = []
    for rank, label, credit, members in lines:
        recent = [credit_a_day(stored, now - at) for stored, at in db.execute(query, [members])]
        found.append(
            Leader(
                rank=rank, name=label, hosts=len(recent), credit=credit, recent_credit=sum(recent)
            )
        )
    return tuple(found)


def total_credit(db: Db, volunteer: int | None = None) -> float:
    """The credit of all volunteers' hosts, or of one volunteer's. A banned host keeps its own."""
    query = (
        f"SELECT max(0, round(total(credit), 6)) FROM hosts WHERE id != {LOCAL_HOST} "
        "AND volunteer_id = coalesce(?, volunteer_id)"
    )
    return float(db.execute(query, [volunteer]).fetchone()[0])


def volunteer_count(db: Db) -> int:
    """How many volunteers have joined with a host."""
    query = f"SELECT count(DISTINCT volunteer_id) FROM hosts WHERE volunteer_id != {OWNER}"
    return int(db.execute(query).fetchone()[0])
