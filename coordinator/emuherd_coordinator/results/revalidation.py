"""Hold the results that a campaign has stored to today's checks, once after each upgrade."""

import json
import logging
import time
from itertools import combinations

from emuherd.errors import counted
from emuherd.jobs.results import BadResultError
from emuherd_coordinator.ledger import results, stored_values
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import PinnedJob, pinned_jobs
from emuherd_coordinator.ledger.settlement import settle
from emuherd_coordinator.results.replica_comparison import dispute_at
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.storage.store import DamagedResultError

_log = logging.getLogger(__name__)

#: Raise it when a tolerance narrows, an upload check is added, or verdicts change.
CHECKS_VERSION = 1


def revalidate_results(folder: Folder) -> None:
    """Withdraw volunteers' stored results that are impossible, and compare their replicas anew."""
    with folder.ledger.reading() as db:
        if stored_values.PASSED_CHECKS_VERSION.get(db) >= CHECKS_VERSION:
            return
        jobs, before = pinned_jobs(db), results.withdrawn_count(db)
        tasks = results.tasks_with_untrusted_results(db)
    for task, job, parameters in tasks:
        if not jobs[job].outdated:  # Nobody could compute it again.
            # One transaction for each task, so that a server's uploads go on.
            with folder.ledger.writing_unsynced() as db:
                now = time.time()
                to_settle = _revalidate_task(
                    folder, db, task, jobs[job], json.loads(parameters), now
                )
                settle(db, [task, *to_settle], now)
    with folder.ledger.writing() as db:
        stored_values.PASSED_CHECKS_VERSION.set(db, CHECKS_VERSION)
        withdrawn = results.withdrawn_count(db) - before
    if withdrawn:
        _log.warning("This release's checks withdrew %s.", counted(withdrawn, "stored result"))


def _revalidate_task(
    folder: Folder, db: Db, task: int, pinned: PinnedJob, point: dict[str, float], now: float
) -> list[int]:
    job, valid, to_settle = pinned.job, {}, []
    for result, digest in results.live_digests(db, task).items():
        try:
            valid[result] = job.check(folder.store.get(digest), point)
        except DamagedResultError:
            to_settle += results.withdraw_by_digest(db, digest, now)
        except BadResultError as error:
            to_settle += results.withdraw(db, result, str(error), now)
    for pair in combinations(sorted(valid), 2):
        mixed = results.were_computed_differently(db, pinned, pair)
        if dispute := dispute_at(point, valid[pair[0]], valid[pair[1]], job, mixed):
            results.add_dispute(db, task, pair, *dispute)
    return to_settle
