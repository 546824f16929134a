"""What a server keeps across restarts, in the campaign's private `server/` folder."""

import secrets
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from emuherd.errors import EmuherdError
from emuherd.files import write_whole
from emuherd.protocol.join_link import Address
from emuherd.schema import Record

_FILE = "server.json"


class Identity(Record):
    format_version: Literal[1] = 1
    #: Starts the name of each of this campaign's Redis users, as a Redis may serve several.
    prefix: str = Field(default_factory=lambda: f"emuherd-{secrets.token_hex(4)}-")
    cookie_key: str = Field(default_factory=secrets.token_hex)
    #: Where volunteers last reached it, and by which certificate. Join links are made of these.
    address: Address | None = None
    fingerprint: str | None = None
    redis_port: int | None = None
    #: Where the dashboard was last served, with volunteers or without.
    dashboard: Address | None = None


def server_folder(campaign: Path) -> Path:
    folder = campaign / "server"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def read_identity(campaign: Path) -> Identity:
    path = campaign / "server" / _FILE
    try:
        return Identity.model_validate_json(path.read_bytes()) if path.exists() else Identity()
    except ValidationError:
        raise EmuherdError(f"{path} is damaged or from a newer emuherd; restore it.") from None


def keep_identity(campaign: Path, identity: Identity) -> None:
    write_whole(server_folder(campaign) / _FILE, identity.model_dump_json(indent=2).encode(), 0o600)
