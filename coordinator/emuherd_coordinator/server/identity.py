"""What a server keeps across restarts, in the campaign's private `server/` folder."""

import secrets
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from emuherd.errors import EmuherdError
from emuherd.files import write_atomically
from emuherd.protocol.join_link import Address
from emuherd.schema import Record
from emuherd_coordinator.storage.folder import server_folder

_FILE = "server.json"


class Identity(Record):
    """A server's secrets, and where it was last reached.

    Attributes
    ----------
    prefix
        Starts the name of each of this campaign's Redis users, as a Redis may serve several.
    address
        Where volunteers last reached it, and by which certificate. Join links are made of these.
    port_behind_proxy
        Where the web server listened, if that address was a reverse proxy's.
    dashboard
        Where the dashboard was last served, with volunteers or without.
    """

    format_version: Literal[1] = 1
    prefix: str = Field(default_factory=lambda: f"emuherd-{secrets.token_hex(4)}-")
    cookie_key: str = Field(default_factory=secrets.token_hex)
    address: Address | None = None
    fingerprint: str | None = None
    redis_port: int | None = None
    port_behind_proxy: int | None = None
    dashboard: Address | None = None


def read_identity(campaign: Path) -> Identity:
    """Read the server's identity, or make a new one if it has never served."""
    path = campaign / "server" / _FILE
    try:
        return Identity.model_validate_json(path.read_bytes()) if path.exists() else Identity()
    except ValidationError:
        raise EmuherdError(f"{path} is damaged or from a newer emuherd; restore it.") from None


def save_identity(campaign: Path, identity: Identity) -> None:
    """Write the identity to a file that only its owner can read."""
    write_atomically(
        server_folder(campaign) / _FILE, identity.model_dump_json(indent=2).encode(), 0o600
    )
