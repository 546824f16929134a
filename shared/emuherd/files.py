"""Write a file so that a crash or a full disk leaves the old one or the new one, never a part."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_UNFINISHED = ".part"


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Give a file that takes the place of `path`, durably, once the block has ended well."""
    draft = path.with_name(f".{uuid.uuid4().hex}{_UNFINISHED}")
    try:
        with open(draft, "x+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":  # Only there can a folder be synced, and only there must it be.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_whole(path: Path, content: bytes, mode: int = 0o666) -> None:
    with replacing(path, mode) as file:
        file.write(content)


def remove_unfinished(folder: Path, now: float) -> None:
    """Clear what a killed writer left. A draft touched within the hour may still be in use."""
    for draft in folder.glob(f".*{_UNFINISHED}"):
        with suppress(FileNotFoundError):
            if draft.stat().st_mtime < now - 3600:
                draft.unlink()
