"""Locks that the system frees however a process ends, and file systems that don't have them."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from filelock import FileLock, Timeout

from emuherd.errors import EmuherdError

if sys.platform != "win32":
    import fcntl

#: From NFS without its lock service, Lustre without `flock`, and Cray's DVS (Linux's ENOTSUPP).
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, 524)


class _PlainErrorLock(FileLock):
    def acquire(self, *args: Any, **options: Any) -> Any:
        with _plain_errors(Path(self.lock_file)):
            return super().acquire(*args, **options)


def file_lock(path: Path, *, thread_local: bool = True) -> FileLock:
    """Make a lock on this file. Taking it raises EmuherdError if the file system has no locks."""
    # A soft lock outlives a killed process, which then seems to be running still.
    return _PlainErrorLock(path, thread_local=thread_local, fallback_to_soft=False)


def is_locked(path: Path) -> bool:
    """Whether anybody holds the lock on this file. Except on Windows, it writes nothing."""
    try:
        if sys.platform == "win32":
            with file_lock(path).acquire(timeout=0.05):
                return False
        with path.open("rb") as file, _plain_errors(path):
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (BlockingIOError, Timeout):
        return True
    except FileNotFoundError:
        pass
    return False


def check_lockable(folder: Path) -> None:
    """Raise EmuherdError unless the folder's files take both `flock` and SQLite's kind of lock.

    SQLite reports a missing lock service as a database that another program holds.
    """
    if sys.platform != "win32":
        with TemporaryFile(dir=folder, prefix=".") as file, _plain_errors(folder):
            for lock in (fcntl.flock, fcntl.lockf):
                lock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                lock(file, fcntl.LOCK_UN)


@contextmanager
def _plain_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        raise EmuherdError(
            f"The file system of {path} can't lock files (error {error.errno}); use a folder on "
            "one that can, such as a local disk or the cluster's scratch space."
        ) from None
