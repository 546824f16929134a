"""Before an emulator rests on them, compute volunteers' most surprising results again."""

import time
from collections.abc import Mapping

import numpy as np

from emuherd.accuracy import Errors, Validation
from emuherd.fitting import Fit
from emuherd_coordinator.folder import Folder
from emuherd_coordinator.ledger import tasks
from emuherd_coordinator.local import LocalHost, core_count
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.snapshot import Snapshot, take_snapshot

#: Honest points in a hard corner pass this too. Each costs one run on a trusted host.
_TIMES_TYPICAL = 4.0
_MOST_AN_OBSERVABLE = 5


def check_outliers(
    folder: Folder, snapshot: Snapshot, fits: Mapping[str, Fit], progress: Progress
) -> bool:
    """True if that changed what is accepted."""
    suspects = set()
    for name, fit in fits.items():
        target = folder.campaign.targets[name]
        tolerance = snapshot.jobs[target.job].job.outputs[target.output].tolerance
        accepted = snapshot.by_name(target.job)
        unverified = {point for point, each in accepted.items() if not each.verified}
        suspects |= {
            accepted[point].task
            for point in _far_from_expected(fit.validation, tolerance, unverified)
        }
    if not suspects or not folder.campaign.settings.replication.spot_checks:
        return False
    with folder.ledger.writing() as db:
        tasks.order_spot_checks(db, sorted(suspects), time.time())

    def report() -> int:
        with folder.ledger.reading() as db:
            running = tasks.count_running(db, suspects)
        progress("Checking", len(suspects) - running, len(suspects), "outliers")
        return running

    LocalHost(folder, core_count(), checks_only=True).work(report)
    while report() and folder.is_scheduled():  # A server's trusted hosts took some.
        time.sleep(0.25)
    now = {each.result for each in take_snapshot(folder).everything}
    return any(each.result not in now for each in snapshot.everything)


def _far_from_expected(validation: Validation, tolerance: float, unverified: set[str]) -> list[str]:
    """The names of the worst unverified points, among the training and the hold-out points."""
    typical = np.median(_sizes(validation.leave_one_out))
    scored = [
        (size, name)
        for errors in (validation.leave_one_out, validation.holdout)
        if errors
        for name, size in zip(errors.names, _sizes(errors), strict=True)
        if name in unverified and size > max(_TIMES_TYPICAL * typical, tolerance)
    ]
    return [name for _, name in sorted(scored, reverse=True)[:_MOST_AN_OBSERVABLE]]


def _sizes(errors: Errors) -> list[float]:
    return np.abs(errors.errors).reshape(len(errors), -1).max(axis=1).tolist()
