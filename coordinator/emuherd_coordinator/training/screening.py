"""Before an emulator rests on them, compute volunteers' most surprising results again."""

import time
from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto

import numpy as np

from emuherd.accuracy import Errors
from emuherd.fitting.fit import Fit
from emuherd_coordinator.folder import Folder
from emuherd_coordinator.ledger import hosts, tasks
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.local import LocalHost, core_count
from emuherd_coordinator.matching import due_after
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.snapshot import Snapshot, take_snapshot

#: Honest points in a hard corner pass this too. Each costs one run on a trusted host.
_TIMES_TYPICAL = 4.0
_MOST_AN_OBSERVABLE = 5


class Screened(Enum):
    SOUND = auto()
    CAUGHT = auto()  # Results were withdrawn, and may have hidden other forgeries.
    UNCHECKED = auto()  # No trusted host got to some. They wait, and are left out meanwhile.


def check_outliers(
    folder: Folder, snapshot: Snapshot, fits: Mapping[str, Fit], progress: Progress
) -> Screened:
    suspects = set()
    for name in fits.keys() & folder.campaign.targets.keys():
        found, target = fits[name].validation, folder.campaign.targets[name]
        errors = {target.job: [found.leave_one_out, found.holdout, found.near_peak]}
        # One wrong pair bends every corrected value alike, so only the ratio's errors show it.
        if found.ratio and found.corrected:
            errors[target.best_job] = [found.ratio, found.corrected[0]]
        for job, groups in errors.items():
            tolerance = snapshot.jobs[job].job.outputs[target.output].tolerance
            unverified = _unverified(snapshot, job)
            for point in _far_from_expected(groups, tolerance, unverified):
                suspects.update(unverified[point])
    if not suspects or not folder.campaign.settings.replication.spot_checks:
        return Screened.SOUND
    _check(folder, suspects, progress)
    now = {each.result for each in take_snapshot(folder).everything}
    with folder.ledger.reading() as db:
        unchecked = tasks.count_being_checked(db, suspects)
    if unchecked:
        return Screened.UNCHECKED
    return (
        Screened.CAUGHT
        if any(each.result not in now for each in snapshot.everything)
        else Screened.SOUND
    )


def _unverified(snapshot: Snapshot, job: str) -> dict[str, list[int]]:
    """Tasks by point. With them are the simulations behind them, which no observable shows."""
    behind = [need for need in snapshot.jobs[job].needs if snapshot.jobs[need].job.is_simulation]
    found: dict[str, list[int]] = {}
    for name in (job, *behind):
        for point, results in snapshot.by_name(name).items():
            if own := [each.task for each in results if not each.verified]:
                found.setdefault(point, []).extend(own)
    return found


def _check(folder: Folder, suspects: set[int], progress: Progress) -> None:
    """Here, on as many cores as a scheduler at work here has; its trusted hosts may take some."""
    with folder.ledger.writing() as db:
        tasks.order_spot_checks(db, sorted(suspects), time.time())
        here, cost = (
            hosts.find_host(db, hosts.LOCAL_HOST, time.time()),
            max(job.cost for job in pinned_jobs(db).values()),
        )
    cores = (
        here.abilities.cores if here and here.abilities and folder.is_scheduled() else core_count()
    )

    def report() -> int:
        with folder.ledger.reading() as db:
            left = tasks.count_being_checked(db, suspects)
        progress("Checking", len(suspects) - left, len(suspects), "outliers")
        return left

    if cores:
        LocalHost(folder, cores, checks_only=True, only=suspects).work(report)
    patience = time.monotonic() + due_after(cost * (1 + report()))
    while report() and folder.is_scheduled() and time.monotonic() < patience:
        time.sleep(0.25)


def _far_from_expected(
    groups: Sequence[Errors], tolerance: float, unverified: Collection[str]
) -> list[str]:
    """The names of the worst unverified points, by the standard of the first group."""
    typical = np.median(_sizes(groups[0]))
    scored = [
        (size, name)
        for errors in groups
        if errors
        for name, size in zip(errors.names, _sizes(errors), strict=True)
        if name in unverified and size > max(_TIMES_TYPICAL * typical, tolerance)
    ]
    return [name for _, name in sorted(scored, reverse=True)[:_MOST_AN_OBSERVABLE]]


def _sizes(errors: Errors) -> list[float]:
    return np.abs(errors.errors).reshape(len(errors), -1).max(axis=1).tolist()
