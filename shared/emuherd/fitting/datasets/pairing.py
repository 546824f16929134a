"""Pair each row of the parameters with its row of the outputs.

Rows that are paired wrongly give a wrong emulator and no error. So where the labels leave two
pairings possible, a quick fit compares them, and the user is asked if the other one is better.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd.errors import InputError, listed
from emuherd.fitting.datasets.failures import standardised
from emuherd.fitting.datasets.labels import Labels


def pair_rows(
    parameters: Mapping[str, Any], outputs: Mapping[str, Any], x_labels: Labels, y_labels: Labels
) -> tuple[list[int], list[int], list[str]]:
    """Pair two tables' rows by their names, or else their row numbers, or else their order.

    Here x stands for the parameters and y for the outputs. Returns the paired rows of x, those of
    y, and notes on any that are left out.

    A name that only one table has is an error. A row number that only one has is left out, as that
    is how pandas drops a row. But a table that is numbered 0, 1, 2, ... may have been renumbered in
    the other's order. If both are then as long, their numbers must match, and the outputs must not
    fit better in their present order.
    """
    x, y = _as_matrix(parameters), _as_matrix(outputs)
    by_name = bool(x_labels.names and y_labels.names)
    x_keys, y_keys = x_labels.names, y_labels.names
    if not by_name:
        x_keys, y_keys = _row_numbers(x_labels, y_labels), _row_numbers(y_labels, x_labels)
        if not (x_keys and y_keys) and any([*k] != sorted(k, key=int) for k in (x_keys, y_keys)):
            raise InputError(
                "One table's row numbers are out of order, and the other has none; put its rows in "
                "the other's order, and save it without them."
            )
        if not (x_keys and y_keys) or x_keys == y_keys:
            _check_order(x, y, x_labels, y_labels)
            return list(range(len(x))), list(range(len(y))), []
    what, notes, shared = "name" if by_name else "row number", [], {*x_keys} & {*y_keys}
    for side, keys in (("parameters", x_keys), ("outputs", y_keys)):
        if "" in keys:
            raise InputError(f"Row {keys.index('') + 1} of the {side} has no {what}; give it one.")
        if (commonest := Counter(keys).most_common(1)[0])[1] > 1:
            raise InputError(f"Two rows of the {side} have the {what} {commonest[0]}; keep one.")
        if lone := [key for key in keys if key not in shared]:
            notes.append(f"Only the {side} have the {what}{'s' if lone[1:] else ''} {listed(lone)}")
    if notes and (by_name or not shared):
        raise InputError(f"{notes[0]}; give both tables the same rows.")
    y_row_of = {key: row for row, key in enumerate(y_keys)}
    x_rows = [row for row, key in enumerate(x_keys) if key in shared]
    y_rows = [y_row_of[x_keys[row]] for row in x_rows]
    renumbered = len(x_keys) == len(y_keys) and (_is_counted(x_keys) or _is_counted(y_keys))
    if renumbered and not by_name and (notes or _fits_better(x, y, y[y_rows])):
        raise InputError(
            "The parameters and the outputs have as many rows, and different row numbers; to pair "
            "them in order, drop the numbers of both, or else number them alike."
        )
    return x_rows, y_rows, [f"{note}; rows with no partner are left out." for note in notes]


def _as_matrix(columns: Mapping[str, Any]) -> Array:
    try:
        arrays = [np.asarray(column, float) for column in columns.values()]
        return np.hstack([array.reshape(len(array), -1) for array in arrays])
    except (TypeError, ValueError):
        raise InputError(
            f"{listed([*columns])} must hold only real numbers, with one row for each point."
        ) from None


def _is_counted(index: Sequence[str]) -> bool:
    """Whether row numbers run from 0 or 1, in order and with no gap."""
    return any(list(index) == [*map(str, range(first, first + len(index)))] for first in (0, 1))


def _row_numbers(labels: Labels, other: Labels) -> Sequence[str]:
    """A table's index. Numeric names stand in for it if the other's has a gap or is shuffled."""
    irregular = other.index and not _is_counted(other.index)
    numeric_names = all(map(str.isdecimal, labels.names))
    return labels.index or (labels.names if irregular and numeric_names else ())


def _check_order(x: Array, y: Array, x_labels: Labels, y_labels: Labels) -> None:
    """Refuse to pair rows in order if one table's names fit better in their numerical order.

    Names such as LH_1, LH_10 and LH_2 may have been sorted as text, and the other table not.
    """
    if len(x) != len(y) or (x_labels.index and y_labels.index):
        return
    for side, names in (("parameters", x_labels.names), ("outputs", y_labels.names)):
        numbers = [[*map(int, re.findall(r"\d{1,18}", name))] for name in names]
        order = np.array(sorted(range(len(names)), key=numbers.__getitem__), dtype=int)
        order = order if side == "outputs" else order.argsort()
        if (np.diff(order) < 0).any() and _fits_better(x, y[order], y):
            raise InputError(
                f"The {side} seem to be in another order than the other table, which doesn't name "
                "its rows; give both a column 'model', or put them in one order."
            )


def _fits_better(x: Array, y: Array, reordered_y: Array) -> bool:
    """Whether the outputs follow the parameters clearly better than they do when reordered."""
    return _residual_variance(x, y) < 0.7 * _residual_variance(x, reordered_y)


def _residual_variance(x: Array, y: Array) -> float:
    """The share of the outputs' variance that a quadratic in each parameter leaves."""
    x, y = standardised(np.nan_to_num(x)), standardised(np.nan_to_num(y))
    terms = np.column_stack([np.ones(len(x)), x, x**2])
    if len(x) <= 2 * terms.shape[1]:  # It would fit any pairing.
        return 0.0
    return float(np.mean((y - terms @ np.linalg.lstsq(terms, y)[0]) ** 2))
