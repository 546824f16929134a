"""Credit by volunteer, team and host, as the public sees it."""

from typing import NamedTuple

from emuherd.schema import Record
from emuherd_coordinator.ledger.crowd.hosts import LOCAL_HOST, credit_a_day
from emuherd_coordinator.ledger.crowd.volunteers import OWNER, PUBLIC_NAME
from emuherd_coordinator.ledger.database import Db

#: A ban takes a volunteer's name and team off the boards, unless another host of theirs works on.
_LISTED = f"""
    hosts CROSS JOIN volunteers ON volunteers.id = volunteer_id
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
    """Lines of a board from the highest credit down, or only those whose name holds `find`.

    Only a search finds those without credit, so that merely joining puts no name on show.
    """
    key, name, counted = BOARDS[board]
    # Without a search, only the lines up to the last one shown need a rank.
    lines = db.execute(
        f"""
        SELECT * FROM (
            SELECT row_number() OVER (ORDER BY earned DESC, first) AS rank, name,
                max(0, round(earned, 6)) AS credit, members
            FROM (
                SELECT total(credit) AS earned, min(hosts.id) AS first, {name} AS name,
                    group_concat(hosts.id) AS members
                FROM {_LISTED} AND {counted} GROUP BY {key} ORDER BY earned DESC, first
                LIMIT iif(:find = '', :start + :most, -1)
            )
        ) WHERE iif(:find = '', credit > 0, instr(casefold(name), casefold(:find)))
        ORDER BY rank LIMIT :most OFFSET :start
        """,
        {"find": find, "most": most, "start": start},
    ).fetchall()
    query = (
        "SELECT recent_credit, recent_credit_at FROM json_each('[' || ? || ']') "
        "CROSS JOIN hosts ON hosts.id = value"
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
