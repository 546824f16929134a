"""The owner's ways into the dashboard. Secrets are kept only as hashes."""

import secrets
from enum import StrEnum, auto

from emuherd_coordinator.ledger.crowd.volunteers import digest
from emuherd_coordinator.ledger.database import Db

_DAY = 86_400


class Pass(StrEnum):
    LINK = auto()  # Works once, and becomes a session.
    SESSION = auto()
    READER = auto()  # For scripts. It reads the JSON API, and does nothing else.


LIFETIMES = {Pass.LINK: _DAY, Pass.SESSION: 30 * _DAY, Pass.READER: 365 * _DAY}


def issue(db: Db, kind: Pass, now: float) -> str:
    secret = secrets.token_hex(24)
    db.execute("DELETE FROM logins WHERE expires_at < ?", [now])
    db.execute("INSERT INTO logins VALUES (?, ?, ?)", [digest(secret), kind, now + LIFETIMES[kind]])
    return secret


def is_valid(db: Db, kind: Pass, secret: str, now: float) -> bool:
    query = "SELECT 1 FROM logins WHERE secret = ? AND kind = ? AND expires_at > ?"
    return db.execute(query, [digest(secret), kind, now]).fetchone() is not None


def end(db: Db, secret: str) -> None:
    db.execute("DELETE FROM logins WHERE secret = ?", [digest(secret)])


def end_all(db: Db) -> None:
    db.execute("DELETE FROM logins")
