"""Compare replicas: whether two results of one task agree, as far as honest machines allow."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from emuherd.arrays import Array, Arrays, Values
from emuherd.jobs.job import Job
from emuherd.jobs.outputs import CountsOutput, Output, TableOutput
from emuherd.jobs.replica_rules import ColumnTolerance, ReplicaRules

#: Chaos moves this many objects in or out of even the smallest count.
_STRAY_OBJECTS = 3
#: A chaotic output may stray by so many of its own errors, in one value or over a band of them.
_SIGMAS, _BAND = 6, 15
#: Where a table names no column tolerances, rows match within this share of each column's spread.
_DEFAULT_MATCH_SHARE = 0.15
#: The share of all rows that may have no match, and of the tenth with a column's largest values.
_UNMATCHED, _UNMATCHED_OF_LARGEST = 0.1, 0.2
#: The most that matching rows' median difference may be, signed and unsigned, in tolerances.
_BIAS, _SCATTER = 0.05, 0.25
#: The fraction by which chaos may move one value of a column that few rows have.
_VALUE_SCATTER = 0.3
_MAX_ROWS_COMPARED = 2000
#: Two devices, or two accepted versions of a package, may differ by so many tolerances where
#: nobody compared them.
_UNCOMPARED_SLACK = 3

#: Fractional differences, and what each may be.
_Test = tuple[Array, Array]


class Dispute(NamedTuple):
    """The output in which two replicas disagree most, and their fractional difference there.

    Attributes
    ----------
    excused
        A rare glitch of the job's own, or the two versions or devices that computed it, would
        explain it. So it is settled without a strike.
    """

    output: str
    difference: float
    excused: bool


def dispute_at(
    point: Values, one: Arrays, other: Arrays, job: Job, computed_differently: bool = False
) -> Dispute | None:
    """Compare two results with the job's tolerances at this point. None means that they agree."""
    point = job.calls(point)[0] if job.own else point
    outputs = {name: job.spec.output_at(output, point) for name, output in job.outputs.items()}
    if not (worst := disagreement(one, other, outputs)):
        return None
    slack = _UNCOMPARED_SLACK if computed_differently else 1
    lenient = {
        name: output.model_copy(
            update={
                "replicas": _with_rare_glitches(output.replicas),
                "tolerance": slack * output.tolerance,
            }
        )
        for name, output in outputs.items()
    }
    return Dispute(*worst, excused=not disagreement(one, other, lenient))


def _with_rare_glitches(rules: ReplicaRules) -> ReplicaRules:
    return rules.model_copy(update={"glitches": rules.rare_glitches or rules.glitches})


def disagreement(
    one: Arrays, other: Arrays, outputs: Mapping[str, Output]
) -> tuple[str, float] | None:
    """The output that is furthest past its tolerance, with its relative difference, if any is."""
    excess, name, difference = worst_excess(one, other, outputs)
    return (name, difference) if excess > 1 else None


def worst_excess(
    one: Arrays, other: Arrays, outputs: Mapping[str, Output]
) -> tuple[float, str, float]:
    """The largest share of a tolerance that two replicas use, its output, and the difference."""
    shares = [(0.0, "", 0.0)]
    for name, output in outputs.items():
        if output.replicas.implied:
            continue
        for differences, allowed in _tests(output, one[name], other[name], one):
            excess = np.abs(differences) / np.maximum(allowed, 1e-300)
            if excess.max() > 0:
                shares.append((excess.max(), name, float(abs(differences.flat[excess.argmax()]))))
    return max(shares)


def largest_difference(one: Arrays, other: Arrays, outputs: Mapping[str, Output]) -> float:
    """The largest fractional difference, whatever the tolerances. For a table, of its totals."""
    tests = (_tests(output, one[name], other[name], one)[0][0] for name, output in outputs.items())
    return max((float(np.abs(values).max()) for values in tests), default=0.0)


def summary(output: Output, values: Array) -> Array:
    """A table's number of rows and each column's total size. Other outputs stay as they are."""
    if isinstance(output, TableOutput):
        return np.append(len(values), np.abs(values).sum(axis=0))
    return values


def _tests(output: Output, one: Array, other: Array, whole: Arrays) -> list[_Test]:
    """Compare one output of two replicas. `whole` is the result that `one` is part of."""
    first, second = summary(output, one), summary(output, other)
    size = np.maximum(np.abs(first), np.abs(second))
    if not output.positive and not isinstance(output, CountsOutput | TableOutput):
        size = size.max()  # Near a zero, only the overall scale means anything.
        if output.autos:  # A cross spectrum's is set by its two fields, multipole by multipole.
            size = np.minimum(size, np.sqrt(np.prod([whole[auto] for auto in output.autos], 0)))
    size = np.where(size > 0, size, 1)
    differences = np.asarray(first / size - second / size)
    if isinstance(output, TableOutput):
        for place, column in enumerate(output.column_tolerances, 1):
            differences[place] *= not column.period  # A periodic coordinate has no total.
        rows = (*_row_tests(output, one, other), *_row_tests(output, other, one))
        return [*_total_tests(output, differences, one, other), *rows]
    if isinstance(output, CountsOutput):
        # Two objects may merge in one replica and not in the other, but none comes from nothing.
        sizes = output.axes[0].values
        halves = np.minimum(one, other)[np.maximum(sizes.searchsorted(sizes / 2.5) - 1, 0)]
        halves[sizes < 2.5 * sizes[0]] = np.inf
        return [(differences, np.minimum(_STRAY_OBJECTS + np.sqrt(size), halves) / size)]
    if not output.replicas.chaos:
        return [(differences, _with_glitches(output, differences))]
    errors = np.reshape(output.replicas.chaos, (-1,) + (1,) * (differences.ndim - 1))
    bands = [
        (differences[at].mean(axis=0), np.sqrt((errors[at] ** 2).sum()) / len(errors[at]))
        for at in (slice(start, start + _BAND) for start in range(len(errors)))
    ]
    return [
        (np.asarray(change), output.tolerance + _SIGMAS * error)
        for change, error in [(differences, errors), *bands]
    ]


