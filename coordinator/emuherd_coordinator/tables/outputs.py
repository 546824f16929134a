"""Read a table of outputs, with a row for each point: its arrays, their axes, and its labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.errors import InputError
from emuherd.fitting.datasets.labels import NAME_COLUMNS, Labels, counts_rows, find_labels, is_seed
from emuherd_coordinator.tables import binary, read_table
from emuherd_coordinator.tables.points import TIER, PointsTable
from emuherd_coordinator.tables.table import Table, as_numbers, is_number

FEATURES, MODES = "features", "modes"  # CosmoPower's names for the values and their axis.
_USUAL_AXES = ("k", "z", "ell", "mass")
_STEM_AND_NODE = re.compile(
    r"(.*?)(?:(?<=[A-Za-z])-|[\s_=(\[]*)([-+]?[\d.,]*\d(?:[eE][-+]?\d+)?)[)\]]?"
)
#: The axes that the user named with --axis, each with its nodes if those have a file of their own.
NamedAxes = dict[str, Array | None]


@dataclass(frozen=True)
class OutputsTable:
    """The outputs of a user's runs, not yet paired with their parameters.

    Attributes
    ----------
    arrays
        Each output by its name, which is "" if the file gives it none.
    lines
        In a text file, the number of each row's line.
    stem
        What the columns' names share, as pk in pk_0.01.
    """

    arrays: dict[str, Array]
    axes: dict[str, Array]
    labels: Labels
    lines: Sequence[int] = ()
    stem: str = ""


def read_outputs(path: Path, points: PointsTable, axes: NamedAxes) -> OutputsTable:
    """Read the outputs of these points, from a text or binary file."""
    return (_from_arrays if binary.is_binary(path) else _from_text)(path, points, axes)


def check_axes(path: Path, arrays: Arrays, axes: NamedAxes) -> None:
    """Refuse a file in which an axis can't be told from a column by its length."""
    for name, array in arrays.items():
        if not axes and MODES not in arrays and array.ndim > 1 and len(array) in array.shape[1:]:
            raise InputError(
                f"{path}: {name} has as many values along an axis as there are points, so it is "
                "unclear which arrays are axes; name them with --axis."
            )


def _from_arrays(path: Path, points: PointsTable, named: NamedAxes) -> OutputsTable:
    """Every numeric array is an output, but for labels, seeds, tiers and axes.

    Unless the user names the axes, they are the flat arrays that don't have a value for each point.
    Each is matched to the outputs' dimensions by its length.
    """
    stored, count = binary.read_arrays(path), len(points.tiers)
    check_axes(path, stored, named)
    row_counts = {count, *(len(array) for array in stored.values() if array.ndim > 1)}
    columns = {
        name: binary.as_column(array)
        for name, array in stored.items()
        if array.ndim == 1 and name and (len(array) in row_counts or name in NAME_COLUMNS)
    }
    labels = find_labels(stored | columns, exclude=stored.keys() - columns.keys())
    skipped = [*labels.columns, TIER, *(name for name in columns if is_seed(name, columns[name]))]
    numeric = {name: a for name, a in stored.items() if a.ndim and a.dtype.kind in "fiu"}
    arrays = {name: array for name, array in numeric.items() if name not in skipped}
    if labels.names and len(labels.names) in map(len, arrays.values()):
        count = len(labels.names)
    if not named:
        flat = {name: len(array) for name, array in arrays.items() if array.ndim == 1}
        lengths = {name: n for name, n in flat.items() if name == MODES or n != count}
        if len(set(lengths.values())) < len(lengths):
            raise InputError(f"{path} has axes of one length; name them in order, with --axis.")
        sizes = [size for array in arrays.values() for size in array.shape[1:]]
        named = {name: None for size in sizes for name in lengths if lengths[name] == size}
    axes = {}
    for name, nodes in named.items():
        axes[name] = _nodes(path, name, arrays.pop(name if name in arrays else MODES, None), nodes)
    return OutputsTable(arrays, axes, labels)


