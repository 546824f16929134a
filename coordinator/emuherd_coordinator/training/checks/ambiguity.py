"""Find the tasks where replicas agree, and yet the choice between them moves predictions.

They may be of an observable's own job, of its correcting job, or of any that those stand on.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from emuherd.fitting.fit import Fit
from emuherd_coordinator.campaign.targets import Target
from emuherd_coordinator.ledger.jobs import jobs_behind
from emuherd_coordinator.results.snapshot import Snapshot
from emuherd_coordinator.storage.store import Store
from emuherd_coordinator.training.checks.influence import Influence
from emuherd_coordinator.training.checks.spread import RunJob, Spreads


class _Use(NamedTuple):
    """A job's output at a point, as it enters a fit.

    Attributes
    ----------
    paired
        The point has a correcting run.
    """

    job: str
    output: str
    point: str
    paired: bool
    fit: Fit
    influence: Influence


class Ambiguity:
    """Tells whether a fit depends, by over a std, on which agreeing replica was used."""

    def __init__(self, store: Store, snapshot: Snapshot, run_job: RunJob) -> None:
        self._jobs, self._spreads = snapshot.jobs, Spreads(store, snapshot, run_job)
        self._results = {job: snapshot.by_name(job) for job in snapshot.jobs}
        self._in_use = {result.task: result for result in snapshot.all_results}

    def needing_spot_checks(
        self, target: Target, fit: Fit, unlike: Mapping[int, Sequence[str]]
    ) -> set[int]:
        """Find the tasks in `unlike` whose replicas differ enough to move a prediction.

        `unlike` has the digests of each task's replicas, from `unlike_replicas`.
        """
        return {
            task
            for use, _, task in self._behind(target, fit, unlike)
            if self._matters(use, task, unlike[task])
        }

    def needing_redo(
        self, target: Target, fit: Fit, kept: Mapping[int, Mapping[int, str]]
    ) -> set[int]:
        """Find the tasks from `kept_inputs` that must be done again from the result in use.

        None is behind an outdated job, whose results would go with its own and never come back.
        """
        outdated = (name for name, job in self._jobs.items() if job.outdated)
        fixed = {needed for name in outdated for needed in jobs_behind(self._jobs, name)}
        return {
            task
            for use, job, task in self._behind(target, fit, kept)
            if job not in fixed
            for read, digest in kept[task].items()
            if self._matters(use, read, (digest, self._in_use[read].digest))
        }

    def _behind(
        self, target: Target, fit: Fit, among: Collection[int]
    ) -> Iterator[tuple[_Use, str, int]]:
        """Yield each of these tasks that the fit rests on, with its use and its job."""
        influence, ratio = Influence(fit), fit.validation.ratio
        pairs = set(ratio.names if ratio else ())
        fitted = {(target.job, point) for point in fit.validation.leave_one_out.names}
        for used, point in fitted | {(target.best_job, point) for point in pairs}:
            if not self._jobs[used].outdated:
                use = _Use(used, target.output, point, point in pairs, fit, influence)
                for job in jobs_behind(self._jobs, used):
                    tasks = (result.task for result in self._results[job].get(point, ()))
                    yield from ((use, job, task) for task in tasks if task in among)

    def _matters(self, use: _Use, task: int, digests: Sequence[str]) -> bool:
        if not use.paired and use.influence.hidden_shift(use.point) <= 1:
            return False
        spread = self._spreads.of(use.job, use.output, use.point, self._in_use[task], digests)
        if axes := use.fit.samples.observable.axes:  # The first may be cut to what is trusted.
            nodes = self._jobs[use.job].job.outputs[use.output].axes[0].values
            spread = spread[np.isin(nodes, axes[0].values)]
        spread = np.moveaxis(spread, -1, 0) if self._jobs[use.job].job.own else spread[None]
        return use.influence.shift_by(use.point, spread, paired=use.paired) > 1
