"""Finished work waits here, on disk, until the coordinator has confirmed it."""

import logging
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

from emuherd.files import write_atomically
from emuherd.protocol.uploads import DamagedUploadError, Upload, pack, unpack

_log = logging.getLogger(__name__)


class Outbox:
    """A folder with one file for each upload."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, upload: Upload, payload: bytes) -> None:
        """Save an upload durably."""
        self.folder.mkdir(exist_ok=True)
        write_atomically(self._path(upload), pack(upload, payload))

    def uploads(self, skipping: Container[str] = ()) -> Iterator[tuple[Upload, bytes]]:
        """Yield each upload with its result's bytes, except those of the leases in `skipping`.

        A damaged file is dropped, and the coordinator has its task done again.
        """
        for path in self._files():
            if _lease(path) in skipping:
                continue
            try:
                with path.open("rb") as file:
                    upload, payload = unpack(file, path.stat().st_size)
                if path != self._path(upload):
                    raise DamagedUploadError("an upload has another's name")
            except FileNotFoundError:
                continue
            except DamagedUploadError:
                _log.warning("Dropped the damaged file %s.", path)
                path.unlink(missing_ok=True)
            else:
                yield upload, payload

    def __len__(self) -> int:
        return len(self._files())

    def remove(self, upload: Upload) -> None:
        self._path(upload).unlink(missing_ok=True)

    def leases(self) -> set[str]:
        """Return the leases that have an upload waiting."""
        return set(map(_lease, self._files()))

    def megabytes(self) -> float:
        total = 0
        for path in self._files():
            with suppress(FileNotFoundError):
                total += path.stat().st_size
        return total / 1e6

    def clear(self) -> None:
        for path in self._files():
            path.unlink(missing_ok=True)

    def _path(self, upload: Upload) -> Path:
        return self.folder / f"{upload.attempt:012d}-{upload.lease}.result"

    def _files(self) -> list[Path]:
        return sorted(self.folder.glob(f"*-{'[0-9a-f]' * 32}.result"))


def _lease(path: Path) -> str:
    return path.stem[-32:]
