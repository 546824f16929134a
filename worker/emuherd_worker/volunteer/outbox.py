"""Finished work waits here, on disk, until the coordinator has confirmed it."""

import logging
import shutil
import time
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from emuherd.files import move_durably, write_atomically
from emuherd.jobs.maps import map_files
from emuherd.protocol.uploads import DamagedUploadError, Upload, pack, unpack

_log = logging.getLogger(__name__)


class Outbox:
    """A folder with one file for each upload, and beside it a folder for any maps."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, upload: Upload, payload: bytes, maps: Sequence[Path] = ()) -> None:
        """Save an upload durably, and move the files of its maps here."""
        self.folder.mkdir(exist_ok=True)
        path = self._path(upload)
        for file in maps:
            _maps_folder(path).mkdir(exist_ok=True)
            move_durably(file, _maps_folder(path) / file.name)
        write_atomically(path, pack(upload, payload))

    def maps(self, upload: Upload) -> list[Path]:
        """Return the files of an upload's maps."""
        return map_files(_maps_folder(self._path(upload)))

    def uploads(self, skipping: Container[str] = ()) -> Iterator[tuple[Upload, bytes]]:
        """Yield each upload with its result's bytes, except those of the leases in `skipping`.

        A damaged file is dropped, and the coordinator has its task done again.
        """
        self._drop_stray_maps()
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
                _delete(path)
            else:
                yield upload, payload

    def __len__(self) -> int:
        return len(self._files())

    def remove(self, upload: Upload) -> None:
        _delete(self._path(upload))

    def leases(self) -> set[str]:
        """Return the leases that have an upload waiting."""
        return set(map(_lease, self._files()))

    def megabytes(self) -> float:
        total = 0
        for path in (*self._files(), *self.folder.glob("*.maps/*")):
            with suppress(FileNotFoundError):
                total += path.stat().st_size
        return total / 1e6

    def clear(self) -> None:
        for path in (*self._files(), *self.folder.glob("*.maps")):
            _delete(path.with_suffix(".result"))

    def _drop_stray_maps(self) -> None:
        """Delete the maps that a crash left without their result."""
        for maps in self.folder.glob("*.maps"):
            with suppress(FileNotFoundError):
                path = maps.with_suffix(".result")
                if not path.exists() and maps.stat().st_mtime < time.time() - 3600:
                    _delete(path)

    def _path(self, upload: Upload) -> Path:
        return self.folder / f"{upload.attempt:012d}-{upload.lease}.result"

    def _files(self) -> list[Path]:
        return sorted(self.folder.glob(f"*-{'[0-9a-f]' * 32}.result"))


def _lease(path: Path) -> str:
    return path.stem[-32:]


def _maps_folder(path: Path) -> Path:
    return path.with_suffix(".maps")


def _delete(path: Path) -> None:
    path.unlink(missing_ok=True)
    shutil.rmtree(_maps_folder(path), ignore_errors=True)
