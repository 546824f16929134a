"""How far each host is believed: its record for each job, its strikes, and bans."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from emuherd_coordinator.ledger.crowd import events
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.states import HostState

STRIKES_TO_BAN = 3
#: A condition on hosts: those of the volunteer who has the host ?1.
SAME_VOLUNTEER = "volunteer_id = (SELECT volunteer_id FROM hosts WHERE id = ?1)"
#: A condition on results: a GPU computed all or part of it.
ON_GPU = "coalesce(device, 'cpu') != 'cpu'"
_RECORD = "host_id = ? AND job = ? AND on_gpu = ?"


class RecordKey(NamedTuple):
    """Names one record. At each job, a host has one for its processor and one for its GPUs."""

    host_id: int
    job: str
    on_gpu: bool


def note_delivery(db: Db, record: RecordKey) -> tuple[int, int, bool]:
    """Count a delivered result, and return the record before it.

    That is the results since its host was last suspected, its streak of confirmed ones, and whether
    a trusted host confirmed any of those.
    """
    db.execute(
        "INSERT INTO records (host_id, job, on_gpu, delivered, since_strike) "
        "VALUES (?, ?, ?, 1, 1) ON CONFLICT (host_id, job, on_gpu) "
        "DO UPDATE SET delivered = delivered + 1, since_strike = since_strike + 1",
        record,
    )
    db.execute("UPDATE hosts SET mishaps = 0, resting_until = 0 WHERE id = ?", [record.host_id])
    query = f"SELECT since_strike - 1, streak, vouched FROM records WHERE {_RECORD}"
    before, streak, vouched = db.execute(query, record).fetchone()
    return before, streak, bool(vouched)


def record_totals(db: Db, host_ids: Sequence[int]) -> dict[int, tuple[int, int]]:
    """How many results each of these hosts has delivered, and its shortest streak at any job."""
    rows = db.execute(
        "SELECT host_id, sum(delivered), min(streak) FROM records "
        "WHERE host_id IN (SELECT value FROM json_each(?)) GROUP BY host_id",
        [json.dumps(host_ids)],
    )
    return {host: (delivered, streak) for host, delivered, streak in rows}


def extend_streak(db: Db, record: RecordKey) -> None:
    """Count one more confirmed result."""
    db.execute(f"UPDATE records SET streak = streak + 1 WHERE {_RECORD}", record)


def shorten_streak(db: Db, record: RecordKey, by: int) -> None:
    """Take confirmations that no longer count off a streak."""
    db.execute(f"UPDATE records SET streak = max(0, streak - ?) WHERE {_RECORD}", [by, *record])


def note_trusted_confirmation(db: Db, record: RecordKey) -> None:
    """Record that a trusted host has confirmed one of a record's results."""
    db.execute(f"UPDATE records SET vouched = 1 WHERE {_RECORD}", record)


def pardon(db: Db, host_id: int) -> None:
    """Clear the strikes of a host's volunteer, and lift the host's ban."""
    db.execute(f"UPDATE hosts SET strikes = 0 WHERE {SAME_VOLUNTEER}", [host_id])
    db.execute(
        "UPDATE hosts SET state = replace(state, 'banned', 'active'), mishaps = 0, "
        "resting_until = 0, quota = max(quota, 1000) WHERE id = ?",
        [host_id],
    )


def strike(db: Db, host_id: int) -> None:
    """Give a strike to a host that was caught with a wrong result, and clear its record.

    The strike is its volunteer's, so every host of theirs shows it, even one that joins later. From
    the third strike on, the host that was caught is banned.
    """
    clear_record(db, host_id)
    db.execute(f"UPDATE hosts SET strikes = strikes + 1 WHERE {SAME_VOLUNTEER}", [host_id])
    db.execute("UPDATE hosts SET quota = max(10, quota / 2) WHERE id = ?", [host_id])
    query = "SELECT name, state, strikes FROM hosts WHERE id = ?"
    name, state, strikes = db.execute(query, [host_id]).fetchone()
    if state == HostState.BANNED:
        return
    events.record(db, f"Host {host_id} ({name}) has a strike, for a wrong result.")
    if strikes >= STRIKES_TO_BAN:
        set_state(db, host_id, HostState.BANNED)
        events.record(
            db, f"Banned host {host_id} ({name}) at strike {strikes}, and revoked its invitation."
        )


def set_state(db: Db, host_id: int, state: HostState) -> None:
    """Set a host's state. A ban also ends its trust and its invitation, or it would join again."""
    if state == HostState.BANNED:
        clear_record(db, host_id)
        db.execute("UPDATE hosts SET trusted = 0 WHERE id = ?", [host_id])
        volunteer = "SELECT volunteer_id FROM hosts WHERE id = ?"
        db.execute(f"UPDATE volunteers SET revoked = 1 WHERE id = ({volunteer})", [host_id])
    db.execute("UPDATE hosts SET state = ? WHERE id = ?", [state, host_id])


def clear_record(db: Db, host_id: int) -> None:
    """Start a host's record again at every job."""
    db.execute(
        "UPDATE records SET since_strike = 0, streak = 0, vouched = 0 WHERE host_id = ?", [host_id]
    )
