"""Finished work waits here, on disk, until the coordinator has confirmed it."""

import logging
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

from emuherd.files import write_whole
from emuherd.protocol.uploads import DamagedUploadError, Upload, pack, unpack

_log = logging.getLogger(__name__)


class Outbox:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, parcel: Upload, payload: bytes) -> None:
        self.folder.mkdir(exist_ok=True)
        write_whole(self._path(parcel), pack(parcel, payload))

    def parcels(self, skipping: Container[str] = ()) -> Iterator[tuple[Upload, bytes]]:
        """A damaged file is dropped, and the coordinator has its task done again."""
        for path in self._files():
            if _lease(path) in skipping:
                continue
            try:
                with path.open("rb") as file:
                    parcel, payload = unpack(file, path.stat().st_size)
                if path != self._path(parcel):
                    raise DamagedUploadError("a parcel has another's name")
            except FileNotFoundError:
                continue
            except DamagedUploadError:
                _log.warning("Dropped the damaged file %s.", path)
                path.unlink(missing_ok=True)
            else:
                yield parcel, payload

    def __len__(self) -> int:
        return len(self._files())

    def remove(self, parcel: Upload) -> None:
        self._path(parcel).unlink(missing_ok=True)

    def leases(self) -> set[str]:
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

    def _path(self, parcel: Upload) -> Path:
        return self.folder / f"{parcel.attempt:012d}-{parcel.lease}.result"

    def _files(self) -> list[Path]:
        return sorted(self.folder.glob(f"*-{'[0-9a-f]' * 32}.result"))


def _lease(path: Path) -> str:
    return path.stem[-32:]
