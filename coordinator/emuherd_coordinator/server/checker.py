"""Run spot checks, and disputed tasks, on the coordinator's own cores."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from emuherd.errors import EmuherdError
from emuherd_coordinator.ledger import tasks
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.states import Wants
from emuherd_coordinator.scheduling.local import LocalHost
from emuherd_coordinator.storage.folder import Folder

_log = logging.getLogger(__name__)
_POLL_SECONDS = 0.25
_SECONDS_AFTER_TROUBLE = 10
_SECONDS_BETWEEN_ANNOUNCEMENTS = 10


@contextmanager
def checking(folder: Folder, cores: int) -> Iterator[None]:
    """Compute the tasks that need a trusted host in a thread, until the block ends."""
    host, ended = LocalHost(folder, cores, checks_only=True), threading.Event()
    host.announce()
    try:
        host.check_able()
    except EmuherdError as error:
        _log.warning("%s Its spot checks wait for a trusted host.", error)

    def stop_if_ended() -> None:
        if ended.is_set():
            raise InterruptedError

    def keep_checking() -> None:
        announced = time.monotonic()
        while cores and not ended.wait(_POLL_SECONDS):
            try:
                if time.monotonic() - announced > _SECONDS_BETWEEN_ANNOUNCEMENTS:
                    announced = time.monotonic()
                    host.announce()  # A job may have been added.
                if _checks_wait(folder):
                    host.work(stop_if_ended)
            except InterruptedError:
                return
            except Exception as error:  # Without this thread, the campaign would stall.
                _log.warning("A spot check couldn't be made: %r", error)
                ended.wait(_SECONDS_AFTER_TROUBLE)

    thread = threading.Thread(target=keep_checking, name="checker", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join(5)


def _checks_wait(folder: Folder) -> bool:
    """Whether any check waits. It only reads, so an idle server takes no write lock to find out."""
    with folder.ledger.reading() as db:
        return any(tasks.count_wanting(db, job, Wants.TRUSTED, 1) for job in pinned_jobs(db))
