"""Hosts: what they offer, when they may have work, and the credit that they have earned."""

import math
import sqlite3
from dataclasses import dataclass
from functools import lru_cache

from emuherd.jobs.simulations.devices import DeviceName
from emuherd.protocol.work import Abilities
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.states import HostState

#: The machine that holds the folder.
LOCAL_HOST = 1
#: A host not heard from for this many seconds is offline. Heartbeats come every ten. In a large
#: crowd they come less often, and the column `silence` allows for that.
SILENCE = 60.0

_DAY = 86_400
_CREDIT_HALF_LIFE = 7 * _DAY
_LONGEST_REST = 3600.0
#: A condition on hosts: a volunteer's, and online at the time :now.
HEARD = (
    f"hosts.state = 'active' AND hosts.id != {LOCAL_HOST} AND seen_at > :now - silence "
    "AND NOT json_extract(abilities, '$.stopping') IS 1"
)
#: Online and not resting. SQLite filters these, as Python would hold up every upload meanwhile.
_READY = f"{HEARD} AND resting_until <= :now"
_CORES = "json_extract(abilities, '$.cores')"
_GPUS = f"min({_CORES}, coalesce(json_array_length(abilities, '$.gpus'), 0))"

_parse_abilities = lru_cache(4096)(Abilities.model_validate_json)


@dataclass(frozen=True)
class Host:
    """One machine's worker, as the ledger knows it at one moment.

    Attributes
    ----------
    silence
        The seconds without a heartbeat after which it is offline.
    speed
        Its processor's speed, relative to the core that job costs are stated for.
    resting_until
        After failed or late tasks, it gets no work until this time.
    quota_left
        How many more tasks it may have today, unless it is trusted.
    recent_credit
        Credit a day, averaged with a half-life of a week.
    """

    id: int
    volunteer_id: int
    name: str
    state: HostState
    trusted: bool
    abilities: Abilities | None
    seen_at: float | None
    silence: float
    speed: float
    strikes: int
    resting_until: float
    quota_left: int
    credit: float
    recent_credit: float

    @classmethod
    def from_row(cls, row: sqlite3.Row, now: float) -> "Host":
        """Build a host from its row in the ledger."""
        abilities = _parse_abilities(row["abilities"]) if row["abilities"] else None
        used = row["quota_used"] if row["quota_day"] == now // _DAY else 0
        return cls(
            id=row["id"],
            volunteer_id=row["volunteer_id"],
            name=row["name"],
            state=HostState(row["state"]),
            trusted=bool(row["trusted"]),
            abilities=abilities,
            seen_at=row["seen_at"],
            silence=row["silence"],
            speed=row["speed"],
            strikes=row["strikes"],
            resting_until=row["resting_until"],
            quota_left=row["quota"] * max(1, abilities.cores if abilities else 1) - used,
            credit=max(0.0, round(row["credit"], 6)),
            recent_credit=credit_a_day(row["recent_credit"], now - row["recent_credit_at"]),
        )

    def online(self, now: float) -> bool:
        """Whether it is active, has been heard from lately, and isn't stopping."""
        heard = self.seen_at is not None and now - self.seen_at < self.silence
        stopping = self.abilities and self.abilities.stopping
        return heard and self.state == HostState.ACTIVE and not stopping


@dataclass
class Holding:
    """The open leases that a host has for one device, and the seconds that they should take."""

    leases: int
    seconds: float


def find_host(db: Db, host_id: int, now: float) -> Host | None:
    """The host with this id, if there is one."""
    row = db.execute("SELECT * FROM hosts WHERE id = ?", [host_id]).fetchone()
    return Host.from_row(row, now) if row else None


def hosts_named(db: Db, name: str, now: float) -> list[Host]:
    """The volunteers' hosts that have this name."""
    rows = db.execute("SELECT * FROM hosts WHERE name = ? AND id != ?", [name, LOCAL_HOST])
    return [Host.from_row(row, now) for row in rows]


def hosts_of(db: Db, volunteer_id: int, now: float) -> list[Host]:
    """A volunteer's hosts, in the order of joining."""
    rows = db.execute("SELECT * FROM hosts WHERE volunteer_id = ? ORDER BY id", [volunteer_id])
    return [Host.from_row(row, now) for row in rows]


def strike_count(db: Db) -> int:
    """The sum of all hosts' strikes, which rises whenever a host is caught."""
    return int(db.execute("SELECT total(strikes) FROM hosts").fetchone()[0])


def cores_on_offer(db: Db, now: float) -> int:
    """The number of cores of the volunteers' hosts that can take work now."""
    query = f"SELECT total({_CORES}) FROM hosts WHERE {_READY}"
    return int(db.execute(query, {"now": now}).fetchone()[0])


def gpus_on_offer(db: Db, now: float) -> int:
    """The number of GPUs of the volunteers' hosts that can take work now."""
    query = f"SELECT total({_GPUS}) FROM hosts WHERE {_READY}"
    return int(db.execute(query, {"now": now}).fetchone()[0])


