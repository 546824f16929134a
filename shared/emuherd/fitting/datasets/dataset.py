"""Check a user's own results, and describe them as a campaign's results would be."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError

from emuherd.arrays import Array, Arrays
from emuherd.errors import InputError, first_problem, suggest
from emuherd.fitting.datasets.description import infer_observable, infer_space
from emuherd.fitting.datasets.failures import check_for_failed_runs
from emuherd.fitting.datasets.labels import counts_rows, is_seed
from emuherd.fitting.datasets.pandas_rows import aligned_columns
from emuherd.fitting.recipe import Method
from emuherd.observables import Observable
from emuherd.parameters import ParameterSpace, Point

_MAX_VALUES = 20_000  # Of one point.


@dataclass(frozen=True)
class Dataset:
    """A user's results, ready to be fitted.

    Attributes
    ----------
    values
        Each observable's values by its name, with a row for each of `points`.
    rows
        For each point, its row in the outputs that the user gave.
    notes
        Sentences on what was renamed, averaged or left out.
    """

    space: ParameterSpace
    points: Sequence[Point]
    observables: Sequence[Observable]
    values: Arrays
    rows: Sequence[int]
    notes: Sequence[str]


def make_dataset(
    parameters: Mapping[str, Any],
    outputs: Mapping[str, Any],
    axes: Mapping[str, Any],
    *,
    ranges: Mapping[str, Sequence[float]],
    units: Mapping[str, str],
    log10: bool,
    real_values: Sequence[float] = (),
    space: ParameterSpace | None = None,
    place: Callable[[int], str] = lambda row: str(row + 1),
) -> Dataset:
    """Pair, check and describe a user's results, for `emuherd.fit` and `emuherd import`.

    The arguments are those of `emuherd.fit`, with two more. `space` is that of a campaign that the
    points are added to. `place` names a row of the outputs in messages.
    """
    parameters, outputs, moved_rows, notes = aligned_columns(parameters, outputs)

    def source(row: int) -> str:
        return place(moved_rows[row] if moved_rows else row)

    columns, arrays, axes = (_as_floats(x, notes, source) for x in (parameters, outputs, axes))
    _check_lengths(columns, arrays)
    with_seeds, columns = columns, _drop_seeds(columns, space.names if space else (), notes)
    units = {plain_name(name): unit for name, unit in units.items()}
    ranges = {plain_name(name): ends for name, ends in ranges.items()}
    if name := min(units.keys() - {*arrays, *axes}, default=None):
        raise InputError(
            f"'{name}' has a unit, and is no output or axis; {suggest(name, [*arrays, *axes])}"
        )
    rows = _distinct_rows(with_seeds, arrays, notes, source)
    notes += check_for_failed_runs(columns, arrays, real_values, source)
    arrays = {name: _undo_log10(array, log10) for name, array in arrays.items()}
    rows, values = _average_realisations(columns, arrays, rows, notes)
    observables = []
    try:
        space = space or infer_space({name: x[rows] for name, x in columns.items()}, ranges)
        for name, array in values.items():
            observable, values[name] = infer_observable(name, array, axes, units)
            observables.append(observable)
    except ValidationError as error:
        raise InputError(f"These results can't be emulated: {first_problem(error)}") from None
    used_axes = {axis.name for observable in observables for axis in observable.axes}
    for name, nodes in axes.items():
        if name not in used_axes and nodes.size > 1:
            raise InputError(f"No output has {nodes.size} values along the axis {name}; check it.")
    if (size := sum(array[0].size for array in values.values())) > _MAX_VALUES:
        raise InputError(f"Each point has {size:,} values, over {_MAX_VALUES:,}; thin the axes.")
    for observable in observables:
        Method().check_points(len(rows), observable)
    points = [space.check({name: x[row] for name, x in columns.items()}) for row in rows]
    rows = [moved_rows[row] for row in rows] if moved_rows else rows
    return Dataset(space, points, observables, values, rows, notes)


def plain_name(name: Any) -> str:
    """A name that is safe as a keyword and a file name, as ln10_10_A_s for ln10^{10}A_s."""
    plain = re.sub(r"[^A-Za-z0-9]+", "_", str(name)).strip("_")[:60]
    return plain if plain[:1].isalpha() else f"x_{plain}".rstrip("_")


def _as_floats(given: Mapping[str, Any], notes: list[str], place: Callable[[int], str]) -> Arrays:
    """The same arrays under plain names, checked to hold only finite real numbers."""
    if not hasattr(given, "keys"):
        raise InputError("Give the axes as a mapping from their names to arrays.")
    arrays = {}
    for name in given.keys():  # noqa: SIM118
        if (plain := plain_name(name)) in arrays:
            raise InputError(f"Two names both become {plain}; rename one.")
        if plain != name:
            notes.append(f"'{name}' is called {plain} here.")
        try:
            arrays[plain] = np.asarray(given[name]).astype(float, casting="same_kind")
        except (TypeError, ValueError):
            raise InputError(f"{name} is not an array of real numbers.") from None
        if np.ma.isMaskedArray(given[name]):
            arrays[plain][np.ma.getmaskarray(given[name])] = np.nan
        if len(missing := np.argwhere(~np.isfinite(np.atleast_1d(arrays[plain])))):
            row = place(missing[0, 0])
            raise InputError(f"{name} is masked or not finite in row {row}; leave that point out.")
    return arrays


def _check_lengths(parameters: Arrays, outputs: Arrays) -> None:
    if not parameters or not outputs:
        raise InputError("Give at least one parameter and one output.")
    count = next(iter(parameters.values())).size
    for name, column in parameters.items():
        if column.shape != (count,):
            raise InputError(
                f"{name} has the shape {column.shape}; give each parameter one value a point."
            )
    for name, array in outputs.items():
        if array.shape[:1] != (count,) or not array.size:
            rows, advice = len(np.atleast_1d(array)), "give it one for each"
            if {count, count + 1} & {*array.shape[1:]}:  # One more column may hold the axis.
                advice = "it seems to have a column for each, so transpose it"
            raise InputError(f"{name} has {rows} rows, and there are {count} points; {advice}.")


def _drop_seeds(parameters: Arrays, known: Sequence[str], notes: list[str]) -> Arrays:
    """Leave out columns of seeds, and refuse one of row numbers: an emulator would fit noise.

    `known` parameters are neither. Nor is the only column that varies, which may be a grid.
    """
    new = [name for name in parameters if name not in known]
    seeds = [name for name in new if is_seed(name, parameters[name]) and len(parameters) > 1]
    notes += [f"{name} is a random seed, not a parameter, and is left out." for name in seeds]
    kept = {name: column for name, column in parameters.items() if name not in seeds}
    counters = [name for name in new if name in kept and counts_rows(kept[name])]
    if counters and sum(np.ptp(column) > 0 for column in kept.values()) > 1:
        raise InputError(f"{counters[0]} only counts the rows; call it 'model', or remove it.")
    return kept


def _distinct_rows(
    parameters: Arrays, outputs: Arrays, notes: list[str], place: Callable[[int], str]
) -> list[int]:
    """The rows that repeat no earlier one. A repeat must have the same outputs."""
    table = np.column_stack(list(parameters.values()))
    _, first_rows, groups = np.unique(table, axis=0, return_index=True, return_inverse=True)
    original = first_rows[groups]
    for array in outputs.values():
        if differing := np.argwhere(array != array[original])[:1, 0].tolist():
            raise InputError(
                f"Rows {place(original[differing[0]])} and {place(differing[0])} have the same "
                "parameters and other outputs; keep one or, to have them averaged, add a parameter "
                "column seed."
            )
    if repeats := len(table) - len(first_rows):
        notes.append(f"{repeats} rows repeat others, and are left out.")
    return sorted(first_rows.tolist())


def _average_realisations(
    parameters: Arrays, outputs: Arrays, rows: list[int], notes: list[str]
) -> tuple[list[int], dict[str, Array]]:
    """Each point's first row among `rows`, and its outputs averaged over its seeds."""
    table = np.column_stack(list(parameters.values()))[rows]
    _, first_rows, groups = np.unique(table, axis=0, return_index=True, return_inverse=True)
    if len(first_rows) < len(rows):
        notes.append(
            f"Rows that differ only in their seed are averaged, so {len(rows):,} rows give "
            f"{len(first_rows):,} points."
        )
    means = {}
    for name, array in outputs.items():
        sums = np.zeros((len(first_rows), *array.shape[1:]))
        np.add.at(sums, groups, array[rows])
        means[name] = (sums.T / np.bincount(groups)).T[first_rows.argsort()]
    return [rows[row] for row in sorted(first_rows)], means


def _undo_log10(values: Array, log10: bool) -> Array:
    if not isinstance(log10, bool):
        raise InputError("log10 is True or False, for all outputs; else give 10**values yourself.")
    if log10 and np.abs(values).max() > 300:
        raise InputError("Some outputs are beyond 300, so they are no logarithms; leave out log10.")
    return 10**values if log10 else values
