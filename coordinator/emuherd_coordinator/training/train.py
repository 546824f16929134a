"""Train a new version of the emulator from the accepted results."""

import hashlib
from collections.abc import Mapping

from emuherd import Emulator, Predictor, __version__
from emuherd.errors import InputError
from emuherd.fitting import Fit, fit_observable
from emuherd.models.regression import FEWEST_POINTS, MOST_TRAINING_POINTS
from emuherd_coordinator.campaign.campaign import Campaign
from emuherd_coordinator.folder import Folder
from emuherd_coordinator.ledger import emulators
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.emulators import TrainingSummary, Version
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.results_table import read_samples, write_table
from emuherd_coordinator.snapshot import Snapshot, take_snapshot
from emuherd_coordinator.training import versions
from emuherd_coordinator.training.provenance import provenance
from emuherd_coordinator.training.region import reached_region
from emuherd_coordinator.training.screening import Screened, check_outliers
from emuherd_coordinator.training.watch import watched

#: Each round can catch a forger, whose results then hid the next one's.
_MOST_ROUNDS = 5


class TooFewResultsError(InputError):
    pass


def train_emulator(folder: Folder, progress: Progress, *, adopt: bool = False) -> Version:
    """With `adopt`, the new version becomes current even if it is clearly worse."""
    with folder.training_lock(), watched(folder, progress) as progress:
        snapshot, fits = _fit_all(folder, progress)
        for _ in range(_MOST_ROUNDS):
            screened = check_outliers(folder, snapshot, fits, progress)
            if screened != Screened.SOUND:
                snapshot, fits = _fit_all(folder, progress)
            if screened != Screened.CAUGHT:
                break
        return versions.add_version(
            folder, _candidate(folder, snapshot, fits), progress, adopt=adopt
        )


def up_to_date(folder: Folder) -> Version | None:
    """The latest version, if training again would start from just what it did."""
    fingerprint = _fingerprint(folder.campaign, take_snapshot(folder))
    with folder.ledger.reading() as db:
        known = emulators.all_versions(db)
    current = emulators.current_version(known)
    if not current or known[-1].fingerprint != fingerprint or not folder.results_table.exists():
        return None
    return known[-1] if versions.whole_file(folder, current) else None


def _fit_all(folder: Folder, progress: Progress) -> tuple[Snapshot, dict[str, Fit]]:
    campaign, snapshot, fits = folder.campaign, write_table(folder, progress), {}
    for done, (name, target) in enumerate(campaign.targets.items()):
        progress("Training", done, len(campaign.targets), name)
        samples = read_samples(folder, snapshot, target)
        if (~samples.holdout).sum() >= FEWEST_POINTS:
            fits[name] = fit_observable(samples, campaign.trained_space, target.baseline)
    progress("Training", len(campaign.targets), len(campaign.targets))
    if not fits:
        raise TooFewResultsError(
            f"Training needs results at {FEWEST_POINTS} or more training points; "
            "submit a tier and run it, or see 'emuherd status' for what failed."
        )
    return snapshot, fits


def _candidate(folder: Folder, snapshot: Snapshot, fits: Mapping[str, Fit]) -> versions.Candidate:
    campaign = folder.campaign
    trained_on = [[fit.samples.points[row] for row in fit.rows] for fit in fits.values()]
    region, notes = reached_region(campaign.trained_space, trained_on)
    with folder.ledger.reading() as db:
        notes += _points_without_results(db)
    result_ids = set()
    for name, target in campaign.targets.items():
        if name not in fits:
            notes.append(f"{name} is left out: it has fewer than {FEWEST_POINTS} results.")
            continue
        accepted, used = snapshot.by_name(target.job), fits[name].samples.names
        result_ids |= {accepted[point].result for point in used}
        if len(accepted) > len(used):
            notes.append(f"{name} uses only {MOST_TRAINING_POINTS} points, from the lowest tiers.")
    summary = TrainingSummary(
        models=max(map(len, trained_on)),
        validation={name: fit.validation.summary() for name, fit in fits.items()},
        notes=tuple(notes),
    )
    predictors = [
        Predictor(each.observable, region, each.baseline, each.model)
        for each in (fit.predictor for fit in fits.values())
    ]
    emulator = Emulator(region, predictors, provenance(campaign, snapshot, summary))
    fingerprint = _fingerprint(campaign, snapshot)
    return versions.Candidate(emulator, summary, list(fits.values()), result_ids, fingerprint)


def _fingerprint(campaign: Campaign, snapshot: Snapshot) -> str:
    results = sorted(each.result for each in snapshot.everything)
    targets = [(name, t.job, t.output, t.baseline) for name, t in campaign.targets.items()]
    return hashlib.sha256(repr((__version__, targets, results)).encode()).hexdigest()


def _points_without_results(db: Db) -> list[str]:
    """Sentences on the points that a training has to do without."""
    notes = []
    for states, phrase in (
        ("'failed'", "where a job failed"),
        ("'forbidden'", "that physics forbids"),
        ("'queued', 'running'", "not finished yet"),
    ):
        names = [
            row[0]
            for row in db.execute(
                "SELECT name FROM points WHERE id IN "
                f"(SELECT point_id FROM tasks WHERE state IN ({states})) ORDER BY id"
            )
        ]
        if names:
            listed = ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
            count = f"{len(names)} point" + "s" * (len(names) > 1)
            notes.append(f"Trained without results from {count} {phrase} ({listed}).")
    return notes