def hosts_with_room(
    db: Db, now: float, *, on_gpus: bool
) -> list[tuple[Host, dict[DeviceName, Holding]]]:
    """The hosts with room for a lease, fastest first, with what they hold for each device.

    Room on a GPU counts only with `on_gpus`. This only leaves out hosts that are plainly full, and
    `Abilities` says how much room the others have.
    """
    rows = db.execute(
        f"""
        SELECT hosts.*,
            count(*) FILTER (WHERE device = 'cpu') AS cpu_leases,
            count(*) FILTER (WHERE device = 'cuda') AS cuda_leases,
            total(seconds) FILTER (WHERE device = 'cpu') AS cpu_seconds,
            total(seconds) FILTER (WHERE device = 'cuda') AS cuda_seconds
        FROM hosts LEFT JOIN leases ON host_id = hosts.id AND leases.state != 'closed'
        WHERE {_READY} GROUP BY hosts.id
        HAVING cpu_leases < 2 * ({_CORES} - iif(cuda_leases, min(1, {_GPUS}), 0))
            OR (:on_gpus AND cuda_leases < 2 * {_GPUS})
        ORDER BY speed DESC, hosts.id
        """,
        {"now": now, "on_gpus": on_gpus},
    )
    return [(Host.from_row(row, now), _holdings(row)) for row in rows]


def _holdings(row: sqlite3.Row) -> dict[DeviceName, Holding]:
    return {
        "cpu": Holding(row["cpu_leases"], row["cpu_seconds"]),
        "cuda": Holding(row["cuda_leases"], row["cuda_seconds"]),
    }


def longest_silence(db: Db) -> float:
    """The longest that any host with an open lease may stay silent."""
    holders = "SELECT host_id FROM leases WHERE state != 'closed'"
    query = f"SELECT max(silence) FROM hosts WHERE id IN ({holders})"
    return db.execute(query).fetchone()[0] or SILENCE


def last_online(db: Db) -> list[int]:
    """The volunteers' hosts that were online when any was last heard from."""
    (last,) = db.execute(f"SELECT max(seen_at) FROM hosts WHERE id != {LOCAL_HOST}").fetchone()
    return [host for (host,) in db.execute(f"SELECT id FROM hosts WHERE {HEARD}", {"now": last})]


def end_long_silence(db: Db, host_id: int) -> None:
    """Allow a host no more than the usual silence, until its next heartbeat."""
    db.execute("UPDATE hosts SET silence = ? WHERE id = ?", [SILENCE, host_id])


def note_contact(
    db: Db, host_id: int, abilities: Abilities, now: float, silence: float = SILENCE
) -> None:
    """Record a heartbeat: when the host was heard from, and what it offers."""
    db.execute(
        "UPDATE hosts SET abilities = ?, seen_at = ?, silence = ? WHERE id = ?",
        [abilities.model_dump_json(), now, silence, host_id],
    )


def use_quota(db: Db, host_id: int, tasks: int, now: float) -> None:
    """Count so many tasks against the host's quota for today."""
    db.execute(
        "UPDATE hosts SET quota_used = ?1 + quota_used * (quota_day = ?2), quota_day = ?2 "
        "WHERE id = ?3",
        [tasks, int(now // _DAY), host_id],
    )


def note_failed_lease(db: Db, host_id: int, now: float) -> None:
    """Count a failed or late lease against a host.

    One may be the task's fault. From the second in a row, the host rests ever longer.
    """
    (before,) = db.execute("SELECT mishaps FROM hosts WHERE id = ?", [host_id]).fetchone()
    rest = min(5.0 * 2 ** min(before - 1, 20), _LONGEST_REST) if before else 0
    db.execute(
        "UPDATE hosts SET mishaps = mishaps + 1, resting_until = ?, quota = max(10, quota - ?) "
        "WHERE id = ?",
        [now + rest, 10 * before, host_id],
    )


def clamp_future_times(db: Db, now: float) -> None:
    """Correct the times from a clock that has since been set back, which would hold a host up."""
    db.execute(
        "UPDATE hosts SET seen_at = min(seen_at, ?1), resting_until = 0 "
        "WHERE seen_at > ?1 + 1 OR resting_until > ?1 + ?2",
        [now, _LONGEST_REST],
    )


def end_rests(db: Db) -> None:
    """End every host's rest."""
    db.execute("UPDATE hosts SET mishaps = 0, resting_until = 0 WHERE mishaps")


def add_credit(db: Db, host_id: int, credit: float, *, earned_at: float, now: float) -> None:
    """Add to a host's credit, and raise its quota. Negative credit reverses earlier credit."""
    query = "SELECT recent_credit, recent_credit_at FROM hosts WHERE id = ?"
    recent, since = db.execute(query, [host_id]).fetchone()
    recent = recent * _decay(now - since) + credit * _decay(now - earned_at)
    db.execute(
        "UPDATE hosts SET credit = credit + ?, recent_credit = ?, recent_credit_at = ?, "
        "quota = quota + ? WHERE id = ?",
        [credit, recent, now, 2 * (credit > 0), host_id],
    )


def credit_a_day(stored: float, age: float) -> float:
    """Turn the column `recent_credit`, as it was written `age` seconds ago, into credit a day."""
    return max(0.0, stored * _decay(age) * math.log(2) * _DAY / _CREDIT_HALF_LIFE)


def _decay(seconds: float) -> float:
    return math.exp2(-max(seconds, 0) / _CREDIT_HALF_LIFE)
