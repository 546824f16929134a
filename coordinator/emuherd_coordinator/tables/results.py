"""A user's results: a table of parameters, and one of outputs with a row for each point."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.errors import InputError
from emuherd.fitting.datasets.labels import NAME_COLUMNS, pair_rows
from emuherd_coordinator.tables import binary, read_table
from emuherd_coordinator.tables.measurements.headings import LOGARITHM, has_h
from emuherd_coordinator.tables.outputs import FEATURES, MODES, GivenAxes, check_roles, read_outputs
from emuherd_coordinator.tables.points import TIER, Points, points_in
from emuherd_coordinator.tables.table import Table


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
    found = read_outputs(outputs, points, given)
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
        name or ("output" if key in ("", FEATURES) else key): _take(each, partners, len(first))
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
    _check_axis(Path(file), table.wording, name, units)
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


def _parameter_table(path: Path, axes: GivenAxes) -> Table:
    if not binary.is_binary(path):
        return read_table(path, (*NAME_COLUMNS, TIER))
    arrays = binary.read_arrays(path)
    # One file may hold the outputs too.
    if lengths := {len(each) for each in arrays.values() if each.ndim > 1 and len(arrays) > 1}:
        check_roles(path, arrays, axes)
        arrays = {
            name: each
            for name, each in arrays.items()
            if each.ndim == 1 and len(each) in lengths and name not in (MODES, *axes)
        }
    return binary.as_table(path, arrays)