def _from_text(path: Path, points: PointsTable, named: NamedAxes) -> OutputsTable:
    """The columns are one output along an axis, or else each is a scalar output.

    They are one if there is no header, if the user names an axis, or if their names differ only in
    a number. That number is the node, on an axis that is called x unless the names' stem is a usual
    axis. Names such as 0, 1 or V1, V2 only count the columns, and give no nodes; z=0, z=1 do.
    """
    count = len(points.tiers)
    table = _detect_numeric_header(read_table(path, NAME_COLUMNS), count)
    if len(table) != count and table.width - count in (0, 1):
        raise InputError(f"{path} seems to have a column for each point; transpose it.")
    cells = table.by_name() if table.names else {f"#{i}": c for i, c in enumerate(table.columns)}
    labels = find_labels(cells)
    data = [i for i, n in enumerate(cells) if n not in labels.columns and not is_seed(n, cells[n])]
    if not data:
        return OutputsTable({}, {}, labels)
    names, values = [table.names[i] for i in data if table.names], table.numbers(data)
    if values.shape[1] > 1 and counts_rows(values[:, 0]):
        raise InputError(
            f"{path}: its first column only counts the rows; head it 'model', or remove it."
        )
    parameters = {name: i for i, name in enumerate(names) if name in points.parameters}
    arrays = {name: values[:, i] for name, i in parameters.items()}
    names = [name for name in names if name not in parameters]
    values = np.delete(values, [*parameters.values()], axis=1)
    stem, nodes = _stem_and_nodes(names)
    if (names and nodes is None and not named) or not values.size:
        arrays |= dict(zip(names, values.T, strict=True))
        return OutputsTable(arrays, {}, labels, table.lines)
    if nodes is not None and not named and stem not in _USUAL_AXES:
        named = {"x": nodes}
    elif nodes is not None:
        named = named or {stem: None}
        only_count = nodes[0] in (0, 1) and (np.diff(nodes) == 1).all() and "=" not in names[0]
        nodes = None if only_count or len(named) > 1 else nodes
    axes = {name: _nodes(path, name, nodes, from_file) for name, from_file in named.items()}
    shape = [*map(len, axes.values())]
    if len(shape) > 1 and np.prod(shape) == values.shape[1]:
        values = values.reshape(len(values), *shape)
    return OutputsTable(arrays | {"": values}, axes, labels, table.lines, stem)


def _nodes(path: Path, axis: str, inline: Array | None, separate: Array | None) -> Array:
    """An axis's nodes, from a separate file or else from the outputs' own.

    If both have them they must agree, but only to 5%, as a header rounds them.
    """
    if (nodes := inline if separate is None else separate) is None:
        raise InputError(f"{path} doesn't hold the values of {axis}; give --axis {axis}=FILE.")
    if inline is None or separate is None:
        return nodes
    if inline.shape != separate.shape or not np.allclose(inline, separate, rtol=0.05, atol=0):
        raise InputError(
            f"{path} has other values of {axis} than its own file; give just --axis {axis}."
        )
    return nodes


def _detect_numeric_header(table: Table, point_count: int) -> Table:
    """The table with its first row as the header, if that row holds an axis's nodes.

    Nodes rise or fall throughout, and in over 30% of the columns they lie outside the other rows'
    range. If the table has just one row more than there are points, that is enough, and so is a row
    of 0, 1, 2, ..., with which pandas numbers columns. Otherwise they must lie outside it by its
    own width, in logarithms if all values are positive.
    """
    if table.names or len(table) < 3:
        return table
    corner, first_column = str(table.columns[0][0]).casefold(), as_numbers(table.columns[0])
    label_names = ["model"] if corner in NAME_COLUMNS or np.isnan(first_column).all() else []
    if table.width == len(label_names):
        return table
    values = table.numbers(range(len(label_names), table.width))
    spare_row = len(table) == point_count + 1
    scaled = np.log(values) if not spare_row and (values > 0).all() else values
    first, rest = scaled[0], scaled[1:]
    margin = 0 if spare_row else np.ptp(rest, axis=0)
    outside = (first < rest.min(axis=0) - margin) | (first > rest.max(axis=0) + margin)
    monotonic = abs(np.sign(np.diff(first)).sum()) == len(first) - 1 > 0
    from_pandas = spare_row and np.array_equal(first, range(len(first)))
    if (monotonic and outside.mean() > 0.3) or from_pandas:
        return table.without_first_row([*label_names, *map(repr, values[0].tolist())])
    return table


def _stem_and_nodes(names: Sequence[str]) -> tuple[str, Array | None]:
    """Split names such as k=0.01, pk_0.01 or P(0.01), if they differ only in their numbers."""
    matches = [m for m in map(_STEM_AND_NODE.fullmatch, names) if m and is_number(m[2])]
    stems = {match[1].casefold() for match in matches}
    if len(matches) < max(len(names), 2) or len(stems) > 1:
        return "", None
    return stems.pop(), as_numbers([match[2] for match in matches])
