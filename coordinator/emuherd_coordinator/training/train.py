"""Train a new version of the emulator from the accepted results."""

import hashlib
import time
from collections.abc import Mapping
from dataclasses import dataclass

from emuherd import Emulator, __version__
from emuherd.errors import InputError
from emuherd.fitting import Fit, Samples, fit_observable
from emuherd.models.regression import FEWEST_POINTS, MOST_POINTS
from emuherd_coordinator.campaign.campaign import Campaign
from emuherd_coordinator.folder import Folder
from emuherd_coordinator.insight.status import points_without_results
from emuherd_coordinator.ledger import emulators, tasks
from emuherd_coordinator.ledger.emulators import TrainingSummary, Version
from emuherd_coordinator.local import LocalHost, core_count
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.results_table import (
    Accepted,
    Snapshot,
    read_samples,
    take_snapshot,
    write_table,
)
from emuherd_coordinator.training import versions
from emuherd_coordinator.training.provenance import provenance
from emuherd_coordinator.training.screening import far_from_expected
from emuherd_coordinator.training.watch import watched

#: Each round can catch a forger, whose results then hid the next one's.
_MOST_ROUNDS = 5


class TooFewResultsError(InputError):
    pass


@dataclass(frozen=True)
class _Trained:
    fit: Fit
    samples: Samples
    sources: Mapping[str, Accepted]  # By the point's name.


def train_emulator(folder: Folder, progress: Progress, *, adopt: bool = False) -> Version:
    """With `adopt`, the new version becomes current even if it is clearly worse."""
    with folder.training_lock(), watched(folder, progress) as progress:
        for round_ in range(1, _MOST_ROUNDS + 1):
            snapshot = write_table(folder, progress)
            trained = _fit_all(folder, snapshot, progress)
            if round_ == _MOST_ROUNDS or not _check_outliers(folder, snapshot, trained, progress):
                break
        summary = TrainingSummary(
            models=max(len(each.fit.rows) for each in trained.values()),
            validation={name: each.fit.validation.summary() for name, each in trained.items()},
            notes=_notes(folder, snapshot, trained),
        )
        emulator = Emulator(
            folder.campaign.trained_space,
            [each.fit.predictor for each in trained.values()],
            provenance(folder.campaign, snapshot, summary),
        )
        candidate = versions.Candidate(
            emulator,
            summary,
            [each.fit.validation for each in trained.values()],
            [each.samples for each in trained.values()],
            {source.result for each in trained.values() for source in each.sources.values()},
            _fingerprint(folder.campaign, snapshot),
        )
        return versions.add_version(folder, candidate, progress, adopt=adopt)


def up_to_date(folder: Folder) -> Version | None:
    """The latest version, if training again would start from just what it did."""
    fingerprint = _fingerprint(folder.campaign, take_snapshot(folder))
    with folder.ledger.reading() as db:
        latest = emulators.all_versions(db)[-1:]
    fresh = latest and latest[0].fingerprint == fingerprint and folder.results_table.exists()
    return latest[0] if fresh and versions.is_whole(folder, latest[0]) else None


def _fit_all(folder: Folder, snapshot: Snapshot, progress: Progress) -> dict[str, _Trained]:
    campaign, trained = folder.campaign, {}
    for done, (name, target) in enumerate(campaign.targets.items()):
        progress("Training", done, len(campaign.targets), name)
        samples, rows = read_samples(folder, snapshot, target)
        if (~samples.holdout).sum() >= FEWEST_POINTS:
            fit = fit_observable(samples, campaign.trained_space, target.baseline)
            sources = {
                snapshot.points[row].name: snapshot.accepted[target.job][row] for row in rows
            }
            trained[name] = _Trained(fit, samples, sources)
    progress("Training", len(campaign.targets), len(campaign.targets))
    if not trained:
        raise TooFewResultsError(
            f"Training needs results at {FEWEST_POINTS} or more training points; "
            "submit a tier and run it, or see 'emuherd status' for what failed."
        )
    return trained


def _check_outliers(
    folder: Folder, snapshot: Snapshot, trained: Mapping[str, _Trained], progress: Progress
) -> bool:
    """Compute volunteers' oddest results again here. True if that changed what is accepted."""
    suspects = set()
    for name, each in trained.items():
        target = folder.campaign.targets[name]
        tolerance = snapshot.jobs[target.job].job.outputs[target.output].tolerance
        unverified = {point for point, source in each.sources.items() if not source.verified}
        for point in far_from_expected(each.fit.validation, tolerance, unverified):
            suspects.add(each.sources[point].task)
    if not suspects or not folder.campaign.settings.replication.spot_checks:
        return False
    with folder.ledger.writing() as db:
        tasks.order_spot_checks(db, sorted(suspects), time.time())

    def remaining() -> int:
        with folder.ledger.reading() as db:
            left = tasks.count_running(db, suspects)
        progress("Checking outliers", len(suspects) - left, len(suspects))
        return left

    def tick() -> None:
        remaining()

    LocalHost(folder, core_count(), checks_only=True).work(tick)
    while remaining() and folder.is_scheduled():  # A server's trusted hosts took some.
        time.sleep(0.25)
    now = {each.result for each in take_snapshot(folder).everything}
    return any(each.result not in now for each in snapshot.everything)


def _notes(folder: Folder, snapshot: Snapshot, trained: Mapping[str, _Trained]) -> tuple[str, ...]:
    with folder.ledger.reading() as db:
        notes = points_without_results(db)
    for name, target in folder.campaign.targets.items():
        if name not in trained:
            notes.append(f"{name} is left out: it has fewer than {FEWEST_POINTS} results.")
        elif len(snapshot.accepted[target.job]) > len(trained[name].sources):
            notes.append(f"{name} uses only the {MOST_POINTS} points of the lowest tiers.")
    return tuple(notes)


def _fingerprint(campaign: Campaign, snapshot: Snapshot) -> str:
    results = sorted(each.result for each in snapshot.everything)
    targets = [(name, t.job, t.output, t.baseline) for name, t in campaign.targets.items()]
    return hashlib.sha256(repr((__version__, targets, results)).encode()).hexdigest()
