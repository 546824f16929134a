"""Bound how much a job's values depend on which of several agreeing replicas is used."""

from collections.abc import Collection, Iterable

import numpy as np

from emuherd.arrays import Array
from emuherd.jobs.results import decode
from emuherd_coordinator.ledger.jobs import jobs_behind
from emuherd_coordinator.ledger.views.accepted import Accepted
from emuherd_coordinator.results.replica_comparison import largest_difference
from emuherd_coordinator.results.snapshot import Snapshot
from emuherd_coordinator.storage.store import DamagedResultError, Store

#: Inputs that differ by less than this fraction move no result by as much as the smallest std.
_ROUNDING = 1e-8
#: Where a check would be costly, jobs are assumed to magnify a fractional change in their input by
#: no more than this. A simulation's spectra follow its linear spectrum about one to one, and halo
#: counts faster.
_MAGNIFICATION = 10


class Spreads:
    """Works out spreads from stored results alone, and runs no job.

    Where the replicas are of the job itself, the spread is exact. Where they are of an input, only
    running the job would show it, since a forger chooses the change that the job magnifies most.
    So it counts as infinite, which gets the tasks checked, unless that check would be costly.
    """

    def __init__(self, store: Store, snapshot: Snapshot) -> None:
        self._store, self._jobs = store, snapshot.jobs
        self._results = {job: snapshot.by_name(job) for job in snapshot.jobs}

    def of(
        self, job: str, output: str, point: str, source: Accepted, digests: Collection[str]
    ) -> Array:
        """The range of the job's output at a point, with each of `digests` in place of `source`.

        It is infinite if a file is damaged.
        """
        shape, in_use = self._jobs[job].job.outputs[output].shape, self._results[job][point]
        try:
            if source.job == job:
                return np.ptp(self._values(job, output, digests), axis=0) / len(in_use)
            between = jobs_behind(self._jobs, job) & self._jobs_after({source.job})
            difference = self._input_difference(source.job, between, digests)
            if difference < _ROUNDING:
                return np.zeros(shape)
            if not self._is_costly_to_check(source.job, between):
                return np.full(shape, np.inf)
            values = self._values(job, output, [result.digest for result in in_use])
            return _MAGNIFICATION * difference * np.abs(values.mean(axis=0))
        except DamagedResultError:
            return np.full(shape, np.inf)

    def _jobs_after(self, names: set[str]) -> set[str]:
        """The jobs that read any of these, directly or through others."""
        return {job for job in self._jobs if names & (jobs_behind(self._jobs, job) - {job})}

    def _is_costly_to_check(self, source: str, between: set[str]) -> bool:
        """Whether a check could repeat a simulation, or a job between that outweighs `source`."""
        repeated = {source} | between | self._jobs_after(between)
        return any(self._jobs[job].job.is_simulation for job in repeated) or any(
            self._jobs[job].cost > self._jobs[source].cost for job in between
        )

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
