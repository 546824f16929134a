"""How much a job's values depend on which of several agreeing replicas stands behind them."""

from collections.abc import Collection
from functools import lru_cache

import numpy as np

from emuherd.arrays import Array
from emuherd.jobs.results import decode
from emuherd_coordinator.ledger.jobs import jobs_behind
from emuherd_coordinator.results.replicas import largest_difference
from emuherd_coordinator.results.snapshot import Snapshot
from emuherd_coordinator.scheduling.local import TrialRunner
from emuherd_coordinator.storage.store import DamagedResultError, Store

#: Inputs that differ by less than this fraction move no result by as much as the smallest std.
_ROUNDING = 1e-8
#: A job that is too costly to try is taken to magnify a change in its input by no more than this.
#: A simulation's spectra follow its linear spectrum about one to one, and halo counts faster.
_MAGNIFICATION = 10


class _FailedError(Exception):
    """A job fails on one of the replicas."""


class Differences:
    def __init__(self, store: Store, snapshot: Snapshot, runner: TrialRunner) -> None:
        self._store, self._jobs, self._runner = store, snapshot.jobs, runner
        self._results = {job: snapshot.by_name(job) for job in snapshot.jobs}
        self._points = {each.name: each.values for each in snapshot.points}
        self._job_of = {
            each.task: job
            for job, rows in snapshot.accepted.items()
            for results in rows.values()
            for each in results
        }
        self._payloads = lru_cache(64)(self._payloads_with)

    def spread(
        self, job: str, output: str, point: str, task: int, digests: Collection[str]
    ) -> Array:
        """The range of the job's output at the point, as the task's result is each of these.

        The jobs in between are run on each, unless that costs more than computing the task again.
        It is infinite if one of them fails there, or a replica's file is damaged.
        """
        try:
            return self._spread(job, output, point, task, digests)
        except (_FailedError, DamagedResultError):
            return np.full(self._jobs[job].job.outputs[output].shape, np.inf)

    def _spread(
        self, job: str, output: str, point: str, task: int, digests: Collection[str]
    ) -> Array:
        source = self._job_of[task]
        between = [name for name in jobs_behind(self._jobs, job) if self._stands_on(name, source)]
        if between:
            difference = self._difference(source, digests, between)
            in_use = self._values(job, output, self._stored(job, point))
            if difference < _ROUNDING:
                return np.zeros_like(in_use)
            steps = [self._jobs[name] for name in between]
            if any(each.job.is_simulation or each.cost > self._jobs[source].cost for each in steps):
                return _MAGNIFICATION * difference * np.abs(in_use)
        found = [self._payloads(job, point, task, each) for each in digests]
        return np.ptp([self._values(job, output, each) for each in found], axis=0)

    def _stands_on(self, job: str, source: str) -> bool:
        return job != source and source in jobs_behind(self._jobs, job)

    def _difference(self, source: str, digests: Collection[str], readers: list[str]) -> float:
        """The largest, in those of the source's outputs that any of these jobs reads."""
        outputs = self._jobs[source].job.outputs
        names = {name for each in readers for _, name in self._jobs[each].job.origins.values()}
        read = {name: outputs[name] for name in names & outputs.keys()}
        first, *others = (decode(self._store.get(each), outputs) for each in digests)
        return max((largest_difference(first, each, read) for each in others), default=0.0)

    def _values(self, job: str, output: str, payloads: list[bytes]) -> Array:
        outputs = self._jobs[job].job.outputs
        return np.mean([decode(each, outputs)[output] for each in payloads], axis=0)

    def _stored(self, job: str, point: str, task: int = 0, digest: str = "") -> list[bytes]:
        """One for each realisation. The task's, if it is among them, is the digest's."""
        results = sorted(self._results[job][point], key=lambda each: each.realisation)
        return [self._store.get(digest if each.task == task else each.digest) for each in results]

    def _payloads_with(self, job: str, point: str, task: int, digest: str) -> list[bytes]:
        if not self._stands_on(job, self._job_of[task]):
            return self._stored(job, point, task, digest)
        step = self._jobs[job]
        inputs = [each for need in step.needs for each in self._payloads(need, point, task, digest)]
        run = self._runner.run(step, self._points[point], inputs)
        if run.outcome.failure:
            raise _FailedError
        return [run.payload]
