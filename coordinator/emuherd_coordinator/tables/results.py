"""A user's results: a table of parameters, and one of outputs with a row for each point."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.errors import InputError
from emuherd.fitting.labels import (
    NAME_COLUMNS,
    Labels,
    counts_rows,
    find_labels,
    is_seed,
    pair_rows,
)
from emuherd_coordinator.tables import binary, read_table
from emuherd_coordinator.tables.headings import LOGARITHM, has_h
from emuherd_coordinator.tables.points import TIER, Points, points_in
from emuherd_coordinator.tables.table import Table, as_numbers, is_number

#: CosmoPower's names for the values and their axis.
_FEATURES, _MODES = "features", "modes"
_USUAL_AXES = ("k", "z", "ell", "mass")
#: A column's name that ends in its place on the axis, as k=0.01, pk_0.01 or P(0.01).
_PLACED = re.compile(r"(.*?)(?:(?<=[A-Za-z])-|[\s_=(\[]*)([-+]?[\d.,]*\d(?:[eE][-+]?\d+)?)[)\]]?")
_GivenAxes = dict[str, Array | None]


@dataclass(frozen=True)
class Results:
    points: Points
    #: A row for each of those points.
    arrays: dict[str, Array]
    axes: dict[str, Array]
    #: The number in its file of a row of those arrays.
    place: Callable[[int], str]
    #: Sentences on what was left out.
    notes: Sequence[str]


@dataclass(frozen=True)
class _Outputs:
    arrays: dict[str, Array]
    axes: dict[str, Array]
    labels: Labels
    lines: Sequence[int] = ()
    #: What the columns' names share, as pk in pk_0.01.
    stem: str = ""


def read_results(
    parameters: Path,
    outputs: Path,
    name: str | None,
    axes: Sequence[str],
    *,
    log10: bool = False,
    units: Mapping[str, str] | None = None,
) -> Results:
    """Read both tables, and pair their rows.

    `name` and `axes` are the user's names for a lone output and its axes, if they gave any. An
    axis may be 'NAME=FILE', for its values. The headers must not contradict `log10` or `units`.
    """
    given = dict(_axis(each, units or {}) for each in axes)
    points = points_in(_parameter_table(parameters, given))
    read = _from_arrays if binary.is_binary(outputs) else _from_text
    found = read(outputs, points, given)
    # Parameters may be repeated beside the outputs.
    repeated = {key: each for key, each in found.arrays.items() if key in points.parameters}
    arrays = {key: each for key, each in found.arrays.items() if key not in repeated}
    if not arrays or not points.parameters:
        raise InputError(f"{outputs} has no outputs, or {parameters} no parameters; check both.")
    if name and len(arrays) > 1:
        raise InputError(
            f"{outputs} has several outputs, which keep their names; leave out --name."
        )
    for axis in found.axes:
        _check_axis(outputs, found.stem, axis, units or {})
    for key in arrays:
        _check_logarithm(outputs, key or found.stem, name or key, found.axes, log10=log10)
    first = next(iter(arrays.values()))
    rows, partners, notes = pair_rows(
        np.column_stack(list(points.parameters.values())),
        first.reshape(len(first), -1),
        (points.labels, found.labels),
    )
    points = points.take(rows)
    arrays = {
        name or ("output" if key in ("", _FEATURES) else key): _take(each, partners, len(first))
        for key, each in arrays.items()
    }
    for key, each in repeated.items():
        _check_repeated(outputs, key, points.parameters[key], _take(each, partners, len(first)))

    def place(row: int) -> str:
        row = partners[row] if row < len(partners) else row
        in_text = row < len(found.lines)
        return f"{row + 1} (line {found.lines[row]} of {outputs})" if in_text else str(row + 1)

    return Results(points, arrays, found.axes, place, notes)


def _check_repeated(path: Path, name: str, own: Array, other: Array) -> None:
    if own.shape == other.shape and not np.allclose(own, other, 1e-3, 1e-3 * np.ptp(own)):
        raise InputError(
            f"{path} has other values of {name} than the parameters' table; put their rows in one "
            f"order, or rename {name} if it is an output."
        )


def _take(array: Array, rows: Sequence[int], length: int) -> Array:
    """An array of another length is left whole, to be refused with its shape."""
    return array[rows] if len(array) == length else array


def _axis(text: str, units: Mapping[str, str]) -> tuple[str, Array | None]:
    name, _, file = text.partition("=")
    if not file:
        return name, None
    table = read_table(Path(file), [name])
    columns = [at for at in range(table.width) if not table.names or table.names[at]]
    if len(columns) > 1 and len(table) > 1:
        raise InputError(f"{file} must hold one row or one column, with the values of {name}.")
    _check_axis(Path(file), " ".join(table.preamble), name, units)
    return name, table.numbers(columns).ravel()


def _check_axis(path: Path, heading: str, axis: str, units: Mapping[str, str]) -> None:
    if re.search(rf"(?i)\b(log(10)?|ln|lg)[\W_]*{re.escape(axis)}\b", heading):
        raise InputError(
            f"{path} has logarithms of {axis}; give its own values, or call the axis log_{axis}."
        )
    unit = units.get(axis, "")
    if (said := has_h(heading)) is not None and has_h(unit) not in (None, said):
        raise InputError(
            f"{path} says that {axis} is {'with' if said else 'without'} h, and --unit says "
            f"{unit}; make them agree."
        )


def _check_logarithm(path: Path, heading: str, name: str, axes: Arrays, *, log10: bool) -> None:
    """Predictions must be of what their name says."""
    if not (said := LOGARITHM.search(heading)) or any(map(LOGARITHM.search, axes)):
        return
    if log10 and said[0].lower() == "ln":
        raise InputError(f"{path} has natural logarithms, '{heading}'; leave out --log10.")
    if not log10 and not LOGARITHM.search(name):
        raise InputError(
            f"{path} has logarithms, '{heading}'; add --log10 if their base is 10, or emulate "
            "them as they are, with a --name that begins with log."
        )


def _parameter_table(path: Path, axes: _GivenAxes) -> Table:
    if not binary.is_binary(path):
        return read_table(path, (*NAME_COLUMNS, TIER))
    arrays = binary.read_arrays(path)
    # One file may hold the outputs too.
    if lengths := {len(each) for each in arrays.values() if each.ndim > 1 and len(arrays) > 1}:
        _check_roles(path, arrays, axes)
        arrays = {
            name: each
            for name, each in arrays.items()
            if each.ndim == 1 and len(each) in lengths and name not in (_MODES, *axes)
        }
    return binary.as_table(path, arrays)


def _check_roles(path: Path, arrays: Arrays, axes: _GivenAxes) -> None:
    for name, each in {} if axes or _MODES in arrays else arrays.items():
        if each.ndim > 1 and each.shape.count(len(each)) > 1:
            raise InputError(
                f"{path}: {name} has as many values along an axis as there are points, so it is "
                "unclear which arrays are axes; name them with --axis."
            )


def _from_arrays(path: Path, points: Points, given: _GivenAxes) -> _Outputs:
    stored, count = binary.read_arrays(path), len(points.tiers)
    _check_roles(path, stored, given)
    lengths = {count, *(len(each) for each in stored.values() if each.ndim > 1)}
    flat = {
        name: binary.as_column(each)
        for name, each in stored.items()
        if each.ndim == 1 and name and (len(each) in lengths or name in NAME_COLUMNS)
    }
    labels = find_labels(stored | flat, stored.keys() - flat.keys())
    seeds = [name for name, each in flat.items() if is_seed(name, each)]
    arrays = {
        name: each
        for name, each in stored.items()
        if name not in (*labels.columns, *seeds, TIER) and each.ndim and each.dtype.kind in "fiu"
    }
    if labels.names and any(len(each) == len(labels.names) for each in arrays.values()):
        count = len(labels.names)
    if not given:
        nodes = {
            n: len(a) for n, a in arrays.items() if a.ndim == 1 and (n == _MODES or len(a) != count)
        }
        if len(set(nodes.values())) < len(nodes):
            raise InputError(f"{path} has axes of one length; name them in order, with --axis.")
        sizes = [size for each in arrays.values() for size in each.shape[1:]]
        given = {name: None for size in sizes for name in nodes if nodes[name] == size}
    axes = {}
    for name, values in given.items():
        own = arrays.pop(name if name in arrays else _MODES, None)
        axes[name] = _agreed(path, name, own, values)
    return _Outputs(arrays, axes, labels)


def _from_text(path: Path, points: Points, given: _GivenAxes) -> _Outputs:
    count = len(points.tiers)
    table = _with_header(read_table(path, NAME_COLUMNS), count)
    if len(table) != count and table.width - count in (0, 1):
        raise InputError(f"{path} seems to have a column for each point; transpose it.")
    named = (
        table.by_name() if table.names else {f"column {n}": c for n, c in enumerate(table.columns)}
    )
    labels = find_labels(named)
    columns = [
        at
        for at, (name, cells) in enumerate(named.items())
        if name not in labels.columns and not is_seed(name, cells)
    ]
    if not columns:
        return _Outputs({}, {}, labels)
    names, values = [table.names[at] for at in columns if table.names], table.numbers(columns)
    if values.shape[1] > 1 and counts_rows(values[:, 0]):
        raise InputError(
            f"{path}: its first column only counts the rows; head it 'model', or remove it."
        )
    own = [at for at, name in enumerate(names) if name in points.parameters]
    arrays = {names[at]: values[:, at] for at in own}
    names, values = [name for name in names if name not in arrays], np.delete(values, own, axis=1)
    stem, nodes = _places(names)
    if (names and nodes is None and not given) or not values.size:
        return _Outputs(arrays | dict(zip(names, values.T, strict=True)), {}, labels, table.lines)
    if nodes is not None and not given:
        given = {stem if stem in _USUAL_AXES else "x": None}
    # Names such as pk_0 and pk_1 only count the columns.
    counted = nodes is not None and nodes[0] in (0, 1) and (np.diff(nodes) == 1).all()
    axes = {
        name: _agreed(
            path,
            name,
            None if len(given) > 1 or (counted and file is not None) else nodes,
            file,
        )
        for name, file in given.items()
    }
    lengths = [len(each) for each in axes.values()]
    if len(lengths) > 1 and np.prod(lengths) == values.shape[1]:
        values = values.reshape(len(values), *lengths)
    return _Outputs(arrays | {"": values}, axes, labels, table.lines, stem)


def _agreed(path: Path, name: str, own: Array | None, given: Array | None) -> Array:
    """An axis's values, from the outputs' file or from one of their own."""
    if given is None:
        if own is None:
            raise InputError(f"{path} doesn't hold the values of {name}; give --axis {name}=FILE.")
        return own
    if own is not None and (own.shape != given.shape or not np.allclose(own, given, 0.05, 0)):
        raise InputError(
            f"{path} has other values of {name} than its own file; give just --axis {name}."
        )
    return given


def _with_header(table: Table, points: int) -> Table:
    """A header of bare numbers reads as a row. It runs one way, and lies apart from the others."""
    if table.names or len(table) < 3:
        return table
    labelled = str(table.columns[0][0]).casefold() in NAME_COLUMNS or bool(
        np.isnan(as_numbers(table.columns[0])).all()
    )
    if table.width == labelled:
        return table
    values = table.numbers(range(labelled, table.width))
    first, rest = values[0], values[1:]
    if len(rest) != points and (values > 0).all():
        first, rest = np.log(first), np.log(rest)
    # With a row to spare, it need only be outside the others. Without, it must be far outside.
    margin = 0 if len(rest) == points else np.ptp(rest, axis=0)
    apart = (first < rest.min(axis=0) - margin) | (first > rest.max(axis=0) + margin)
    one_way = abs(np.sign(np.diff(first)).sum()) == len(first) - 1 > 0
    # pandas numbers the columns that have no names.
    if (one_way and apart.mean() > 0.3) or (
        len(rest) == points and np.array_equal(values[0], range(len(first)))
    ):
        return table.without_first_row(["model"] * labelled + [*map(repr, values[0].tolist())])
    return table


def _places(names: Sequence[str]) -> tuple[str, Array | None]:
    """What the columns' names share, and their places on an axis if that is all they differ in."""
    found = [each for name in names if (each := _PLACED.fullmatch(name)) and is_number(each[2])]
    stems = {each[1].casefold() for each in found}
    if len(found) < max(len(names), 2) or len(stems) > 1:
        return "", None
    return stems.pop(), as_numbers([each[2] for each in found])
