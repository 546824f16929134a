"""Volunteers, their invitations, and their hosts' credentials. Secrets are kept only as hashes."""

import json
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from hashlib import sha256

from emuherd.errors import InputError
from emuherd.protocol.messages import JoinRequest
from emuherd_coordinator.ledger.database import Db

MAX_HOSTS_PER_VOLUNTEER = 2000
OWNER = 1
#: SQL for the name that a volunteer has in public.
PUBLIC_NAME = "coalesce(volunteers.name, 'Volunteer ' || volunteers.id)"


class NotAdmittedError(InputError):
    """A host may not join with what it has shown."""


@dataclass(frozen=True)
class Volunteer:
    """The holder of one invitation, or of one key in an open campaign.

    Attributes
    ----------
    name
        The name to show in public, which is the chosen one if there is one.
    note
        The owner's own reminder of whom the invitation went to.
    """

    id: int
    name: str
    chosen_name: str | None
    team: str | None
    note: str | None
    trusted: bool
    revoked: bool
    hosts: int


@dataclass(frozen=True)
class Admission:
    """A host that has just joined, with its secrets, which are never shown again."""

    host: int
    volunteer: Volunteer
    token: str
    queue_password: str


def digest(secret: str) -> str:
    """The SHA-256 of a secret. Secrets are long and random, so a plain hash hides them."""
    return sha256(secret.encode(errors="replace")).hexdigest()


def find_volunteer(db: Db, number: int) -> Volunteer | None:
    """The volunteer with this id, unless there is none or it is the owner."""
    return next(iter(_select(db, "id = ?", number)), None)


def volunteers_by_id(db: Db, numbers: Collection[int]) -> dict[int, Volunteer]:
    """The volunteers with these ids."""
    chosen = _select(db, "id IN (SELECT value FROM json_each(?))", json.dumps(list(numbers)))
    return {person.id: person for person in chosen}


def invited(db: Db) -> list[Volunteer]:
    """Every volunteer but the owner, in the order of their invitations."""
    return _select(db, "1 ORDER BY id")


def latest_invited(db: Db, find: str, start: int, most: int) -> list[Volunteer]:
    """A page of the volunteers, newest first, with `find` in their name, team or note.

    An invitation's number finds it too.
    """
    holds = (f"instr(casefold({column}), casefold(?1))" for column in (PUBLIC_NAME, "team", "note"))
    condition = f"(?1 = '' OR id = ?1 OR {' OR '.join(holds)}) ORDER BY id DESC LIMIT ?2 OFFSET ?3"
    return _select(db, condition, find, most, start)


def _select(db: Db, condition: str, *values: int | str) -> list[Volunteer]:
    rows = db.execute(
        f"SELECT id, {PUBLIC_NAME}, name, team, note, trusted, revoked, "
        "(SELECT count(*) FROM hosts WHERE volunteer_id = volunteers.id) FROM volunteers "
        f"WHERE id != {OWNER} AND {condition}",
        values,
    )
    return [
        Volunteer(number, name, chosen, team, note, bool(trusted), bool(revoked), hosts)
        for number, name, chosen, team, note, trusted, revoked, hosts in rows
    ]


def invite(db: Db, note: str | None, now: float, *, trusted: bool) -> tuple[int, str]:
    """Make an invitation, and return its volunteer's id and its secret."""
    secret = secrets.token_hex(16)
    number = db.execute(
        "INSERT INTO volunteers (note, invitation, trusted, invited_at) VALUES (?, ?, ?, ?)",
        [note, digest(secret), trusted, now],
    ).lastrowid
    assert number is not None
    return number, secret


def admit(db: Db, request: JoinRequest, now: float, *, open_joining: bool) -> Admission:
    """Add a host, or raise NotAdmittedError.

    A name or team that comes with it replaces the volunteer's earlier one. Their strikes stay.
    """
    if request.invitation is None and open_joining:
        number: int | None = _holder_of_key(db, request.key or secrets.token_hex(), now)
    else:
        number = _holder_of_invitation(db, request.invitation)
    if number is None or not (volunteer := find_volunteer(db, number)):
        raise NotAdmittedError("This campaign knows no such invitation; ask its owner for a link.")
    if volunteer.revoked:
        raise NotAdmittedError("This invitation has been revoked; ask the owner for a new link.")
    if volunteer.trusted and volunteer.hosts:
        raise NotAdmittedError("A trusted link works once; make one for each host.")
    if volunteer.hosts >= MAX_HOSTS_PER_VOLUNTEER:
        raise NotAdmittedError(f"One invitation admits {MAX_HOSTS_PER_VOLUNTEER} hosts at most.")
    rename(db, number, request.name or volunteer.chosen_name, request.team or volunteer.team)
    token, password = secrets.token_hex(), secrets.token_hex()
    host = db.execute(
        "INSERT INTO hosts (volunteer_id, name, trusted, token, queue_password, strikes) "
        "SELECT ?1, ?2, ?3, ?4, ?5, coalesce(max(strikes), 0) FROM hosts WHERE volunteer_id = ?1",
        [volunteer.id, request.host_name, volunteer.trusted, digest(token), digest(password)],
    ).lastrowid
    assert host is not None
    return Admission(host, volunteers_by_id(db, [number])[number], token, password)


def _holder_of_key(db: Db, key: str, now: float) -> int:
    """The id of the volunteer with this key. A new key makes a new one, with no invitation."""
    db.execute(
        "INSERT OR IGNORE INTO volunteers (note, key, invited_at) VALUES ('joined openly', ?, ?)",
        [digest(key), now],
    )
    return db.execute("SELECT id FROM volunteers WHERE key = ?", [digest(key)]).fetchone()[0]


def _holder_of_invitation(db: Db, secret: str | None) -> int | None:
    query = "SELECT id FROM volunteers WHERE invitation = ?"
    row = db.execute(query, [digest(secret or "")]).fetchone()
    return row[0] if row else None


def rename(db: Db, volunteer_id: int, name: str | None, team: str | None) -> None:
    """Set a volunteer's public name and team."""
    db.execute("UPDATE volunteers SET name = ?, team = ? WHERE id = ?", [name, team, volunteer_id])


def revoke(db: Db, volunteer_id: int) -> None:
    """Stop an invitation from admitting more hosts."""
    db.execute("UPDATE volunteers SET revoked = 1 WHERE id = ?", [volunteer_id])


def token_holder(db: Db, token: str) -> tuple[int, str] | None:
    """The id and state of the host with this token, if there is one."""
    row = db.execute("SELECT id, state FROM hosts WHERE token = ?", [digest(token)]).fetchone()
    return (row[0], row[1]) if row else None


def queue_passwords(db: Db) -> dict[int, str]:
    """The hash of the Redis password of each host that may use the queue."""
    query = (
        "SELECT id, queue_password FROM hosts WHERE state = 'active' AND queue_password NOT NULL"
    )
    return dict(db.execute(query))
