"""Before an emulator rests on them, have the results that could make it wrong computed again."""

import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import chain

from emuherd.errors import EmuherdError
from emuherd.fitting.fit import Fit
from emuherd_coordinator.ledger import facts, results, tasks
from emuherd_coordinator.ledger.crowd import confirmations, hosts
from emuherd_coordinator.ledger.settlement import settle
from emuherd_coordinator.ledger.states import Wants
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.results.snapshot import Accepted, Snapshot, take_snapshot
from emuherd_coordinator.scheduling.local import LocalHost, core_count
from emuherd_coordinator.scheduling.matching import due_after
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.checks.suspects import Suspects, find_suspects

#: Each round can catch a forger, whose results then hid the next one's.
_MOST_ROUNDS = 20
#: Seconds of other work that a volunteer's core may hold when a replica is ordered.
_WORK_AHEAD = 20.0
_UNCONFIRMABLE = "where one volunteer's result can't be confirmed before 'emuherd recompute'"


class Screen:
    """For one training, which fits again until a fit passes."""

    def __init__(self, folder: Folder, progress: Progress) -> None:
        self._folder, self._progress = folder, progress
        self._rounds = 0
        #: The digests of results that the next fit must do without, by the reason.
        self.left_out: dict[str, set[str]] = {_UNCONFIRMABLE: set()}
        #: An honest fit has outliers too, so they are sought again only after a catch.
        self._strikes: int | None = None

    def passed(self, snapshot: Snapshot, fits: Mapping[str, Fit]) -> Snapshot | None:
        """The snapshot with its results' present numbers, if the checks leave every one as it is.

        Otherwise some were withdrawn or replaced, or still wait and are left out meanwhile.
        """
        while True:  # A replica that arrives may differ enough to need a check in turn.
            with self._folder.ledger.reading() as db:
                before, self._strikes = self._strikes, hosts.strike_count(db)
            suspects = find_suspects(self._folder, snapshot, fits, outliers=before != self._strikes)
            if not suspects.tasks:
                return snapshot
            self._rounds += 1
            if self._rounds > _MOST_ROUNDS:
                raise EmuherdError(
                    f"Volunteers' results still need checks after {_MOST_ROUNDS} rounds of them, "
                    "so no emulator was made; train again once 'emuherd status' shows none waiting."
                )
            if self._leave_out_unconfirmable(snapshot, suspects.to_confirm):
                return None
            self._order(suspects)
            self._await_results(snapshot, suspects.tasks)
            if not (same := _unchanged(snapshot, take_snapshot(self._folder))):
                return None
            snapshot = same

    def _leave_out_unconfirmable(self, snapshot: Snapshot, lone: Collection[int]) -> bool:
        """True if any is an outdated job's. Nobody can confirm those, so their points must go."""
        outdated = {
            each.task
            for name, rows in snapshot.accepted.items()
            if snapshot.jobs[name].outdated
            for each in chain.from_iterable(rows.values())
        }
        gone = _tasks_at_the_points_of(snapshot, outdated.intersection(lone))
        self.left_out[_UNCONFIRMABLE] |= {e.digest for e in snapshot.everything if e.task in gone}
        return bool(gone)

    def _order(self, suspects: Suspects) -> None:
        with self._folder.ledger.writing() as db:
            now = time.time()
            confirmations.order_confirmations(db, suspects.to_confirm)
            tasks.order_spot_checks(db, sorted(suspects.to_check), now)
            settle(db, sorted(suspects.to_confirm), now)
            for task in sorted(suspects.to_redo):
                settle(db, results.redo_from_inputs_in_use(db, task, now), now)

    def _await_results(self, snapshot: Snapshot, ordered: Collection[int]) -> None:
        """Under a server, volunteers compute the replicas. Otherwise this machine computes all."""
        folder, awaited = self._folder, _tasks_at_the_points_of(snapshot, ordered)
        with folder.ledger.reading() as db:
            here = hosts.find_host(db, hosts.LOCAL_HOST, time.time())
            served = Wants.REPLICA not in facts.LOCAL_WANTS.get(db) and not facts.PAUSED.get(db)
        scheduled = folder.is_scheduled()
        cores = here.abilities.cores if here and here.abilities and scheduled else core_count()

        def report() -> int:
            with folder.ledger.reading() as db:
                left = tasks.count_unfinished(db, awaited)
            self._progress("Checking", len(awaited) - left, len(awaited), "volunteers' results")
            return left

        if cores:
            LocalHost(folder, cores, checks_only=scheduled and served, only=awaited).work(report)
        patience = due_after(_WORK_AHEAD + max(job.cost for job in snapshot.jobs.values()))
        fewest, since = len(awaited), time.monotonic()
        while (left := report()) and folder.is_scheduled() and time.monotonic() < since + patience:
            if left < fewest:
                fewest, since = left, time.monotonic()
            time.sleep(0.25)


def _tasks_at_the_points_of(snapshot: Snapshot, task_ids: Collection[int]) -> set[int]:
    """What was made from a result is computed again, if a check withdraws that."""
    placed = [
        (row, each.task)
        for rows in snapshot.accepted.values()
        for row, found in rows.items()
        for each in found
    ]
    rows = {row for row, task in placed if task in task_ids}
    return {task for row, task in placed if row in rows}


def _unchanged(before: Snapshot, after: Snapshot) -> Snapshot | None:
    """A trusted host's copy of the same bytes changes no fit."""
    now: dict[int, Accepted] = {each.task: each for each in after.everything}
    if any(e.task not in now or now[e.task].digest != e.digest for e in before.everything):
        return None
    accepted = {
        job: {row: [now[each.task] for each in found] for row, found in rows.items()}
        for job, rows in before.accepted.items()
    }
    return replace(before, accepted=accepted)
