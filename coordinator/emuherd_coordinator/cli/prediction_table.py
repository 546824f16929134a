"""Predictions as a long table in CSV: a row for each point and each place on the axes."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

import numpy as np

from emuherd import AxisError, Predictor
from emuherd.arrays import Arrays
from emuherd.errors import InputError
from emuherd_coordinator.insight.spreadsheet import as_text

#: A batch has at most so many points, and about so many rows of the table or else one point's.
_MAX_POINTS, _MAX_ROWS = 512, 2**16


def prediction_text(
    predictor: Predictor, points: Arrays, axes: Arrays, names: Sequence[str] | None
) -> Iterator[str]:
    """Yield the header, then the rows of one batch at a time.

    Unless `names` is None, a row starts with its point's name, or its number if it has none.
    """
    grid = _grid(predictor, axes)
    yield _csv_lines([[*["model"] * (names is not None), *grid, predictor.observable.name, "std"]])
    # Writing the numbers costs more than predicting them, so each place is written only once.
    places = product(*([f"{value!r}," for value in values.tolist()] for values in grid.values()))
    template = "".join(f"%s{''.join(place)}%r,%.4g\n" for place in places)
    for rows, batch in _batches(points, grid):
        values = predictor(batch, **axes).reshape(len(rows), -1)
        cells = np.empty((*values.shape, 3), dtype=object)
        cells[..., 0] = (
            "" if names is None else np.array(_first_cells(names, rows), object)[:, None]
        )
        cells[..., 1], cells[..., 2] = values, predictor.std(batch, **axes).reshape(values.shape)
        yield template * len(rows) % tuple(cells.ravel().tolist())


def check_moving_axes(
    predictor: Predictor, points: Arrays, axes: Arrays, names: Sequence[str]
) -> None:
    """Refuse values in h units that leave the stored grid at some point's h, and name it."""
    for rows, batch in _batches(points, _grid(predictor, axes)):
        try:
            predictor(batch, **axes)
        except AxisError:
            for row in rows:
                try:
                    predictor({name: values[row] for name, values in points.items()}, **axes)
                except AxisError as error:
                    raise InputError(f"At point {_label(names, row)}, {error}") from None
            raise


def _grid(predictor: Predictor, axes: Arrays) -> Arrays:
    return {axis.name: axes.get(axis.name, axis.values) for axis in predictor.observable.axes}


def _batches(points: Arrays, grid: Arrays) -> Iterator[tuple[range, Arrays]]:
    count = len(next(iter(points.values())))
    size = min(max(_MAX_ROWS // math.prod(map(len, grid.values())), 1), _MAX_POINTS)
    for start in range(0, count, size):
        batch = {name: values[start : start + size] for name, values in points.items()}
        yield range(count)[start : start + size], batch


def _label(names: Sequence[str], row: int) -> str:
    return names[row] if names and names[row] else str(row + 1)


def _first_cells(names: Sequence[str], rows: range) -> list[str]:
    """The label of each row's point as a cell of CSV, with the comma after it."""
    return _csv_lines([as_text(_label(names, row)), ""] for row in rows).split("\n")[:-1]


def _csv_lines(rows: Iterable[Sequence[str]]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()
