"""Order checks, as tasks in the ledger, of the results that could make an emulator wrong."""

import time
from collections.abc import Collection, Mapping

from emuherd.errors import EmuherdError
from emuherd.fitting.fit import Fit
from emuherd_coordinator.ledger import results, tasks
from emuherd_coordinator.ledger.crowd import confirmations, hosts
from emuherd_coordinator.ledger.settlement import settle
from emuherd_coordinator.ledger.views.accepted import Accepted
from emuherd_coordinator.results.snapshot import Snapshot
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.checks.spread import RunJob
from emuherd_coordinator.training.checks.suspects import Suspects, find_suspects

#: Each round can catch a forger, whose results then hid the next one's.
_MAX_ROUNDS = 20
_UNCONFIRMABLE = "where one volunteer's result can't be confirmed before 'emuherd recompute'"


class Screening:
    """The rounds of checks in one training.

    Attributes
    ----------
    left_out
        The digests of the results that the next fit must do without, by the reason.
    """

    def __init__(self, folder: Folder, run_job: RunJob) -> None:
        self._folder, self._run_job = folder, run_job
        self._rounds = 0
        self._strikes: int | None = None
        self.left_out: dict[str, set[str]] = {_UNCONFIRMABLE: set()}

    def order_checks(self, snapshot: Snapshot, fits: Mapping[str, Fit]) -> set[int] | None:
        """Order the checks that these fits need, and return the tasks to wait for.

        None means that the fits have passed. An empty set means that results can't be checked, and
        were added to `left_out`.
        """
        with self._folder.ledger.reading() as db:
            before, self._strikes = self._strikes, hosts.strike_count(db)
        # An honest fit has outliers too, so they are sought again only after a forger is caught.
        caught = before != self._strikes
        suspects = find_suspects(self._folder, snapshot, fits, self._run_job, outliers=caught)
        if not suspects.tasks:
            return None
        self._rounds += 1
        if self._rounds > _MAX_ROUNDS:
            raise EmuherdError(
                f"Volunteers' results still need checks after {_MAX_ROUNDS} rounds of them, "
                "so no emulator was made; train again once 'emuherd status' shows none waiting."
            )
        outdated = {r.task for r in snapshot.all_results if snapshot.jobs[r.job].outdated}
        if unconfirmable := _at_same_points(snapshot, outdated & suspects.to_confirm):
            self.left_out[_UNCONFIRMABLE] |= {result.digest for result in unconfirmable}
            return set()
        self._order(suspects)
        # If a check withdraws a result, whatever was made from it is computed again too.
        return {result.task for result in _at_same_points(snapshot, suspects.tasks)}

    def _order(self, suspects: Suspects) -> None:
        with self._folder.ledger.writing() as db:
            now = time.time()
            confirmations.order_confirmations(db, suspects.to_confirm)
            tasks.order_spot_checks(db, sorted(suspects.to_check), now)
            settle(db, sorted(suspects.to_confirm), now)
            for task in sorted(suspects.to_redo):
                settle(db, results.redo_from_inputs_in_use(db, task, now), now)


def _at_same_points(snapshot: Snapshot, task_ids: Collection[int]) -> list[Accepted]:
    """Every result at the points of these tasks."""
    points = {result.point for result in snapshot.all_results if result.task in task_ids}
    return [result for result in snapshot.all_results if result.point in points]
