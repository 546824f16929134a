"""The owner's ways into the dashboard. Secrets are kept only as hashes."""

import secrets
from enum import StrEnum, auto

from emuherd_coordinator.ledger.crowd.volunteers import digest
from emuherd_coordinator.ledger.database import Db

_DAY = 86_400


class LoginKind(StrEnum):
    """What a login secret allows."""

    LINK = auto()  # Works once, and becomes a session.
    SESSION = auto()
    READER = auto()  # For scripts. It reads the JSON API, and does nothing else.


LIFETIMES = {LoginKind.LINK: _DAY, LoginKind.SESSION: 30 * _DAY, LoginKind.READER: 365 * _DAY}


def issue(db: Db, kind: LoginKind, now: float) -> str:
    """Make a new secret of this kind, and return it."""
    secret = secrets.token_hex(24)
    db.execute("DELETE FROM logins WHERE expires_at < ?", [now])
    db.execute("INSERT INTO logins VALUES (?, ?, ?)", [digest(secret), kind, now + LIFETIMES[kind]])
    return secret


def is_valid(db: Db, kind: LoginKind, secret: str, now: float) -> bool:
    """Whether the secret is of this kind, and hasn't expired."""
    query = "SELECT 1 FROM logins WHERE secret = ? AND kind = ? AND expires_at > ?"
    return db.execute(query, [digest(secret), kind, now]).fetchone() is not None


def end(db: Db, secret: str) -> None:
    """Make a secret invalid."""
    db.execute("DELETE FROM logins WHERE secret = ?", [digest(secret)])


def end_all(db: Db) -> None:
    """Make every link, session and token invalid."""
    db.execute("DELETE FROM logins")
