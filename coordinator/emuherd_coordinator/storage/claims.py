"""The files in a campaign's `.machines/`, by which machines take turns with its ledger.

SQLite's write-ahead log is shared through memory, so two machines that open it at once damage it.
Locks alone can't prevent that, as many clusters' file systems keep them within one node. So each
open ledger has a *claim*: a file that its process keeps locked, and touches every second.
"""

import os
import platform
import uuid
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote, unquote

from emuherd.files.locks import file_lock, is_locked

#: A claim that is unlocked, and has been untouched for this many seconds, is abandoned.
ABANDONED_AFTER = 60.0


@cache
def machine_id() -> str:
    """A name for the running kernel, which containers share though their host names differ."""
    try:
        identity = Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        identity = platform.node()
    return sha256(identity.encode()).hexdigest()[:16]


def claims_folder(ledger: Path) -> Path:
    """The folder of the claims on this ledger."""
    return ledger.absolute().with_name(".machines")


def new_file(place: Path, suffix: str) -> Path:
    """A path that no other process uses, and that says which machine made it."""
    return place / f"{machine_id()}-{uuid.uuid4().hex}@{quote(platform.node(), '')}{suffix}"


def is_local(file: Path) -> bool:
    """Whether this machine made the file."""
    return file.name.startswith(machine_id())


def host_name(file: Path) -> str:
    """The host name of the machine that made the file."""
    return unquote(file.stem.partition("@")[2])


def is_in_use(file: Path, now: float) -> bool:
    """Whether the process that made the file may still be running. `now` is the file server's."""
    if file.suffix == ".claim" and ((locked := is_locked(file)) or is_local(file)):
        return locked
    return is_fresh(file, now)


def is_fresh(file: Path, now: float) -> bool:
    """Whether the file was touched lately. `now` is the file server's."""
    try:
        with file.open("rb") as opened:  # NFS gives a cached time until a file is opened.
            return now - os.fstat(opened.fileno()).st_mtime < ABANDONED_AFTER
    except FileNotFoundError:
        return False


class Claim:
    """This process's claim on a ledger. It holds only if no other machine has one in use."""

    def __init__(self, place: Path) -> None:
        place.mkdir(exist_ok=True)
        self.file = new_file(place, ".claim")
        self._lock = file_lock(self.file, thread_local=False)
        self._lock.acquire()

    def survey(self) -> tuple[list[Path], list[Path]]:
        """Return the other claims that are in use, and all the files that are abandoned."""
        now = self.file.stat().st_mtime  # The machines' own clocks may differ.
        others = [file for file in self.file.parent.iterdir() if file != self.file]
        abandoned = [file for file in others if not is_in_use(file, now) and file.exists()]
        in_use = (file for file in others if file not in abandoned and file.exists())
        return [file for file in in_use if file.suffix == ".claim"], abandoned

    def renew(self) -> bool:
        """Touch the claim. Returns False if another machine has removed it as abandoned."""
        try:
            os.utime(self.file)
        except OSError:
            return self.file.exists() or not self.file.parent.exists()
        return True

    def expire(self) -> None:
        """Let the claim count as abandoned as soon as this process ends."""
        with suppress(OSError):
            os.utime(self.file, (0, 0))

    def withdraw(self) -> None:
        """Remove the claim."""
        with suppress(OSError):
            self._lock.release()
            self.file.unlink()
