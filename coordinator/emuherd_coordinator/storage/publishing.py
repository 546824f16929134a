"""Keep the emulator files true to the ledger: `emulator.h5` is current, and marks are written."""

import logging
import time
from collections.abc import Sequence
from hashlib import sha256
from itertools import count
from pathlib import Path

from emuherd.errors import EmuherdError, EmulatorFileError
from emuherd.files import write_atomically
from emuherd.files.locks import file_lock
from emuherd.prediction.loading import EMULATOR_FILE, WITHDRAWN_SUFFIX, read_emulator
from emuherd_coordinator.ledger import emulators
from emuherd_coordinator.ledger.database import Ledger, LedgerError
from emuherd_coordinator.ledger.emulators import Version

_log = logging.getLogger(__name__)

#: The pause once a failure repeats, or each of a server's writes would read the emulator files.
_SECONDS_BETWEEN_RETRIES = 2.0


class EmulatorFiles:
    """A campaign's `emulator.h5`, and each version's own file in `emulators/`.

    `Folder` calls `follow` when it opens, and has the ledger call it after every write. So the
    files change as soon as a version is added or a result is withdrawn, whoever does that. If a
    crash or a full disk cuts that short, a later write or the next command finishes it.

    Attributes
    ----------
    failure
        A sentence on why the files are behind the ledger, while they are.
    """

    def __init__(self, campaign: Path) -> None:
        self.current = campaign / EMULATOR_FILE
        self.failure: str | None = None
        self._lock = file_lock(campaign / ".publishing.lock")
        self._last_state: object = None
        self._retry_at = 0.0

    def path(self, number: int) -> Path:
        """The file of the version with this number."""
        return self.current.parent / "emulators" / f"v{number:04d}" / EMULATOR_FILE

    def read_intact(self, version: Version) -> bytes | None:
        """The bytes of the version's file, or None if that is missing or has changed."""
        content = _read(self.path(version.number))
        return content if _digest(content) == version.digest else None

    def follow(self, ledger: Ledger, *, looking: bool = False) -> None:
        """Update the files if the versions or `emulator.h5` have changed, or the last try failed.

        An `emulator.h5` that is no version's is moved aside, or left alone if we are only
        `looking`. A failure is logged and not raised, as the ledger's write has taken effect.
        """
        if self._lock.is_locked:  # By this thread, which has just recorded a mark.
            return
        try:
            with ledger.reading() as db:
                counts = emulators.count_versions(db)
            retry = self.failure and time.monotonic() >= self._retry_at
            if not counts[0] or (self._last_state == (counts, self._stamp()) and not retry):
                return
            with self._lock:
                try:
                    self._publish(ledger, looking)
                finally:
                    self._last_state = None if looking else (counts, self._stamp())
            self.failure = None
        except (OSError, LedgerError) as error:
            cause = (getattr(error, "strerror", None) or str(error)).rstrip(".")
            failure = (
                f"{self.current} and its versions may be out of date, or lack the mark of "
                f"withdrawn results ({cause}); mend that, and any emuherd command updates them."
            )
            if failure == self.failure:
                self._retry_at = time.monotonic() + _SECONDS_BETWEEN_RETRIES
            else:
                _log.warning("%s", failure)
            self.failure = failure

    def require_current(self, ledger: Ledger) -> None:
        """Update the files now, for a command that reads or promises `emulator.h5`.

        Raises EmuherdError if they can't be written.
        """
        self._retry_at = 0.0
        self.follow(ledger)
        if self.failure:
            raise EmuherdError(f"{self.current} couldn't be brought up to date.")

    def _stamp(self) -> tuple[int, int] | None:
        """The time and size of `emulator.h5`, which show when it is changed or deleted."""
        try:
            status = self.current.stat()
        except FileNotFoundError:
            return None
        return status.st_mtime_ns, status.st_size

    def _publish(self, ledger: Ledger, looking: bool) -> None:
        try:
            for version in _versions(ledger):
                if version.rests_on_withdrawn and not (
                    version.mark_written and self.read_intact(version)
                ):
                    self._mark_version(ledger, version)
        finally:  # It matters most, so a version's file that can't be written mustn't stop it.
            self._update_current(_versions(ledger), looking)

    def _mark_version(self, ledger: Ledger, version: Version) -> None:
        path = self.path(version.number)
        if content := _with_mark(path, version):
            _write(path, content)
            with ledger.writing() as db:
                emulators.note_mark_written(db, version.number, _digest(content))

    def _update_current(self, versions: Sequence[Version], looking: bool) -> None:
        current = emulators.current_version(versions)
        assert current
        path = self.path(current.number)
        wanted = (
            _with_mark(path, current) if current.rests_on_withdrawn else self.read_intact(current)
        )
        held = _read(self.current)
        if held and held != wanted:
            copies = (
                _with_mark(self.current, version)
                for version in versions
                if version.rests_on_withdrawn
            )
            marked = next(filter(None, copies), None)
            is_a_version = marked or _digest(held) in {version.digest for version in versions}
            if wanted and not is_a_version:
                if looking:
                    _log.warning("%s is not this campaign's emulator, %s is.", self.current, path)
                    return
                self._move_aside()
            wanted = wanted or marked  # With nothing to replace it, it must still show its mark.
        if wanted:
            _write(self.current, wanted)

    def _move_aside(self) -> None:
        names = (self.current.with_suffix(f".kept-{number}.h5") for number in count(1))
        kept = self.current.rename(next(name for name in names if not name.exists()))
        _log.warning("%s was none of this campaign's versions, and is now %s.", self.current, kept)


def _with_mark(path: Path, version: Version) -> bytes | None:
    """The file's bytes with `withdrawn` set inside, or None unless it holds this marked version.

    The mark changes the digest, and the ledger has the one from before or after it.
    """
    content = _read(path)
    matches = _digest(content) == version.digest
    if matches and version.mark_written:
        return content
    try:
        emulator = read_emulator(path)
    except EmulatorFileError:
        return None
    if emulator.withdrawn:  # A crash may have come between writing the mark and recording it.
        same_number = emulator.provenance.get("version") == version.number
        return content if same_number and not version.mark_written else None
    marked = emulator.with_provenance(withdrawn=True).to_bytes()
    return marked if matches or _digest(marked) == version.digest else None


def _versions(ledger: Ledger) -> list[Version]:
    with ledger.reading() as db:
        return emulators.all_versions(db)


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _write(path: Path, content: bytes) -> None:
    """Give the file this content, and remove the separate mark that early releases kept."""
    if _read(path) != content:
        write_atomically(path, content)
    path.with_suffix(WITHDRAWN_SUFFIX).unlink(missing_ok=True)


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()
