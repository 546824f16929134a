"""Write a file so that a crash or a full disk leaves the old one or the new one, never a part."""

import os
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_TEMPORARY_SUFFIX = ".part"


@contextmanager
def atomic_writer(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Open a temporary file that durably replaces `path` if the block ends without an error."""
    with _replacing(path, mode) as file:
        yield file
    _flush_folder(path.parent)


@contextmanager
def _replacing(path: Path, mode: int) -> Iterator[BinaryIO]:
    temporary = path.with_name(f".{uuid.uuid4().hex}{_TEMPORARY_SUFFIX}")
    try:
        with open(temporary, "x+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            _flush_to_drive(file.fileno())
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


def _flush_folder(path: Path) -> None:
    if os.name == "posix":  # Only there can a folder be synced, and only there must it be.
        folder = os.open(path, os.O_RDONLY)
        try:
            _flush_to_drive(folder)
        finally:
            os.close(folder)


def _flush_to_drive(descriptor: int) -> None:
    """On macOS `fsync` leaves the data in the drive's cache, which a power cut empties."""
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # Some file systems, such as network ones, have only `fsync`.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Replace the file at `path` atomically and durably."""
    with atomic_writer(path, mode) as file:
        file.write(content)


def move_durably(source: Path, target: Path) -> None:
    """Move a file within one file system, and have it on the drive."""
    with source.open("r+b") as file:
        _flush_to_drive(file.fileno())
    source.replace(target)
    _flush_folder(target.parent)


def write_each_atomically(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Replace several files in a folder, by name. That waits for the drive less than one by one."""
    with ExitStack() as files:
        for name, content in contents.items():
            files.enter_context(_replacing(folder / name, 0o666)).write(content)
    _flush_folder(folder)


def remove_unfinished(folder: Path, now: float) -> None:
    """Delete the temporary files that a killed writer left.

    One that was modified within an hour before `now` may still be in use, and is kept.
    """
    for temporary in folder.glob(f".*{_TEMPORARY_SUFFIX}"):
        with suppress(FileNotFoundError):
            if temporary.stat().st_mtime < now - 3600:
                temporary.unlink()