def _with_glitches(output: Output, differences: Array) -> Array:
    """An output's tolerances, widened at the nodes that differ most, as far as a glitch may go."""
    allowed = np.full(output.shape, output.tolerance)
    if output.replicas.rough:
        (start, end, wider), nodes = output.replicas.rough, output.axes[0].values
        allowed[(nodes >= start) & (nodes < end)] = wider
    if glitches := output.replicas.glitches:
        (start, end), nodes = glitches.within, output.axes[0].values
        stretch = np.flatnonzero((nodes >= start) & (nodes < end))
        worst = stretch[np.argsort(-np.abs(differences[stretch]))[: glitches.nodes]]
        allowed[worst] = np.maximum(allowed[worst], glitches.size)
    return allowed


def _chance_share(rows: float | Array) -> Array:
    """The share of so many rows that chance may add or take away."""
    return np.asarray((_STRAY_OBJECTS + np.sqrt(rows)) / rows)


def _total_tests(table: TableOutput, differences: Array, one: Array, other: Array) -> list[_Test]:
    """Test the number of rows and each column's total, and how many rows have a value in each.

    Where few do, one halo that gains a concentration moves that total by its whole value.
    """
    filled = np.array([np.count_nonzero(rows, axis=0) for rows in (one, other)])
    most = filled.max(axis=0).clip(min=1)
    gained, of_rows = np.ptp(filled, axis=0) / most, _chance_share(max(len(one), len(other), 1))
    of_columns = np.maximum(of_rows, _VALUE_SCATTER / np.sqrt(most))
    of_columns += 2 * gained * (most < max(len(one), len(other)))
    return [
        (differences, table.tolerance + np.append(of_rows, of_columns)),
        (gained, table.tolerance + _chance_share(most)),
    ]


def _row_tests(table: TableOutput, rows: Array, others: Array) -> Iterator[_Test]:
    """Test that most rows have a match among the others, and that no column differs throughout.

    That also holds of the rows with each column's largest values, such as the heaviest halos. Which
    rows are tried depends on both replicas, so that a forger can't foresee it.
    """
    if not len(rows) or not len(others):  # The totals show a missing table.
        return
    spreads = np.maximum(np.minimum(rows.std(axis=0), others.std(axis=0)), 1e-30)
    tolerances = table.column_tolerances or [
        ColumnTolerance(absolute=_DEFAULT_MATCH_SHARE * spread, relative=_DEFAULT_MATCH_SHARE)
        for spread in spreads
    ]
    seed = np.array([rows.sum(), others.sum()]).view(np.uint64)
    tried = np.random.default_rng(seed).permutation(rows)[:_MAX_ROWS_COMPARED]
    offsets = _offsets_to_nearest(tried, others, tolerances)
    largest = np.argsort(-np.abs(tried), axis=0)[: 1 + len(tried) // 10].T
    groups = [(offsets, _UNMATCHED), *((offsets[at], _UNMATCHED_OF_LARGEST) for at in largest)]
    for group, most_unmatched in groups:
        matched = group[np.abs(group).max(axis=1) <= 1]
        yield np.asarray(1 - len(matched) / len(group)), most_unmatched + _chance_share(len(group))
        if len(matched):
            chance = 1 / np.sqrt(len(matched))
            yield np.median(matched, axis=0), _BIAS + chance
            yield np.median(np.abs(matched), axis=0), _SCATTER + chance


def _offsets_to_nearest(rows: Array, others: Array, tolerances: Sequence[ColumnTolerance]) -> Array:
    """The offset from each row to the most similar of the others, in each column's tolerance."""
    scales = [(column.absolute, column.relative, column.period) for column in tolerances]
    absolute, relative, period = np.transpose(scales)
    relative, sides = np.maximum(relative, 1e-12), period / absolute

    def scaled(values: Array) -> Array:
        steps = np.arcsinh(values * relative / absolute) / relative
        # Twice, as the remainder of a tiny negative number rounds to the side itself.
        steps[:, sides > 0] = steps[:, sides > 0] % sides[sides > 0] % sides[sides > 0]
        return steps

    rows, others = scaled(rows), scaled(others)
    tree = scipy.spatial.KDTree(others, boxsize=sides)  # A side of 0 is not periodic.
    distances, nearest = tree.query(rows, p=np.inf, distance_upper_bound=1)
    offsets = others[np.minimum(nearest, len(others) - 1)] - rows
    offsets -= sides * np.rint(offsets / np.where(sides > 0, sides, np.inf))
    return np.where(np.isfinite(distances)[:, None], offsets, np.inf)
