"""Read a user's results for `emuherd import`: a table of parameters, and one of outputs."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.errors import InputError
from emuherd.fitting.datasets.labels import NAME_COLUMNS
from emuherd.fitting.datasets.pairing import pair_rows
from emuherd_coordinator.tables import binary, read_table
from emuherd_coordinator.tables.outputs import FEATURES, MODES, NamedAxes, check_axes, read_outputs
from emuherd_coordinator.tables.points import TIER, PointsTable, as_points
from emuherd_coordinator.tables.table import Table
from emuherd_coordinator.tables.units import LOGARITHM, in_h_units


@dataclass(frozen=True)
class PairedResults:
    """A user's points and their outputs, with their rows paired.

    Attributes
    ----------
    arrays
        Each output by its name, with a row for each of `points`.
    place
        Gives, for messages, the place in the outputs' file of a row of those arrays.
    notes
        Sentences on the rows that were left out.
    """

    points: PointsTable
    arrays: dict[str, Array]
    axes: dict[str, Array]
    place: Callable[[int], str]
    notes: Sequence[str]


def read_results(
    parameters: Path,
    outputs: Path,
    name: str | None,
    axes: Sequence[str],
    *,
    log10: bool = False,
    units: Mapping[str, str] | None = None,
) -> PairedResults:
    """Read both tables, and pair their rows.

    `name` and `axes` are the user's names for a lone output and its axes, if they gave any. An
    axis may be 'NAME=FILE', for its values. The headers must not contradict `log10` or `units`.
    Parameters may be repeated beside the outputs, and then show whether the pairing is right.
    """
    named_axes = dict(_read_axis(option, units or {}) for option in axes)
    points = as_points(_parameter_table(parameters, named_axes))
    table = read_outputs(outputs, points, named_axes)
    keys = [key for key in table.arrays if key not in points.parameters]
    if not keys or not points.parameters:
        raise InputError(f"{outputs} has no outputs, or {parameters} no parameters; check both.")
    if name and len(keys) > 1:
        raise InputError(
            f"{outputs} has several outputs, which keep their names; leave out --name."
        )
    for axis in table.axes:
        _check_axis_heading(outputs, table.stem, axis, units or {})
    for key in keys:
        _check_logarithm(outputs, key or table.stem, name or key, table.axes, log10=log10)
    first = table.arrays[keys[0]]
    kept, rows, notes = pair_rows(points.parameters, {keys[0]: first}, points.labels, table.labels)
    points = points.take(kept)
    # An array of another length is left whole, to be refused later with its shape.
    paired = {key: a[rows] if len(a) == len(first) else a for key, a in table.arrays.items()}
    for key in paired:
        if key in points.parameters:
            _check_repeated_parameter(outputs, key, points.parameters[key], paired[key])

    def place(row: int) -> str:
        row = rows[row] if row < len(rows) else row
        in_text = row < len(table.lines)
        return f"{row + 1} (line {table.lines[row]} of {outputs})" if in_text else str(row + 1)

    arrays = {name or ("output" if key in ("", FEATURES) else key): paired[key] for key in keys}
    return PairedResults(points, arrays, table.axes, place, notes)


def _parameter_table(path: Path, axes: NamedAxes) -> Table:
    """A binary file may hold the outputs too. Then only its flat arrays of their length count."""
    if not binary.is_binary(path):
        return read_table(path, (*NAME_COLUMNS, TIER))
    arrays = binary.read_arrays(path)
    if len(arrays) > 1 and (shapes := {a.shape[:1] for a in arrays.values() if a.ndim > 1}):
        check_axes(path, arrays, axes)
        arrays = {n: a for n, a in arrays.items() if a.shape in shapes and n not in (MODES, *axes)}
    return binary.as_table(path, arrays)


def _read_axis(option: str, units: Mapping[str, str]) -> tuple[str, Array | None]:
    """The name and any nodes of an axis, from the option NAME or NAME=FILE."""
    name, _, file = option.partition("=")
    if not file:
        return name, None
    table = read_table(Path(file), [name])
    columns = [i for i in range(table.width) if not table.names or table.names[i]]
    if len(columns) > 1 and len(table) > 1:
        raise InputError(f"{file} must hold one row or one column, with the values of {name}.")
    _check_axis_heading(Path(file), table.wording, name, units)
    return name, table.numbers(columns).ravel()


def _check_axis_heading(path: Path, heading: str, axis: str, units: Mapping[str, str]) -> None:
    """Refuse a heading that gives the axis in logarithms, or disagrees with --unit about h."""
    if re.search(rf"(?i)\b(log(10)?|ln|lg)[\W_]*{re.escape(axis)}\b", heading):
        raise InputError(
            f"{path} has logarithms of {axis}; give its own values, or call the axis log_{axis}."
        )
    if {with_h := in_h_units(heading), in_h_units(units.get(axis, ""))} == {True, False}:
        raise InputError(
            f"{path} says that {axis} is {'with' if with_h else 'without'} h, and --unit says "
            f"{units[axis]}; make them agree."
        )


def _check_logarithm(path: Path, heading: str, name: str, axes: Arrays, *, log10: bool) -> None:
    """Refuse logarithms that would be predicted under a name that doesn't say so.

    If an axis is a logarithm, the word in the heading may be that axis's, and shows nothing.
    """
    if not (word := LOGARITHM.search(heading)) or any(map(LOGARITHM.search, axes)):
        return
    if log10 and word[0].lower() == "ln":
        raise InputError(f"{path} has natural logarithms, '{heading}'; leave out --log10.")
    if not log10 and not LOGARITHM.search(name):
        raise InputError(
            f"{path} has logarithms, '{heading}'; add --log10 if their base is 10, or emulate "
            "them as they are, with a --name that begins with log."
        )


def _check_repeated_parameter(path: Path, name: str, values: Array, copy: Array) -> None:
    if values.shape == copy.shape and not np.allclose(values, copy, 1e-3, 1e-3 * np.ptp(values)):
        raise InputError(
            f"{path} has other values of {name} than the parameters' table; put their rows in one "
            f"order, or rename {name} if it is an output."
        )
