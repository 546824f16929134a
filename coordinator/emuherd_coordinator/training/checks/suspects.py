"""Find the volunteers' results that a fit may not rest on as they are."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, product

import numpy as np

from emuherd.arrays import Array
from emuherd.fitting.fit import Fit
from emuherd.fitting.validation import Errors
from emuherd.jobs.results import decode
from emuherd.observables import scaled_errors
from emuherd_coordinator.campaign.targets import Target
from emuherd_coordinator.ledger import results, stored_values
from emuherd_coordinator.ledger.crowd import confirmations
from emuherd_coordinator.ledger.jobs import jobs_behind
from emuherd_coordinator.ledger.views.accepted import Accepted
from emuherd_coordinator.results.replica_comparison import summary
from emuherd_coordinator.results.snapshot import Snapshot
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.checks.ambiguity import Ambiguity
from emuherd_coordinator.training.checks.influence import Influence
from emuherd_coordinator.training.checks.spread import RunJob

#: An outlier's error is this many times the median. Honest points in a hard corner pass it too.
_OUTLIER_FACTOR = 4.0
#: A trusted host computes this many outliers again, and this many of a simulation's runs at each.
_MAX_OUTLIERS_PER_OBSERVABLE = 5
_MAX_REALISATIONS = 2


@dataclass
class Suspects:
    """The tasks that need more work before a fit may rest on them.

    Attributes
    ----------
    to_check
        Tasks for a trusted host to compute again.
    to_confirm
        Tasks whose lone result needs a second.
    to_redo
        Tasks to compute again, from the trusted host's result that has replaced their input.
    """

    to_check: set[int] = field(default_factory=set)
    to_confirm: set[int] = field(default_factory=set)
    to_redo: set[int] = field(default_factory=set)

    @property
    def tasks(self) -> set[int]:
        """The tasks in any of the three sets."""
        return self.to_check | self.to_confirm | self.to_redo


def find_suspects(
    folder: Folder, snapshot: Snapshot, fits: Mapping[str, Fit], run_job: RunJob, *, outliers: bool
) -> Suspects:
    """Find the tasks behind these fits that need a replica, a spot check, or to be done again.

    Without `outliers`, none is checked only for being far from what the others predict.
    """
    suspects, targets = Suspects(), folder.campaign.targets
    with folder.ledger.reading() as db:
        policy = stored_values.REPLICATION.get(db)
        sources = Sources(folder, snapshot, confirmations.lone_tasks(db))
        unlike = confirmations.unlike_replicas(db) if policy.spot_checks else {}
        kept = results.kept_inputs(db)
    if policy.quorum == 1 and not policy.spot_checks:  # The owner has turned all checks off.
        return suspects
    for name, fit in fits.items():
        influence = Influence(fit)
        # The likelihood's own fit stands on all the others' results.
        jobs = {target.job for target in ([targets[name]] if name in targets else targets.values())}
        for job in jobs:
            suspects.to_confirm |= sources.too_influential(job, fit, influence, suspects.to_confirm)
        if name not in targets:
            continue
        target = targets[name]
        if fit.validation.ratio:  # A few costly runs bend every value, so each has great leverage.
            pairs = product({target.job, target.best_job}, fit.validation.ratio.names)
            for job, point in chain(pairs, product(target.boxes, fit.samples.names)):
                suspects.to_confirm |= sources.lone_at(job, point)
        if policy.spot_checks and outliers:
            suspects.to_check |= sources.outliers(target, fit)
    ambiguity = Ambiguity(folder.store, snapshot, run_job)
    # A fit to snapshots averages over many runs, each of whose replicas agree within its std.
    for name in (name for name in fits.keys() & targets.keys() if not targets[name].boxes):
        suspects.to_check |= ambiguity.needing_spot_checks(targets[name], fits[name], unlike)
        suspects.to_redo |= ambiguity.needing_redo(targets[name], fits[name], kept)
    return suspects


class Sources:
    """The results behind each job's value at a point, and on whose word they rest."""

    def __init__(self, folder: Folder, snapshot: Snapshot, lone: Collection[int]) -> None:
        self._store, self._jobs = folder.store, snapshot.jobs
        self._results = {job: snapshot.by_name(job) for job in snapshot.jobs}
        self._lone = lone

    def lone_at(self, job: str, point: str) -> set[int]:
        """The tasks behind a job's value at a point that rest on one volunteer's word."""
        behind = self._behind(job, point)
        return {r.task for _, results in behind for r in results if r.task in self._lone}

    def too_influential(
        self, job: str, fit: Fit, influence: Influence, known: Collection[int]
    ) -> set[int]:
        """The lone results that are outliers, or whose forgery could move predictions by a std."""
        groups = [fit.validation.leave_one_out, fit.validation.holdout, fit.validation.near_peak]
        far = set(outlier_names(groups, influence.smallest_std))
        tasks: set[int] = set()
        for point in dict.fromkeys(fit.samples.names):
            lone = self.lone_at(job, point).difference(known)
            if lone and (point in far or influence.hidden_shift(point) > 1):
                tasks |= lone
        return tasks

    def outliers(self, target: Target, fit: Fit) -> set[int]:
        """The tasks behind the worst outliers that no trusted host has computed."""
        validation = fit.validation
        errors = {target.job: [validation.leave_one_out, validation.holdout, validation.near_peak]}
        # One wrong pair bends every corrected value alike, so only the ratio's errors show it.
        if validation.ratio and validation.corrected:
            costly = [validation.ratio, validation.corrected[0]]
            errors |= dict.fromkeys(target.boxes or [target.best_job], costly)
        tasks: set[int] = set()
        for job, groups in errors.items():
            output = self._jobs[job].job.outputs.get(target.output)
            points = outlier_names(groups, output.tolerance if output else 0)
            by_point = (self.unverified(job, point) for point in points)
            tasks = tasks.union(*islice(filter(None, by_point), _MAX_OUTLIERS_PER_OBSERVABLE))
        return tasks

    def _behind(self, job: str, point: str) -> Iterator[tuple[str, Sequence[Accepted]]]:
        """The job's results at the point, and those of each job that it stands on."""
        for name in jobs_behind(self._jobs, job):
            yield name, self._results[name].get(point, ())

    def unverified(self, job: str, point: str) -> set[int]:
        """The tasks behind a job's value at a point that no trusted host has computed.

        Of a simulation's realisations, only those furthest from their median count.
        """
        tasks: set[int] = set()
        for name, accepted in self._behind(job, point):
            runs = [r for r in accepted if not (r.verified or self._jobs[name].outdated)]
            if len(runs) > _MAX_REALISATIONS:
                curves = {r: self._curves(name, r) for r in accepted}
                median = np.median(list(curves.values()), axis=0)
                deviations = {
                    r: np.abs(scaled_errors(curves[r] - median, median)).mean() for r in runs
                }
                runs.sort(key=deviations.__getitem__, reverse=True)
            tasks |= {r.task for r in runs[:_MAX_REALISATIONS]}
        return tasks

    def _curves(self, job: str, result: Accepted) -> Array:
        outputs = self._jobs[job].job.outputs
        arrays = decode(self._store.get(result.digest), outputs)
        return np.concatenate([summary(outputs[name], arrays[name]) for name in outputs], axis=None)


def outlier_names(groups: Sequence[Errors], smallest: float) -> list[str]:
    """The outliers' names, worst first, by the standard of the first group."""
    threshold = max(_OUTLIER_FACTOR * float(np.median(_sizes(groups[0]))), smallest)
    scored = [
        (size, name)
        for errors in groups
        if errors
        for name, size in zip(errors.names, _sizes(errors), strict=True)
        if size > threshold
    ]
    return list(dict.fromkeys(name for _, name in sorted(scored, reverse=True)))


def _sizes(errors: Errors) -> list[float]:
    return np.abs(errors.errors).reshape(len(errors), -1).max(axis=1).tolist()
