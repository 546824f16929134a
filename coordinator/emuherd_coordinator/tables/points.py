"""A table of points: a column for each parameter, and optionally each point's name and tier."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd.fitting.datasets.labels import NAME_COLUMNS, Labels, find_labels, is_seed
from emuherd.parameters import ParameterSpace, Point
from emuherd_coordinator.tables import read_table
from emuherd_coordinator.tables.table import Table, as_numbers

TIER = "tier"
_LONGEST_NAME = 80


@dataclass(frozen=True, slots=True)
class Row:
    point: Point
    name: str | None
    tier: int | None


@dataclass(frozen=True)
class Points:
    parameters: dict[str, Array]
    labels: Labels
    #: Zero where a row has none.
    tiers: list[int]

    def take(self, rows: Sequence[int]) -> "Points":
        names = [self.labels.names[row] for row in rows if self.labels.names]
        parameters = {name: values[rows] for name, values in self.parameters.items()}
        return Points(parameters, Labels(names), [self.tiers[row] for row in rows])

    def row(self, index: int, point: Point) -> Row:
        name = self.labels.names[index] if self.labels.names else None
        return Row(point, name or None, self.tiers[index] or None)


def read_points(path: Path, space: ParameterSpace, *, ignore_seeds: bool = False) -> list[Row]:
    """Every row, checked against the space; or an error that names the line and the cause."""
    table = read_table(path, (*space.names, *NAME_COLUMNS, TIER))
    points = points_in(table, space.names)
    columns = {
        name: values
        for name, values in points.parameters.items()
        if name in space.names or not (ignore_seeds and is_seed(name, values))
    }
    rows: list[Row] = []
    index = None
    try:
        space.check_names(columns)
        for index, values in enumerate(np.column_stack(list(columns.values()))):
            point = space.check(dict(zip(columns, values.tolist(), strict=True)))
            rows.append(points.row(index, point))
    except InputError as error:
        raise InputError(f"{table.place(index)}: {error}") from None
    return rows


def points_in(table: Table, known: Collection[str] = ()) -> Points:
    """Every column but the labels and the tier is a parameter, whether it is `known` or not."""
    if not table.names or np.isfinite(as_numbers(table.names)).any():
        raise InputError(
            f"{table.path} has no header line with a name for each of its {table.width} columns; "
            f"put one above the rows, naming {', '.join(known) or 'the parameters'}."
        )
    table = replace(table, names=_spelled_as_known(table.names, known))
    columns = table.by_name()
    labels = find_labels(columns, known)
    for row, name in enumerate(labels.names):
        if len(name) > _LONGEST_NAME or not name.isprintable():
            raise InputError(
                f"{table.place(row)}: a model's name must be at most {_LONGEST_NAME} printable "
                "characters."
            )
    if labels.names and labels.names[-1].casefold().rstrip("s:") in ("total", "sum", "average"):
        raise InputError(f"{table.place(len(table) - 1)}: it sums up the others; remove it.")
    places = [at for at, name in enumerate(table.names) if name not in (*labels.columns, TIER)]
    names = [table.names[at] for at in places]
    parameters = dict(zip(names, table.numbers(places).T, strict=True))
    return Points(parameters, labels, _tiers(table, columns.get(TIER)))


def _spelled_as_known(names: Collection[str], known: Collection[str]) -> list[str]:
    """Case is ignored, except that Omega_m, written just so, is another quantity than omega_m."""
    folded = {name.casefold(): name for name in (*NAME_COLUMNS, TIER, *known)}
    return [
        name if name in known or name.startswith("Omega") else folded.get(name.casefold(), name)
        for name in names
    ]


def _tiers(table: Table, cells: Array | None) -> list[int]:
    if cells is None:
        return [0] * len(table)
    tiers, blank = as_numbers(cells), cells.astype(object) == ""
    for row in np.flatnonzero(~blank & ~np.isin(tiers, np.arange(1, 1001))):
        raise InputError(
            f"{table.place(int(row))}: tier is {cells[row]}, but tiers are whole numbers from 1 "
            "to 1000."
        )
    return np.where(blank, 0, tiers).astype(int).tolist()
