"""Open the ledger, bring its schema up to date, and run transactions on it."""

import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from emuherd.errors import EmuherdError

Db = sqlite3.Connection
Clock = Callable[[], float]

_SCHEMA = Path(__file__).with_name("schema.sql")
#: Each is named for the version of the schema that it leads to.
_MIGRATIONS = sorted(_SCHEMA.with_name("migrations").glob("*.sql"))
_VERSION = int(_MIGRATIONS[-1].stem)
_BUSY_TIMEOUT = 120  # Seconds to wait for another process's transaction.
_CACHE_KILOBYTES = 16_000  # Enough for the rows of a large crowd's open leases.
_ERROR_MESSAGES = {
    sqlite3.SQLITE_FULL: "can't grow, as its disk is full; free some space and go on",
    sqlite3.SQLITE_IOERR: "can't be written; check that its disk has space, and go on",
    sqlite3.SQLITE_CANTOPEN: "can't be opened; check the folder's permissions and free space",
    sqlite3.SQLITE_READONLY: "is read-only; check the folder's permissions",
    sqlite3.SQLITE_BUSY: "is held by another program; close that, and go on",
    sqlite3.SQLITE_CORRUPT: "is damaged; restore it from a backup",
    sqlite3.SQLITE_NOTADB: "is damaged or not a ledger; restore it from a backup",
}


#: People type a name with or without joiners, and with Arabic's letters for Persian's.
_SAME_LETTERS = str.maketrans("\u064a\u0643", "\u06cc\u06a9", "\u200c\u200d\ufe0f")


def _folded(name: str | None) -> str | None:
    """A name as it is compared. SQLite's own lower() knows only ASCII."""
    return name and name.casefold().translate(_SAME_LETTERS)


class LedgerError(EmuherdError):
    """The ledger's file can't be used just now. What it had recorded is unharmed."""


class Ledger:
    """A connection to the ledger, which threads take turns on. Other processes open their own.

    Attributes
    ----------
    after_write
        Called with this ledger after each write is committed, outside the transaction.
    """

    def __init__(self, path: Path, *, scratch: bool = False) -> None:
        """Open the ledger, and create or migrate it if need be.

        With `scratch`, work on a private copy and never write to `path` or beside it.
        """
        self._path = path
        self._lock = threading.Lock()
        self._syncing = True
        self._why_read_only: str | None = None
        self.after_write: Callable[[Ledger], None] = lambda ledger: None
        with self._plain_errors():
            self._db = sqlite3.connect(
                "" if scratch else path,
                _BUSY_TIMEOUT,
                isolation_level=None,
                check_same_thread=False,
            )
            if scratch and path.exists():
                _read_into(self._db, path)
            self._db.row_factory = sqlite3.Row
            self._db.create_function("casefold", 1, _folded)
            self._db.execute(f"PRAGMA cache_size = -{_CACHE_KILOBYTES}")
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
            self._db.execute("PRAGMA fullfsync = ON")  # On macOS, fsync doesn't flush the drive.
        with self.reading() as db:
            current = self._version(db) == _VERSION
        if not current:
            with self.writing() as db:
                self._migrate(db)
        # Only now, as a migration that rebuilds a table has to drop it while others refer to it.
        self._db.execute("PRAGMA foreign_keys = ON")

    def reading(self) -> AbstractContextManager[Db]:
        """Begin a read-only transaction, which sees one moment and holds up no writer."""
        return self._transaction("BEGIN")

    def writing(self) -> AbstractContextManager[Db]:
        """Begin a transaction that is all or nothing, and on disk when the block ends."""
        return self._transaction("BEGIN IMMEDIATE", sync=True)

    def writing_unsynced(self) -> AbstractContextManager[Db]:
        """Begin a transaction that doesn't wait for the disk, for heartbeats and offers.

        It is all or nothing, and safe from a crash. A power cut may undo those since the last
        `writing`, which does no harm, as heartbeats and offers are repeated.
        """
        return self._transaction("BEGIN IMMEDIATE", sync=False)

    def copy_to(self, path: Path) -> None:
        """Write a consistent copy of the ledger, even while others write to it."""
        with self._lock, self._plain_errors(), closing(sqlite3.connect(path)) as copy:
            self._db.backup(copy)

    def refuse_writes(self, why: str | None = None) -> None:
        """Make every later write fail, with this sentence or as it would on a read-only file."""
        with self._lock:
            self._why_read_only = why
            self._db.execute("PRAGMA query_only = ON")

    def is_sound(self) -> bool:
        """Whether the file passes SQLite's integrity check."""
        with self.reading() as db:
            return bool(db.execute("PRAGMA integrity_check(1)").fetchone()[0] == "ok")

    def close(self) -> None:
        """Close the connection."""
        with self._lock:
            self._db.close()

    @contextmanager
    def _transaction(self, begin: str, sync: bool | None = None) -> Iterator[Db]:
        with self._lock, self._plain_errors():
            if sync is not None and sync != self._syncing:
                self._db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                self._syncing = sync
            try:
                self._db.execute(begin)
                yield self._db
                self._db.commit()
            finally:
                self._db.rollback()
        if sync is not None:
            self.after_write(self)

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_READONLY and self._why_read_only:
                raise LedgerError(self._why_read_only) from error
            if message := _ERROR_MESSAGES.get(code):
                raise LedgerError(f"{self._path} {message}.") from error
            raise

    def _version(self, db: Db) -> int:
        version: int = db.execute("PRAGMA user_version").fetchone()[0]
        if version > _VERSION:
            raise LedgerError(f"{self._path} was written by a newer emuherd; upgrade this one.")
        return version

    def _migrate(self, db: Db) -> None:
        version = self._version(db)
        scripts = [path for path in _MIGRATIONS if int(path.stem) > version]
        # Statement by statement, as executescript would commit the transaction first.
        for script in scripts if version else [_SCHEMA]:
            statement = ""
            for line in script.read_text().splitlines(keepends=True):
                if sqlite3.complete_statement(statement := statement + line):
                    db.execute(statement)
                    statement = ""
        if db.execute("PRAGMA foreign_key_check").fetchone():
            raise LedgerError(f"{self._path} is inconsistent, and was left as it is.")
        db.execute(f"PRAGMA user_version = {_VERSION}")


def _read_into(copy: Db, path: Path) -> None:
    """Copy a ledger without writing beside it.

    SQLite can then read a write-ahead log only through the index that a writer keeps for it.
    """
    log, index = (path.with_name(f"{path.name}-{suffix}") for suffix in ("wal", "shm"))
    with TemporaryDirectory() as place:
        if not (log.exists() and index.exists()):  # Then nobody is writing.
            for file in filter(Path.exists, (path, log)):
                shutil.copyfile(file, Path(place, file.name))
            path = Path(place, path.name)
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as source:
            source.backup(copy)
