"""The `maps/` folder: each result's maps, and those that are still being uploaded."""

import os
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from pathlib import Path

from emuherd.arrays import Array
from emuherd.files import move_durably
from emuherd.jobs.maps import map_files, read_map
from emuherd.jobs.outputs import MapOutput

MAPS = "maps"
#: A file that was written within so many seconds may belong to an upload that is under way.
_IN_USE_SECONDS = 3600


class MapStore:
    """The maps' files. One is named for its output, and for the SHA-256 of its result."""

    def __init__(self, campaign: Path) -> None:
        self._folder = campaign / MAPS
        self._incoming = self._folder / ".incoming"

    @staticmethod
    def name(digest: str, output: str) -> str:
        """Return a map's path within the campaign's folder."""
        return f"{MAPS}/{digest}-{output}.npy"

    def path(self, digest: str, output: str) -> Path:
        return self._folder.parent / self.name(digest, output)

    def receive(self, attempt: int, output: str, offset: int, piece: bytes) -> int:
        """Add a piece to an upload if it goes on from what is there, and return the bytes there."""
        self._incoming.mkdir(parents=True, exist_ok=True)
        with self._upload(attempt, output).open("ab") as file:
            if offset == file.seek(0, os.SEEK_END):
                file.write(piece)
            return file.tell()

    def receive_files(self, attempt: int, folder: Path) -> None:
        """Take the maps that this machine's own job left in a folder, as if they were uploaded."""
        for file in map_files(folder):
            self._incoming.mkdir(parents=True, exist_ok=True)
            file.replace(self._upload(attempt, file.stem))

    def read_upload(self, attempt: int, digest: str, output: MapOutput, row: Array) -> Array:
        """Return an upload's pixels, or raise `BadResultError`. It may have been kept already."""
        file = self._upload(attempt, output.name)
        return read_map(file if file.exists() else self.path(digest, output.name), output, row)

    def store_upload(self, attempt: int, digest: str, output: str) -> None:
        """Store an upload that has been checked."""
        with suppress(FileNotFoundError):
            move_durably(self._upload(attempt, output), self.path(digest, output))

    def drop_uploads(self, attempt: int) -> None:
        for file in self._incoming.glob(f"{attempt}-*"):
            file.unlink(missing_ok=True)

    def drop_abandoned(self, is_open: Callable[[int], bool], now: float) -> None:
        """Delete the uploads of attempts that have ended."""
        for attempt in {int(file.name.partition("-")[0]) for file in self._incoming.glob("*-*")}:
            if not is_open(attempt) and _are_idle(self._incoming.glob(f"{attempt}-*"), now):
                self.drop_uploads(attempt)

    def drop_all_but(self, digests: Container[str], now: float) -> None:
        """Delete the maps of all other results."""
        for file in self._folder.glob(f"{'[0-9a-f]' * 64}-*.npy"):
            if file.name[:64] not in digests and _are_idle([file], now):
                file.unlink(missing_ok=True)

    def stored_bytes(self) -> int:
        total = 0
        for file in self._folder.glob("*.npy"):
            with suppress(FileNotFoundError):
                total += file.stat().st_size
        return total

    def _upload(self, attempt: int, output: str) -> Path:
        return self._incoming / f"{attempt}-{output}"


def _are_idle(files: Iterable[Path], now: float) -> bool:
    with suppress(FileNotFoundError):
        return all(file.stat().st_mtime < now - _IN_USE_SECONDS for file in files)
    return False
