"""Volunteers, their invitations, and their hosts' credentials. Secrets are kept only as hashes."""

import secrets
from dataclasses import dataclass
from hashlib import sha256

from emuherd.errors import InputError
from emuherd.protocol.messages import JoinRequest
from emuherd_coordinator.ledger.database import Db

MAX_HOSTS_PER_VOLUNTEER = 2000
OWNER = 1


class NotAdmittedError(InputError):
    """A host may not join with what it has shown."""


@dataclass(frozen=True)
class Volunteer:
    """The holder of one invitation, or of one key in an open campaign.

    Attributes
    ----------
    note
        The owner's own reminder of whom the invitation went to.
    """

    id: int
    chosen_name: str | None
    team: str | None
    note: str | None
    trusted: bool
    revoked: bool
    hosts: int

    @property
    def name(self) -> str:
        """The name to show in public."""
        return self.chosen_name or f"Volunteer {self.id}"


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


def all_volunteers(db: Db, only: int | None = None) -> dict[int, Volunteer]:
    """Every volunteer by id, or only the one with this id."""
    rows = db.execute(
        "SELECT id, name, team, note, trusted, revoked, "
        "(SELECT count(*) FROM hosts WHERE volunteer_id = volunteers.id) FROM volunteers "
        + ("ORDER BY id" if only is None else "WHERE id = ?"),
        [] if only is None else [only],
    )
    return {
        number: Volunteer(number, name, team, note, bool(trusted), bool(revoked), hosts)
        for number, name, team, note, trusted, revoked, hosts in rows
    }


def invited(db: Db) -> list[Volunteer]:
    """Every volunteer but the owner."""
    return [person for person in all_volunteers(db).values() if person.id != OWNER]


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

    The first name and team that come with an invitation stay, and so do its strikes.
    """
    if request.invitation is None and open_joining:
        number: int | None = _holder_of_key(db, request.key or secrets.token_hex(), now)
    else:
        number = _holder_of_invitation(db, request.invitation)
    if number is None:
        raise NotAdmittedError("This campaign knows no such invitation; ask its owner for a link.")
    volunteer = all_volunteers(db, number)[number]
    if volunteer.revoked:
        raise NotAdmittedError("This invitation has been revoked; ask the owner for a new link.")
    if volunteer.trusted and volunteer.hosts:
        raise NotAdmittedError("A trusted link works once; make one for each host.")
    if volunteer.hosts >= MAX_HOSTS_PER_VOLUNTEER:
        raise NotAdmittedError(f"One invitation admits {MAX_HOSTS_PER_VOLUNTEER} hosts at most.")
    db.execute(
        "UPDATE volunteers SET name = coalesce(name, ?), team = coalesce(team, ?) WHERE id = ?",
        [request.name, request.team, volunteer.id],
    )
    token, password = secrets.token_hex(), secrets.token_hex()
    host = db.execute(
        "INSERT INTO hosts (volunteer_id, name, trusted, token, queue_password, strikes) "
        "SELECT ?1, ?2, ?3, ?4, ?5, coalesce(max(strikes), 0) FROM hosts WHERE volunteer_id = ?1",
        [volunteer.id, request.host_name, volunteer.trusted, digest(token), digest(password)],
    ).lastrowid
    assert host is not None
    return Admission(host, all_volunteers(db, volunteer.id)[volunteer.id], token, password)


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
