"""Run spot checks, and disputed tasks, on the coordinator's own cores."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from emuherd.errors import EmuherdError
from emuherd_coordinator.folder import Folder
from emuherd_coordinator.ledger import tasks
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.states import Wants
from emuherd_coordinator.local import LocalHost

_log = logging.getLogger(__name__)
_POLL_SECONDS = 0.25
_SECONDS_AFTER_TROUBLE = 10


@contextmanager
def checking(folder: Folder, cores: int) -> Iterator[None]:
    host = LocalHost(folder, cores, checks_only=True)
    host.announce()
    ended = threading.Event()

    def keep_checking() -> None:
        while cores and not ended.wait(_POLL_SECONDS):
            try:
                with folder.ledger.reading() as db:
                    wanted = any(
                        tasks.count_wanting(db, job, Wants.TRUSTED, 1) for job in pinned_jobs(db)
                    )
                if wanted:
                    host.announce()
                    host.work()
            except (EmuherdError, OSError) as error:
                _log.warning("A spot check couldn't be made: %s", error)
                ended.wait(_SECONDS_AFTER_TROUBLE)

    thread = threading.Thread(target=keep_checking, name="checker", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        host.stop()
        thread.join(5)
