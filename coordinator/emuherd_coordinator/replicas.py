"""Whether two results of one task are the same, as far as honest machines allow."""

from collections.abc import Mapping

import numpy as np
import scipy

from emuherd.arrays import Array, Arrays
from emuherd.jobs.kind import Counts, Output, Table

#: Chaos moves this many things in or out of even the smallest count.
_STRAYS = 3
#: A chaotic output may stray by so many of its own errors, in one value or over a band of them.
_SIGMAS, _BAND = 6, 15
#: Rows are alike within this, in units of each column's spread. This share may have no like.
_ALIKE, _UNMATCHED = 0.15, 0.1
_MOST_LOOKED_UP = 2000

#: Fractional differences, and what each may be.
_Test = tuple[Array, Array]


def disagreement(
    one: Arrays, other: Arrays, outputs: Mapping[str, Output]
) -> tuple[str, float] | None:
    """The output that is furthest past its tolerance, with its relative difference, if any is."""
    past = []
    for name, output in outputs.items():
        for differences, allowed in _tests(output, one[name], other[name]):
            excess = np.abs(differences) / np.maximum(allowed, 1e-300)
            if excess.max() > 1:
                past.append((excess.max(), name, float(abs(differences.flat[excess.argmax()]))))
    return max(past)[1:] if past else None


def summary(output: Output, values: Array) -> Array:
    """Of a table, its number of rows and each column's total size. Of anything else, itself."""
    if isinstance(output, Table):
        return np.append(len(values), np.abs(values).sum(axis=0))
    return values


def _tests(output: Output, one: Array, other: Array) -> list[_Test]:
    first, second = summary(output, one), summary(output, other)
    size = np.maximum(np.abs(first), np.abs(second))
    if not output.positive and not isinstance(output, Counts | Table):
        size = size.max()  # Near a zero, only the overall scale means anything.
    size = np.where(size > 0, size, 1)
    differences = np.asarray(first / size - second / size)
    if isinstance(output, Table):
        few = (_STRAYS + np.sqrt(size[0])) / size[0]
        unmatched = np.array([_unmatched(one, other), _unmatched(other, one)])
        return [(differences, output.tolerance + few), (unmatched, _UNMATCHED + few)]
    if isinstance(output, Counts):
        # Two things may merge in one replica and not in the other, but none comes from nothing.
        sizes = output.axes[0].values
        halves = np.minimum(one, other)[np.maximum(sizes.searchsorted(sizes / 2.5) - 1, 0)]
        halves[sizes < 2.5 * sizes[0]] = np.inf
        return [(differences, np.minimum(_STRAYS + np.sqrt(size), halves) / size)]
    if not output.chaos:
        return [(differences, output.tolerances())]
    errors = np.reshape(output.chaos, (-1,) + (1,) * (differences.ndim - 1))
    bands = [
        (differences[at].mean(axis=0), np.sqrt((errors[at] ** 2).sum()) / len(errors[at]))
        for at in (slice(start, start + _BAND) for start in range(len(errors)))
    ]
    return [
        (np.asarray(d), output.tolerance + _SIGMAS * e) for d, e in [(differences, errors), *bands]
    ]


def _unmatched(rows: Array, others: Array) -> float:
    """The share of rows with none like it among the others. Which are tried depends on both."""
    if not len(rows) or not len(others):
        return float(len(rows) > 0)
    spread = np.maximum(np.minimum(rows.std(axis=0), others.std(axis=0)), 1e-30)
    seed = np.array([rows.sum(), others.sum()]).view(np.uint64)
    tried = np.random.default_rng(seed).permutation(rows)[:_MOST_LOOKED_UP]
    tree = scipy.spatial.KDTree(np.arcsinh(others / spread))
    found = tree.query(np.arcsinh(tried / spread), p=np.inf, distance_upper_bound=_ALIKE)[0]
    return float(np.isinf(found).mean())
