"""Train a new version of the emulator from the accepted results."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from emuherd import __version__
from emuherd.errors import InputError, counted, listed
from emuherd.fitting.assembly import assemble
from emuherd.fitting.fit import Fit, fit_observable, unlearned
from emuherd.models.model import MIN_POINTS
from emuherd_coordinator.campaign.campaign import Campaign
from emuherd_coordinator.campaign.targets import LOGLIKE
from emuherd_coordinator.ledger import emulators, points, stored_values
from emuherd_coordinator.ledger.emulators import TrainingSummary, Version
from emuherd_coordinator.progress import Progress
from emuherd_coordinator.results.results_table import write_table
from emuherd_coordinator.results.snapshot import Snapshot, take_snapshot
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training import versions
from emuherd_coordinator.training.checks.screening import Screening
from emuherd_coordinator.training.checks.spread import RunJob
from emuherd_coordinator.training.provenance import provenance
from emuherd_coordinator.training.pruning import prune
from emuherd_coordinator.training.samples import TrainingSet, read_training_set

_ROUGH_LOGLIKE = 0.25  # Pico's standard.
_MAX_THREADS = 4  # More only wait for the interpreter, and hold memory.


class _Trained(NamedTuple):
    """The fits of one round, with what they were made from."""

    snapshot: Snapshot
    training_set: TrainingSet
    fits: dict[str, Fit]


class TooFewResultsError(InputError):
    """No observable has results at enough training points."""


class TrainingRun:
    """One training, from the first fit to the new version. It needs the folder's training lock.

    Where a fit needs volunteers' results checked, it orders tasks in the ledger, and its caller,
    `running.train_emulator`, gets those computed. The caller's `run_job` is only for analysing
    each replica of a simulation, where a check would repeat that simulation.
    """

    def __init__(self, folder: Folder, cores: int, progress: Progress, run_job: RunJob) -> None:
        self._folder, self._cores, self._progress = folder, cores, progress
        self._screening = Screening(folder, run_job)
        self._fitted = self._fit()

    def checks(self) -> Iterator[set[int]]:
        """Yield each round of ordered tasks, until a fit needs no more checks.

        When the caller comes back, it fits again if any result has changed or is still awaited.
        """
        while True:  # A replica that arrives may differ enough to need a check in turn.
            snapshot = self._fitted.snapshot
            awaited = self._screening.order_checks(snapshot, self._fitted.fits)
            if awaited is None:
                return
            if awaited:
                yield awaited
            if awaited and (renewed := snapshot.renewed(take_snapshot(self._folder))):
                self._fitted = self._fitted._replace(snapshot=renewed)
            else:
                self._fitted = self._fit()

    def add_version(self, *, adopt: bool) -> Version:
        """Save the last fit as a new version, once `checks` has ended.

        If the latest version was made from just the same, and `adopt` isn't set, that is returned.
        """
        if any(self._screening.left_out.values()):
            write_table(self._folder, self._progress)  # It keeps what only the fit did without.
        if not adopt and (latest := _latest_if_made_from(self._folder, self._fitted.snapshot)):
            return latest
        candidate = _candidate(self._folder, self._fitted)
        # An emulator that follows a posterior has no rival in one that lay elsewhere.
        adopt |= bool(self._folder.campaign.settings.analysis)
        return versions.add_version(self._folder, candidate, self._progress, adopt=adopt)

    def _fit(self) -> _Trained:
        return _fit_all(self._folder, self._cores, self._progress, self._screening.left_out)


def up_to_date(folder: Folder) -> Version | None:
    """The latest version, if training again would start from just what it did."""
    return _latest_if_made_from(folder, take_snapshot(folder))


def nothing_new(version: Version) -> str:
    """The sentence for one who asks for a training while this version is up to date."""
    return f"Nothing is new since version {version.number}, so no other version is made."


def _latest_if_made_from(folder: Folder, snapshot: Snapshot) -> Version | None:
    fingerprint, known = _fingerprint(folder.campaign, snapshot), folder.versions()
    current = emulators.current_version(known)
    if not current or known[-1].fingerprint != fingerprint or not folder.results_table.exists():
        return None
    if known[-1].rests_on_withdrawn or known[-1].superseded:  # The same bytes have come again.
        return None
    return known[-1] if folder.emulator_files.read_intact(current) else None


def _fit_all(
    folder: Folder, cores: int, progress: Progress, left_out: Mapping[str, Collection[str]]
) -> _Trained:
    snapshot, space = write_table(folder, progress, left_out), folder.campaign.trained_space
    # A thread for each observable, as BLAS's own threads only slow matrices this small.
    pool = ThreadPoolExecutor(min(cores, _MAX_THREADS))
    with threadpool_limits(1):
        training_set = read_training_set(folder, snapshot)
        prune(folder, training_set)
        started = {
            name: pool.submit(
                fit_observable,
                given.samples,
                given.space_in(space),
                given.recipe,
                given.correction,
                given.shared,
            )
            for name, given in training_set.fit_inputs.items()
            if given.samples.distinct(~given.samples.holdout) >= MIN_POINTS
        }
        fits: dict[str, Fit] = {}
        try:
            for name, future in started.items():
                progress("Training", len(fits), len(started), name)
                fits[name] = future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C mustn't wait for a fit.
    if not fits:
        raise TooFewResultsError(
            f"Training needs results at {MIN_POINTS} or more training points; "
            "submit a tier and run it, or see 'emuherd status' for what failed."
        )
    progress("Training", len(fits), len(fits))
    return _Trained(snapshot, training_set, fits)


def _candidate(folder: Folder, trained: _Trained) -> versions.NewVersion:
    campaign, (snapshot, training_set, fits) = folder.campaign, trained
    targets = [fit.samples for name, fit in fits.items() if name in campaign.targets]
    trained_on = [set(compress(samples.names, ~samples.holdout)) for samples in targets]
    # A design's first tier stands for the whole box, as its owner meant it to.
    first_tier = _first_tier(folder)
    values = {point.name: point.values for point in snapshot.points}
    others = (names for names in trained_on if not (first_tier and first_tier <= names))
    point_sets = [[values[name] for name in sorted(names)] for names in others]
    notes = [*_points_without_results(snapshot), *training_set.notes]
    notes += unlearned(fits.values()) if campaign.imported else []
    result_ids, sources = set(), {}
    for name, target in campaign.targets.items():
        if name not in fits:
            if not target.boxes:  # The training set has said what those lack.
                notes.append(f"{name} is left out: it has fewer than {MIN_POINTS} results.")
            continue
        sources[name] = target.best_job if training_set.fit_inputs[name].correction else target.job
        used = set(fits[name].samples.names)
        for job in {target.job, sources[name], *target.boxes}:
            results = snapshot.by_name(job)
            result_ids |= {r.result for point in used & results.keys() for r in results[point]}
    if campaign.loglike and LOGLIKE.name not in fits:
        notes.append("loglike is left out until 'emuherd refine' has made points near the peak.")
    if LOGLIKE.name in fits:
        tested = fits[LOGLIKE.name].validation.summary
        if (miss := (tested.near_peak or tested.leave_one_out).rms / 100) > _ROUGH_LOGLIKE:
            notes.append(f"loglike errs by {miss:.2g} rms; refine again before sampling with it.")
    shared = any(given.shared for given in training_set.fit_inputs.values())
    record = provenance(campaign, snapshot, sources, shared=shared)
    record |= {"likelihood": training_set.likelihood} if training_set.likelihood else {}
    emulator = assemble(
        fits.values(),
        campaign.trained_space,
        point_sets,
        record,
        notes,
        thinning=bool(campaign.settings.analysis),
    )
    summary = TrainingSummary(**{k: emulator.provenance[k] for k in TrainingSummary.model_fields})
    fingerprint = _fingerprint(campaign, snapshot)
    return versions.NewVersion(emulator, summary, list(fits.values()), result_ids, fingerprint)


def _first_tier(folder: Folder) -> set[str]:
    """The names of the design's first tier of points, but for those that physics forbids.

    None of them counts once the box has been widened.
    """
    jobs = folder.campaign.jobs.values()
    with folder.ledger.reading() as db:
        if stored_values.is_widened(db, folder.campaign.space):
            return set()
        return {
            point.name
            for point in points.all_points(db).values()
            if (point.origin, point.tier) == ("design", 1)
            and not any(job.job.forbids(point.values) for job in jobs)
        }


def _fingerprint(campaign: Campaign, snapshot: Snapshot) -> str:
    results = sorted((result.task, result.digest) for result in snapshot.for_training)
    likelihood = campaign.settings.likelihood
    settings = (
        campaign.targets,
        campaign.loglike,
        campaign.settings.snapshots,
        campaign.settings.title,
        campaign.settings.known_limits,
        campaign.settings.training.leave_out,
        likelihood and likelihood.model_dump(include={"use", "priors", "nuisance"}),
    )
    return hashlib.sha256(repr((__version__, settings, results)).encode()).hexdigest()


def _points_without_results(snapshot: Snapshot) -> list[str]:
    """Sentences on the points that a training has to do without."""
    notes = []
    for reason, names in snapshot.lacking.items():
        if names:
            count = counted(len(names), "point")
            notes.append(f"Trained without results from {count} {reason} ({listed(names, 5)}).")
    return notes
