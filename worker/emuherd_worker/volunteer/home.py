"""A worker's home folder: its membership, preferences, outbox, saved simulations and state."""

import secrets
from hashlib import sha256
from pathlib import Path
from typing import Literal

import platformdirs
from filelock import FileLock
from pydantic import ValidationError

from emuherd.errors import EmuherdError
from emuherd.files import write_atomically
from emuherd.files.locks import file_lock, is_locked
from emuherd.protocol.join_link import Address
from emuherd.protocol.messages import Credentials
from emuherd.schema import Record
from emuherd_worker.volunteer.outbox import Outbox
from emuherd_worker.volunteer.saved_simulations import SavedSimulations


class Membership(Record):
    """The campaign that a home has joined, as `membership.json` holds it.

    Attributes
    ----------
    certificate
        The coordinator's, in PEM. None if a public authority signed it, or it is on this machine.
    """

    format_version: Literal[1] = 1
    address: Address
    certificate: str | None
    credentials: Credentials
    title: str


class WorkerState(Record):
    """What a running worker last wrote to `state.json`, for `emuherd-worker status`."""

    doing: str
    notices: tuple[str, ...]
    credit: float | None
    gpus: tuple[str, ...] = ()  # A sentence on each.


def default_home() -> Path:
    """Return the worker's folder in the user's data directory."""
    return platformdirs.user_data_path("emuherd-worker", appauthor=False)


class Home:
    """The folder in which a worker keeps all its files. Later releases must still read them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.preferences = path / "preferences.toml"
        self.outbox = Outbox(path / "outbox")
        self.saved_simulations = SavedSimulations(path / "shelf")
        self._membership = path / "membership.json"
        self._state = path / "state.json"
        self._paused = path / "paused"
        self._key = path / "key"
        self._lock = path / ".lock"

    def is_member(self) -> bool:
        return self._membership.exists()

    def membership(self) -> Membership:
        """Read the membership, or raise an EmuherdError if there is none or it is damaged."""
        if not self.is_member():
            raise EmuherdError(
                f"{self.path} has joined no campaign; use 'emuherd-worker join LINK', or name "
                "another home with --home."
            )
        try:
            return Membership.model_validate_json(self._membership.read_bytes())
        except ValidationError:
            raise EmuherdError(
                f"{self._membership} is damaged or from a newer emuherd; upgrade, or delete it "
                "and join again."
            ) from None

    def save_membership(self, membership: Membership) -> None:
        write_atomically(self._membership, membership.model_dump_json(indent=2).encode(), 0o600)

    def key_for(self, address: Address) -> str:
        """Return the secret by which an open campaign recognises this home.

        It stays the same after leaving, and is unrelated to the key that any other coordinator
        gets.
        """
        if not self._key.exists():
            write_atomically(self._key, secrets.token_hex().encode(), 0o600)
        return sha256(self._key.read_bytes() + str(address).encode()).hexdigest()

    def end_membership(self) -> None:
        """Delete all that belongs to the campaign. The preferences and the key stay."""
        for path in (self._membership, self._state, self._paused):
            path.unlink(missing_ok=True)
        self.outbox.clear()
        self.saved_simulations.clear()

    def is_paused(self) -> bool:
        return self._paused.exists()

    def set_paused(self, paused: bool) -> None:
        if paused:
            self._paused.touch()
        else:
            self._paused.unlink(missing_ok=True)

    def state(self) -> WorkerState | None:
        try:
            return WorkerState.model_validate_json(self._state.read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def save_state(self, state: WorkerState) -> None:
        write_atomically(self._state, state.model_dump_json().encode())

    def lock(self) -> FileLock:
        """Return the lock that the one worker running from this home holds."""
        return file_lock(self._lock)

    def is_running(self) -> bool:
        return is_locked(self._lock)
