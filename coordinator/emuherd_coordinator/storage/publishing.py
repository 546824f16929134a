"""Keep the emulator files true to the ledger: `emulator.h5` is current, and marks are written."""

from collections.abc import Container
from hashlib import sha256
from pathlib import Path

from filelock import FileLock

from emuherd.errors import EmulatorFileError
from emuherd.files import write_atomically
from emuherd.prediction.loading import EMULATOR_FILE, WITHDRAWN_SUFFIX, read_emulator
from emuherd_coordinator.ledger import emulators
from emuherd_coordinator.ledger.database import Ledger
from emuherd_coordinator.ledger.emulators import Version


class EmulatorFiles:
    """A campaign's `emulator.h5`, and each version's own file in `emulators/`.

    `Folder` calls `follow` when it opens, and has the ledger call it after every write. So the
    files change as soon as a version is added or a result is withdrawn, whoever does that. If a
    crash or a full disk cuts that short, the next command finishes it.
    """

    def __init__(self, campaign: Path) -> None:
        self.current = campaign / EMULATOR_FILE
        self._lock = FileLock(campaign / ".publishing.lock")
        self._published_counts = (0, 0)

    def path(self, number: int) -> Path:
        """The file of the version with this number."""
        return self.current.parent / "emulators" / f"v{number:04d}" / EMULATOR_FILE

    def read_intact(self, version: Version) -> bytes | None:
        """The bytes of the version's file, or None if that is missing or has changed."""
        path = self.path(version.number)
        content = path.read_bytes() if path.is_file() else b""
        return content if sha256(content).hexdigest() == version.digest else None

    def follow(self, ledger: Ledger) -> None:
        """Update the files, if a version has been added or marked since the last call."""
        with ledger.reading() as db:
            counts = emulators.count_versions(db)
        if counts != self._published_counts:
            self._published_counts = counts
            with self._lock:
                self._publish(ledger)

    def _publish(self, ledger: Ledger) -> None:
        with ledger.reading() as db:
            marked = {v.number: v for v in emulators.all_versions(db) if v.marked}
        for number, version in marked.items():
            path = self.path(number)
            if not (version.mark_written and self.read_intact(version)) and _mark(path, marked):
                with ledger.writing() as db:
                    emulators.note_mark_written(db, number, sha256(path.read_bytes()).hexdigest())
        with ledger.reading() as db:
            current = emulators.current_version(emulators.all_versions(db))
        if current and (content := self.read_intact(current)):
            if not self.current.exists() or self.current.read_bytes() != content:
                write_atomically(self.current, content)
            self.current.with_suffix(WITHDRAWN_SUFFIX).unlink(missing_ok=True)
        elif marked:  # emulator.h5 can't be replaced, and may hold a marked version.
            _mark(self.current, marked)


def _mark(path: Path, numbers: Container[int]) -> bool:
    """Set `withdrawn` inside the file, so that copies say so too.

    Returns False, and leaves it, if it is damaged or is none of these versions.
    """
    try:
        emulator = read_emulator(path)
    except (EmulatorFileError, FileNotFoundError):
        return False
    if emulator.provenance.get("version") not in numbers:
        return False
    if not emulator.withdrawn:
        emulator.with_provenance(withdrawn=True).save(path)
    path.with_suffix(WITHDRAWN_SUFFIX).unlink(missing_ok=True)
    return True
