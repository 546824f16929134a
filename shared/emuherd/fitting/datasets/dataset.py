"""Results from elsewhere, checked and described as a campaign's own would be."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError

from emuherd.arrays import Array, Arrays, Mask
from emuherd.errors import InputError, first_problem, listed, suggest
from emuherd.fitting.datasets.failures import failure_marks, unexplained_marks
from emuherd.fitting.datasets.labels import counts_rows, is_seed
from emuherd.fitting.datasets.pandas_rows import paired_columns
from emuherd.fitting.recipe import Method
from emuherd.models.model import FEWEST_POINTS
from emuherd.observables import Axis, Observable
from emuherd.parameters import ParameterSpace, Point, Range

MOST_VALUES = 20_000  # Of one point.


@dataclass(frozen=True)
class Dataset:
    space: ParameterSpace
    points: Sequence[Point]
    observables: Sequence[Observable]
    #: By each observable's name, with a row for each point.
    values: Arrays
    #: Which of the given rows these are.
    rows: Sequence[int]
    #: Sentences on what was changed.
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
    """Without a space, it is the box around the points, or the `ranges` that are given.

    `real_values` are never taken for the marks of failed runs. `place` gives the number in messages
    of a row of the outputs.
    """
    parameters, outputs, given_rows, notes = paired_columns(parameters, outputs)

    def source(row: int) -> str:
        return place(given_rows[row] if given_rows else row)

    columns, arrays, nodes = (_named(each, notes, source) for each in (parameters, outputs, axes))
    _check_lengths(columns, arrays)
    with_seeds, columns = columns, _without_seeds(columns, space.names if space else (), notes)
    units = {plain_name(name): unit for name, unit in units.items()}
    ranges = {plain_name(name): ends for name, ends in ranges.items()}
    for name in units.keys() - arrays.keys() - nodes.keys():
        raise InputError(
            f"'{name}' has a unit, and is no output or axis; {suggest(name, [*arrays, *nodes])}"
        )
    rows = _distinct(with_seeds, arrays, notes, source)
    _refuse_failed_runs(columns, arrays, real_values, notes, source)
    arrays = {name: _linear(array, log10) for name, array in arrays.items()}
    rows, arrays = _averaged(columns, arrays, rows, notes)
    observables, values, unused = [], {}, set(nodes)
    try:
        space = space or _space({name: each[rows] for name, each in columns.items()}, ranges)
        for name, array in arrays.items():
            observable, values[name] = _described(name, array, nodes, units)
            observables.append(observable)
            unused -= {axis.name for axis in observable.axes}
    except ValidationError as error:
        raise InputError(f"These results can't be emulated: {first_problem(error)}") from None
    for name in (each for each in unused if nodes[each].size > 1):
        raise InputError(
            f"No output has {nodes[name].size} values along the axis {name}; check it."
        )
    if (size := sum(each[0].size for each in values.values())) > MOST_VALUES:
        raise InputError(f"Each point has {size:,} values, over {MOST_VALUES:,}; thin the axes.")
    for observable in observables:
        Method().check_points(len(rows), observable)
    points = [space.check({name: each[row] for name, each in columns.items()}) for row in rows]
    rows = [given_rows[row] for row in rows] if given_rows else rows
    return Dataset(space, points, observables, values, rows, notes)


def plain_name(name: Any) -> str:
    """Safe as a keyword and a file name, as ln10_10_A_s for ln10^{10}A_s."""
    plain = re.sub(r"[^A-Za-z0-9]+", "_", str(name)).strip("_")[:60]
    return plain if plain[:1].isalpha() else f"x_{plain}".rstrip("_")


def _named(
    given: Mapping[str, Any], notes: list[str], place: Callable[[int], str]
) -> dict[str, Array]:
    if not hasattr(given, "keys"):
        raise InputError("Give the axes as a mapping from their names to arrays.")
    found = {}
    for name in given.keys():  # noqa: SIM118
        if (plain := plain_name(name)) in found:
            raise InputError(f"Two names both become {plain}; rename one.")
        if plain != name:
            notes.append(f"'{name}' is called {plain} here.")
        try:
            found[plain] = np.asarray(given[name]).astype(float, casting="same_kind")
            if np.ma.isMaskedArray(given[name]):
                found[plain][np.ma.getmaskarray(given[name])] = np.nan
        except (TypeError, ValueError):
            raise InputError(f"{name} is not an array of real numbers.") from None
        if len(bad := np.argwhere(~np.isfinite(np.atleast_1d(found[plain])))):
            raise InputError(
                f"{name} is masked or not finite in row {place(bad[0, 0])}; leave that point out."
            )
    return found


def _check_lengths(columns: Arrays, arrays: Arrays) -> None:
    if not columns or not arrays:
        raise InputError("Give at least one parameter and one output.")
    first = next(iter(columns.values()))
    for name, column in columns.items():
        if column.ndim != 1 or column.shape != first.shape:
            raise InputError(
                f"{name} has the shape {column.shape}; give each parameter one value a point."
            )
    for name, array in arrays.items():
        if array.shape[:1] != first.shape or not array.size:
            turned = "; it seems to have a column for each, so transpose it"
            raise InputError(
                f"{name} has {len(np.atleast_1d(array))} rows, and there are {len(first)} points"
                + (
                    turned
                    if {len(first), len(first) + 1} & {*array.shape[1:]}
                    else "; give it one for each"
                )
                + "."
            )


def _without_seeds(columns: Arrays, known: Sequence[str], notes: list[str]) -> dict[str, Array]:
    """An emulator would take a seed or a row number for a parameter, and fit noise to it."""
    new = {name: column for name, column in columns.items() if name not in known}
    seeds = [name for name, column in new.items() if is_seed(name, column) and len(columns) > 1]
    notes += [f"{name} is a random seed, not a parameter, and is left out." for name in seeds]
    kept = {name: column for name, column in columns.items() if name not in seeds}
    if sum(np.ptp(column) > 0 for column in kept.values()) > 1:
        for name in (each for each in new if each in kept and counts_rows(kept[each])):
            raise InputError(f"{name} only counts the rows; call it 'model', or remove it.")
    return kept


def _refuse_failed_runs(
    columns: Arrays,
    arrays: Arrays,
    real_values: Sequence[float],
    notes: list[str],
    place: Callable[[int], str],
) -> None:
    def rows(cells: Mask) -> str:
        return listed([*map(place, np.flatnonzero(cells.any(axis=1)).tolist())])

    def refuse(name: str, flat: Array, marks: Mask) -> None:
        for value in real_values:
            marks = marks & ~np.isclose(flat, value, rtol=1e-5, atol=0)
        if marks.any():
            value, first = flat[marks][0], flat[marks.any(axis=1)][0]
            what = f"{value:g}" if first.any() or len(first) == 1 else "all zero"
            raise InputError(
                f"{name} is {what} in row {rows(marks)}, as if that run had failed; leave such "
                f"points out or, if they are real, give --real-value {value:g} (in Python, "
                f"real_values=[{value:g}])."
            )

    if np.ndim(real_values) != 1 or np.asarray(real_values).dtype.kind not in "fiu":
        raise InputError("real_values is a list of numbers, as [0].")
    for name, column in columns.items():
        refuse(name, column[:, None], failure_marks(column[:, None], nines_only=True))
    points = np.column_stack(list(columns.values()))
    for name, array in arrays.items():
        flat = array.reshape(len(array), -1)
        marks, zeros = unexplained_marks(points, flat)
        refuse(name, flat, marks)
        if zeros.any() and 0 not in real_values:
            notes.append(
                f"{name} is 0 only beyond a threshold, in row {rows(zeros)}, and is taken as real."
            )


def _distinct(
    columns: Arrays, arrays: Arrays, notes: list[str], place: Callable[[int], str]
) -> list[int]:
    table = np.column_stack(list(columns.values()))
    _, firsts, places = np.unique(table, axis=0, return_index=True, return_inverse=True)
    for array in arrays.values():
        differ = (array != array[firsts[places]]).reshape(len(array), -1).any(axis=1)
        for row in np.flatnonzero(differ).tolist():
            raise InputError(
                f"Rows {place(firsts[places[row]])} and {place(row)} have the same parameters and "
                "other outputs; keep one or, to have them averaged, add a parameter column seed."
            )
    if repeats := len(table) - len(firsts):
        notes.append(f"{repeats} rows repeat others, and are left out.")
    return sorted(firsts.tolist())


def _averaged(
    columns: Arrays, arrays: Arrays, rows: list[int], notes: list[str]
) -> tuple[list[int], dict[str, Array]]:
    """Of those rows, the first of each point, and the mean of its realisations."""
    table = np.column_stack(list(columns.values()))[rows]
    _, firsts, points = np.unique(table, axis=0, return_index=True, return_inverse=True)
    if len(firsts) < len(rows):
        notes.append(
            f"Rows that differ only in their seed are averaged, so {len(rows):,} rows give "
            f"{len(firsts):,} points."
        )
    order, counts, means = firsts.argsort(), np.bincount(points), {}
    for name, array in arrays.items():
        sums = np.zeros((len(firsts), *array.shape[1:]))
        np.add.at(sums, points, array[rows])
        means[name] = (sums.T / counts).T[order]
    return [rows[each] for each in firsts[order]], means


def _space(columns: Arrays, ranges: Mapping[str, Any]) -> ParameterSpace:
    for name in ranges.keys() - columns.keys():
        raise InputError(f"'{name}' has a range, and is no parameter; {suggest(name, columns)}")
    for name in (each for each in ranges if not np.ptp(columns[each])):
        raise InputError(f"{name} has a range, and only one value in the points; leave that out.")
    varied = {
        name: Range(range=np.asarray(ranges.get(name, (each.min(), each.max()))).tolist())
        for name, each in columns.items()
        if np.ptp(each)
    }
    if len(next(iter(columns.values()))) < max(FEWEST_POINTS, len(varied) + 2) or not varied:
        needed = max(FEWEST_POINTS, len(varied) + 2)
        raise InputError(f"Training needs {needed} or more different points; give more rows.")
    fixed = {name: float(each[0]) for name, each in columns.items() if name not in varied}
    return ParameterSpace(varied=varied, fixed=fixed)


def _linear(values: Array, log10: bool) -> Array:
    if not isinstance(log10, bool):
        raise InputError("log10 is True or False, for all outputs; else give 10**values yourself.")
    if log10 and np.abs(values).max() > 300:
        raise InputError("Some outputs are beyond 300, so they are no logarithms; leave out log10.")
    return 10**values if log10 else values


def _described(
    name: str, values: Array, nodes: Arrays, units: Mapping[str, str]
) -> tuple[Observable, Array]:
    """Each dimension takes the next axis of its length. Values come back with rising axes."""
    values = values.reshape(len(values), *(length for length in values.shape[1:] if length > 1))
    axes, left = [], iter(nodes.items())
    for place, length in enumerate(values.shape[1:], 1):
        label, at = next(
            ((n, a) for n, a in left if a.shape == (length,)), (None, np.arange(length))
        )
        if label is None and nodes:
            lengths = ", ".join(f"{n} {a.size}" for n, a in nodes.items())
            raise InputError(
                f"Each point's {name} has the shape {values.shape[1:]}, and the axes have the "
                f"lengths {lengths}; give one for each dimension, in order."
            )
        label = label or ("index" if place == 1 else f"index{place}")
        values, at = values.take(np.argsort(at), axis=place), np.sort(at)
        axes.append(
            Axis(name=label, unit=units.get(label, ""), scale=_scale(label, at), nodes=at.tolist())
        )
    positive = bool((values > 0).all())
    observable = Observable(
        name=name,
        description=name,
        unit=units.get(name, ""),
        axes=axes,
        positive=positive,
        measure="relative" if positive else "typical",
    )
    return observable, values


def _scale(name: str, nodes: Array) -> Any:
    """The one in which the nodes are most even."""
    positions = {"linear": nodes}
    positions |= {"log": np.log(nodes)} if nodes[0] > 0 else {}
    positions |= {"log1p": np.log1p(nodes)} if name == "z" and nodes[0] > -1 else {}
    return min(positions, key=lambda s: np.diff(positions[s]).max() / (np.ptp(positions[s]) or 1))
