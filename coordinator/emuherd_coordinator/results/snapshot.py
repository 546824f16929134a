"""The accepted results at one moment, from which `results.h5` and a training are made."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version

from emuherd_coordinator.ledger.jobs import PinnedJob, pinned_jobs
from emuherd_coordinator.ledger.points import DesignPoint, all_points
from emuherd_coordinator.ledger.states import Role
from emuherd_coordinator.ledger.views.accepted import (
    Accepted,
    accepted_results,
    points_lacking_results,
)
from emuherd_coordinator.results.intake import Intake
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.storage.store import DamagedResultError

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Snapshot:
    """The ledger's accepted results at one moment, in the rows of the table.

    Attributes
    ----------
    accepted
        The results, by job and row. Only a simulation has more than one in a row.
    lacking
        The names of the points that lack a result, by the reason.
    """

    points: list[DesignPoint]
    jobs: Mapping[str, PinnedJob]
    accepted: Mapping[str, Mapping[int, Sequence[Accepted]]]
    lacking: Mapping[str, Sequence[str]]

    @property
    def all_results(self) -> list[Accepted]:
        """Every result, of every job."""
        return [r for rows in self.accepted.values() for row in rows.values() for r in row]

    @property
    def for_training(self) -> list[Accepted]:
        """The results at training and hold-out points, without those that verify a chain."""
        return [
            result
            for rows in self.accepted.values()
            for row, results in rows.items()
            if self.points[row].role != Role.VERIFICATION
            for result in results
        ]

    def by_name(self, job: str) -> dict[str, Sequence[Accepted]]:
        """A job's results, by the name of their point."""
        return {self.points[row].name: results for row, results in self.accepted[job].items()}

    def renewed(self, later: "Snapshot") -> "Snapshot | None":
        """The same tasks with their results in a later snapshot, or None if any bytes differ.

        A trusted host's copy of the same bytes has another id, but changes no fit.
        """
        latest = {result.task: result for result in later.all_results}
        if any(r.task not in latest or latest[r.task].digest != r.digest for r in self.all_results):
            return None
        accepted = {
            job: {row: [latest[result.task] for result in results] for row, results in rows.items()}
            for job, rows in self.accepted.items()
        }
        return replace(self, accepted=accepted)

    def code_versions(self) -> dict[str, str]:
        """The versions of the packages that compute and fit these results, the pinned one first."""
        fitting = {name: version(name) for name in ("emuherd", "numpy", "scipy")}
        named = [job.packages for job in self.jobs.values()] + [
            self.jobs[result.job].versions_behind(result.packages) for result in self.all_results
        ]
        used = dict.fromkeys(pair for versions in named for pair in versions.items())
        return fitting | {
            name: ", ".join(number for package, number in used if package == name)
            for name, _ in used
        }


def take_snapshot(folder: Folder, left_out: Mapping[str, Collection[str]] = {}) -> Snapshot:
    """Read the accepted results from the ledger.

    `left_out` has the digests of results to do without, by the reason to give for their points.
    """
    with folder.ledger.reading() as db:
        points, jobs = all_points(db), pinned_jobs(db)
        done, lacking = accepted_results(db), points_lacking_results(db)
    for reason, digests in left_out.items():
        affected = {result.point for result in done if result.digest in digests}
        lacking[reason] = [points[point].name for point in sorted(affected)]
        done = [result for result in done if result.digest not in digests]
    rows = {point: row for row, point in enumerate(sorted({result.point for result in done}))}
    accepted: dict[str, dict[int, list[Accepted]]] = {name: {} for name in jobs}
    for result in done:
        accepted[result.job].setdefault(rows[result.point], []).append(result)
    return Snapshot([points[point] for point in rows], jobs, accepted, lacking)


def withdraw_damaged(folder: Folder) -> set[str]:
    """Read every result in use, and withdraw those whose files have gone or changed.

    An outdated job's can't be computed again, so they stay, to come back with their files.
    Returns their digests.
    """
    intake, snapshot = Intake(folder.ledger, folder.store), take_snapshot(folder)
    withdrawn, unreadable = 0, set()
    for result in snapshot.all_results:
        if snapshot.jobs[result.job].outdated:
            if not folder.store.is_intact(result.digest):
                unreadable.add(result.digest)
            continue
        try:
            intake.read(result.digest)
        except DamagedResultError:
            withdrawn += 1
    if withdrawn:
        _log.warning(
            "Result files missing or damaged: %d. Their tasks are queued again.", withdrawn
        )
    if unreadable:
        _log.warning(
            "Result files of outdated jobs missing or damaged: %d. They are left out until you "
            "restore them from a backup.",
            len(unreadable),
        )
    return unreadable
