"""Bound how much a job's values depend on which of several agreeing replicas is used."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache

import numpy as np

from emuherd.arrays import Array
from emuherd.jobs.results import decode
from emuherd.parameters import Point
from emuherd_coordinator.ledger.jobs import PinnedJob, jobs_behind
from emuherd_coordinator.ledger.views.accepted import Accepted
from emuherd_coordinator.results.replica_comparison import largest_difference
from emuherd_coordinator.results.snapshot import Snapshot
from emuherd_coordinator.storage.store import DamagedResultError, Store

#: Inputs that differ by less than this fraction move no result by as much as the smallest std.
_ROUNDING = 1e-8
#: A costly job is assumed to magnify a fractional change in its input by no more than this.
#: A simulation's spectra follow its linear spectrum about one to one, and halo counts faster.
_MAGNIFICATION = 10

#: Runs a job at a point on these inputs, and returns its result's bytes, or None if it fails.
RunJob = Callable[[PinnedJob, Point, Sequence[bytes]], bytes | None]


class _JobFailedError(Exception):
    """A job fails on one of the replicas."""


class Spreads:
    """Works out how far a job's values spread as one or another replica stands behind them.

    Where the replicas are of the job itself, the spread is exact. Where they are of an input, only
    running the job would show it, since a forger chooses the change that the job magnifies most.
    So it counts as infinite, which gets the tasks checked. Where that would repeat a simulation,
    the cheap jobs in between are run on each replica instead.
    """

    def __init__(self, store: Store, snapshot: Snapshot, run_job: RunJob) -> None:
        self._store, self._jobs, self._run_job = store, snapshot.jobs, run_job
        self._points = {point.name: point.values for point in snapshot.points}
        self._payloads = lru_cache(64)(self._payloads_with)
        self._results = {job: snapshot.by_name(job) for job in snapshot.jobs}

    def of(
        self, job: str, output: str, point: str, source: Accepted, digests: Collection[str]
    ) -> Array:
        """The range of the job's output at a point, with each of `digests` in place of `source`.

        It is infinite if a file is damaged, or a job fails on one of them.
        """
        shape, in_use = self._jobs[job].job.outputs[output].shape, self._results[job][point]
        try:
            if source.job == job:
                return np.ptp(self._values(job, output, digests), axis=0) / len(in_use)
            between = jobs_behind(self._jobs, job) & self._jobs_after({source.job})
            difference = self._input_difference(source.job, between, digests)
            if difference < _ROUNDING:
                return np.zeros(shape)
            if any(self._is_costly(name, source.job) for name in between):
                values = self._values(job, output, [result.digest for result in in_use])
                return _MAGNIFICATION * difference * np.abs(values.mean(axis=0))
            repeated = {source.job} | self._jobs_after(between)
            if not any(self._jobs[name].job.is_simulation for name in repeated):
                return np.full(shape, np.inf)
            outputs = self._jobs[job].job.outputs
            trials = [self._payloads(job, point, source, digest)[0] for digest in digests]
            return np.ptp([decode(payload, outputs)[output] for payload in trials], axis=0)
        except (DamagedResultError, _JobFailedError):
            return np.full(shape, np.inf)

    def _payloads_with(self, job: str, point: str, source: Accepted, digest: str) -> list[bytes]:
        """The job's result for each realisation, as it would be with `digest` for `source`."""
        if job not in self._jobs_after({source.job}):
            results = sorted(self._results[job][point], key=lambda result: result.realisation)
            return [self._store.get(digest if r == source else r.digest) for r in results]
        needs = self._jobs[job].needs
        inputs = [read for need in needs for read in self._payloads(need, point, source, digest)]
        if (payload := self._run_job(self._jobs[job], self._points[point], inputs)) is None:
            raise _JobFailedError
        return [payload]

    def _jobs_after(self, names: set[str]) -> set[str]:
        """The jobs that read any of these, directly or through others."""
        return {job for job in self._jobs if names & (jobs_behind(self._jobs, job) - {job})}

    def _is_costly(self, job: str, source: str) -> bool:
        return self._jobs[job].job.is_simulation or self._jobs[job].cost > self._jobs[source].cost

    def _input_difference(self, source: str, readers: set[str], digests: Iterable[str]) -> float:
        """The largest fractional difference between results of `source`, in what `readers` read."""
        outputs = self._jobs[source].job.outputs
        names = {name for job in readers for _, name in self._jobs[job].job.origins.values()}
        read = {name: outputs[name] for name in names & outputs.keys()}
        first, *others = (decode(self._store.get(digest), outputs) for digest in digests)
        return max((largest_difference(first, other, read) for other in others), default=0.0)

    def _values(self, job: str, output: str, digests: Iterable[str]) -> Array:
        outputs = self._jobs[job].job.outputs
        return np.array([decode(self._store.get(digest), outputs)[output] for digest in digests])
