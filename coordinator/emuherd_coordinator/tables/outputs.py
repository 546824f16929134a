"""A table of outputs, with a row for each point: its arrays, their axes, and its rows' labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.errors import InputError
from emuherd.fitting.datasets.labels import NAME_COLUMNS, Labels, counts_rows, find_labels, is_seed
from emuherd_coordinator.tables import binary, read_table
from emuherd_coordinator.tables.points import TIER, Points
from emuherd_coordinator.tables.table import Table, as_numbers, is_number

#: CosmoPower's names for the values and their axis.
FEATURES, MODES = "features", "modes"
_USUAL_AXES = ("k", "z", "ell", "mass")
#: A column's name that ends in its place on the axis, as k=0.01, pk_0.01 or P(0.01).
_PLACED = re.compile(r"(.*?)(?:(?<=[A-Za-z])-|[\s_=(\[]*)([-+]?[\d.,]*\d(?:[eE][-+]?\d+)?)[)\]]?")
GivenAxes = dict[str, Array | None]


@dataclass(frozen=True)
class Outputs:
    arrays: dict[str, Array]
    axes: dict[str, Array]
    labels: Labels
    lines: Sequence[int] = ()
    #: What the columns' names share, as pk in pk_0.01.
    stem: str = ""


def read_outputs(path: Path, points: Points, given: GivenAxes) -> Outputs:
    """`given` has the axes that the user named, with their values if those have a file."""
    return (_from_arrays if binary.is_binary(path) else _from_text)(path, points, given)


def check_roles(path: Path, arrays: Arrays, axes: GivenAxes) -> None:
    for name, each in {} if axes or MODES in arrays else arrays.items():
        if each.ndim > 1 and each.shape.count(len(each)) > 1:
            raise InputError(
                f"{path}: {name} has as many values along an axis as there are points, so it is "
                "unclear which arrays are axes; name them with --axis."
            )


def _from_arrays(path: Path, points: Points, given: GivenAxes) -> Outputs:
    stored, count = binary.read_arrays(path), len(points.tiers)
    check_roles(path, stored, given)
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
            n: len(a) for n, a in arrays.items() if a.ndim == 1 and (n == MODES or len(a) != count)
        }
        if len(set(nodes.values())) < len(nodes):
            raise InputError(f"{path} has axes of one length; name them in order, with --axis.")
        sizes = [size for each in arrays.values() for size in each.shape[1:]]
        given = {name: None for size in sizes for name in nodes if nodes[name] == size}
    axes = {}
    for name, values in given.items():
        own = arrays.pop(name if name in arrays else MODES, None)
        axes[name] = _agreed(path, name, own, values)
    return Outputs(arrays, axes, labels)


def _from_text(path: Path, points: Points, given: GivenAxes) -> Outputs:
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
        return Outputs({}, {}, labels)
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
        return Outputs(arrays | dict(zip(names, values.T, strict=True)), {}, labels, table.lines)
    if nodes is not None and not given and stem not in _USUAL_AXES:
        given = {"x": nodes}
    elif nodes is not None:
        given = given or {stem: None}
        # Names such as 0, 1 or V1, V2 only count the columns, as z=0, z=1 don't.
        counted = nodes[0] in (0, 1) and (np.diff(nodes) == 1).all() and "=" not in names[0]
        nodes = None if counted or len(given) > 1 else nodes
    axes = {name: _agreed(path, name, nodes, file) for name, file in given.items()}
    lengths = [len(each) for each in axes.values()]
    if len(lengths) > 1 and np.prod(lengths) == values.shape[1]:
        values = values.reshape(len(values), *lengths)
    return Outputs(arrays | {"": values}, axes, labels, table.lines, stem)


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
