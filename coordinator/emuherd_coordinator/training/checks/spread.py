"""How far a job's values may spread, as one or another agreeing replica stands behind them."""

from collections.abc import Collection, Iterable
from functools import cache
from itertools import islice, pairwise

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
#: Every job is taken to magnify a fractional change in its input at least so many times.
_LEAST_MAGNIFICATION = 10
#: A job's response is measured between so many points, and multiplied by a margin.
_MEASURED_POINTS, _MARGIN = 20, 3


class Spreads:
    """Works out spreads from stored results alone, and runs no job.

    Where the replicas are of the job itself, the spread is exact. Where they are of its input, it
    is estimated from how the job's results change with that input from one point to another.
    """

    def __init__(self, store: Store, snapshot: Snapshot) -> None:
        self._store, self._jobs = store, snapshot.jobs
        self._results = {job: snapshot.by_name(job) for job in snapshot.jobs}
        self._response = cache(self._measure_response)

    def of(
        self, job: str, output: str, point: str, source: Accepted, digests: Collection[str]
    ) -> Array:
        """The range of the job's output at a point, with each of `digests` in place of `source`.

        It is infinite if a file is damaged.
        """
        described = self._jobs[job].job.outputs[output]
        try:
            if source.job == job:
                values = [self._mean(job, output, [digest]) for digest in digests]
                return np.ptp(values, axis=0) / len(self._results[job][point])
            if (difference := self._input_difference(job, source.job, digests)) < _ROUNDING:
                return np.zeros(described.shape)
            size = np.abs(self._in_use(job, output, point))
            response = self._response(job, output, source.job) * (size if described.positive else 1)
            return difference * np.maximum(_LEAST_MAGNIFICATION * size, _MARGIN * response)
        except DamagedResultError:
            return np.full(described.shape, np.inf)

    def _measure_response(self, job: str, output: str, source: str) -> Array:
        """The largest change of the output between two points, over that of its input.

        For a positive output it is the change of the logarithm.
        """
        described = self._jobs[job].job.outputs[output]
        points = (point for point in self._results[job] if point in self._results[source])
        response = np.zeros(described.shape)
        for pair in pairwise(islice(points, _MEASURED_POINTS)):
            values = np.array([self._in_use(job, output, point) for point in pair])
            change = np.ptp(np.log(values) if described.positive else values, axis=0)
            digests = [self._results[source][point][0].digest for point in pair]
            if (difference := self._input_difference(job, source, digests)) >= _ROUNDING:
                response = np.maximum(response, change / difference)
        return response

    def _input_difference(self, job: str, source: str, digests: Iterable[str]) -> float:
        """The largest fractional difference between results of `source`, in what `job` rests on."""
        outputs = self._jobs[source].job.outputs
        readers = (self._jobs[name].job for name in jobs_behind(self._jobs, job) - {source})
        names = {name for reader in readers for _, name in reader.origins.values()}
        read = {name: outputs[name] for name in names & outputs.keys()}
        first, *others = (decode(self._store.get(digest), outputs) for digest in digests)
        return max((largest_difference(first, other, read) for other in others), default=0.0)

    def _in_use(self, job: str, output: str, point: str) -> Array:
        return self._mean(job, output, [result.digest for result in self._results[job][point]])

    def _mean(self, job: str, output: str, digests: Iterable[str]) -> Array:
        outputs = self._jobs[job].job.outputs
        return np.mean([decode(self._store.get(digest), outputs)[output] for digest in digests], 0)
