"""The `results/` folder: each result's bytes, in a file named by their SHA-256."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from emuherd.files import write_each_atomically
from emuherd_coordinator.storage.map_store import MapStore


class DamagedResultError(Exception):
    """A result's file is missing, or no longer holds the bytes that its name promises."""

    def __init__(self, digest: str) -> None:
        super().__init__(digest)
        self.digest = digest


class Store:
    """The results' files. Every read checks a file against its name. `maps` has their maps."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.maps = MapStore(folder.parent)

    def put(self, payload: bytes) -> str:
        """Store a result's bytes, and return their digest."""
        digest = hashlib.sha256(payload).hexdigest()
        self.put_all({digest: payload})
        return digest

    def put_all(self, payloads: Mapping[str, bytes]) -> None:
        """Store several results' bytes, by digests that the caller has checked.

        They are on disk by then, so the ledger never records what a crash could lose.
        """
        new = {
            self.path(digest).name: payload
            for digest, payload in payloads.items()
            if self._read(digest) != payload
        }
        if new:
            self._folder.mkdir(exist_ok=True)
            write_each_atomically(self._folder, new)

    def get(self, digest: str) -> bytes:
        """Read a result's bytes, or raise DamagedResultError."""
        payload = self._read(digest)
        if payload is None or hashlib.sha256(payload).hexdigest() != digest:
            raise DamagedResultError(digest)
        return payload

    def is_intact(self, digest: str) -> bool:
        """Whether a result's file is there, and unchanged."""
        try:
            self.get(digest)
        except DamagedResultError:
            return False
        return True

    def path(self, digest: str) -> Path:
        """The file of the result with this digest."""
        return self._folder / f"{digest}.safetensors"

    def is_empty(self) -> bool:
        """Whether no result has been stored."""
        return not any(self._folder.glob("*.safetensors"))

    def _read(self, digest: str) -> bytes | None:
        try:
            return self.path(digest).read_bytes()
        except FileNotFoundError:
            return None
