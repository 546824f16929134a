"""Columns that label a table's rows, and the pairing of parameters with outputs by them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from emuherd.arrays import Array, Arrays
from emuherd.errors import InputError, listed

#: These always hold the rows' names.
NAME_COLUMNS = ("model", "name")
#: What pandas calls an index that it has read back as a column.
PANDAS_INDEX = "Unnamed: 0"
#: These hold names only if they are text or distinct whole numbers: 'run' may be a running.
ID_COLUMN = re.compile(
    r"(?i)(model|run|sim|simulation|sample|point|row|job)?[_ ]?(name|id|label|index|idx|number|no)?"
)
_REMARKS = re.compile(r"(?i)(remark|note|comment|description)s?")
_SEED_COLUMN = re.compile(r"(?i)(?!.*mass).*(seed|reali[sz]ation|random_?state).*")


@dataclass(frozen=True)
class Labels:
    """Either kind is empty if the table lacks it."""

    names: Sequence[str] = ()
    #: Row numbers, as pandas and R keep them.
    index: Sequence[str] = ()
    #: The columns that they came from, and any of remarks.
    columns: Sequence[str] = ()


def find_labels(columns: Arrays, parameters: Collection[str] = ()) -> Labels:
    """Among flat columns, of floats or else of strings. None of `parameters` is a label."""
    others = {name: cells for name, cells in columns.items() if name not in parameters}
    indexes = [name for name in (PANDAS_INDEX, "") if name in others]
    remarks = [n for n, cells in others.items() if _REMARKS.fullmatch(n) and cells.dtype == object]
    first = next((name for name in columns if name not in (*indexes, *remarks)), None)
    named = [
        name
        for name, cells in others.items()
        if name not in (*indexes, *remarks) and _holds_names(name, cells, first=name == first)
    ]
    named.sort(key=lambda name: (name.casefold() not in NAME_COLUMNS, _is_whole(others[name])))
    if len(named) == len(columns):  # A lone column is the parameter or the output.
        named = []
    index, names = (as_labels(others[each[0]]) if each else [] for each in (indexes, named))
    if not all(map(str.isdecimal, index)):
        index, names = [], names or index
    return Labels(names if any(names) else (), index, [*indexes, *named, *remarks])


def as_labels(cells: Any) -> list[str]:
    """So that 7.0 is 7, and accents and spaces are the same however they were saved."""
    return [
        ("" if np.isnan(cell) else f"{cell:.15g}")
        if isinstance(cell, float)
        else unicodedata.normalize("NFC", str(cell)).replace("\xa0", " ")
        for cell in cells
    ]


def is_seed(name: str, values: Array) -> bool:
    return bool(_SEED_COLUMN.fullmatch(name)) and _is_whole(values)


def counts_rows(values: Array) -> bool:
    """Whether it rises by one from row to row, or would from 0 or 1 if it were sorted."""
    if len(values) <= 5 or not _is_whole(values):
        return False
    return bool((np.diff(np.sort(values) if values.min() in (0, 1) else values) == 1).all())


def pair_rows(
    parameters: Array, outputs: Array, labels: tuple[Labels, Labels]
) -> tuple[list[int], list[int], list[str]]:
    """Pair two tables' rows by their names, or else their row numbers, or else their order.

    Returns the paired rows of the parameters, those of the outputs, and sentences on any that
    are left out. Both arrays have a row for each label.
    """
    by_name = all(each.names for each in labels)
    left, right = (each.names for each in labels) if by_name else _row_numbers(*labels)
    if not left or not right or (left == right and not by_name):
        _check_order(parameters, outputs, labels)
        return list(range(len(parameters))), list(range(len(outputs))), []
    what = "name" if by_name else "row number"
    for side, keys in (("parameters", left), ("outputs", right)):
        if "" in keys:
            raise InputError(f"Row {keys.index('') + 1} of the {side} has no {what}; give it one.")
        if (most := Counter(keys).most_common(1)[0])[1] > 1:
            raise InputError(f"Two rows of the {side} have the {what} {most[0]}; keep one.")
    places = {key: row for row, key in enumerate(right)}
    rows = [row for row, key in enumerate(left) if key in places]
    partners = [places[left[row]] for row in rows]
    common = {left[row] for row in rows}
    lone = [[key for key in keys if key not in common] for keys in (left, right)]
    notes = [
        f"Only the {side} have the {what}{'s' * (len(keys) > 1)} {listed(keys)}"
        for keys, side in zip(lone, ("parameters", "outputs"), strict=True)
        if keys
    ]
    if notes and (by_name or not rows):
        raise InputError(f"{notes[0]}; give both tables the same rows.")
    # A table that is numbered 0, 1, 2, ... may have been numbered afresh, in the other's order.
    fresh = not by_name and len(left) == len(right) and (_is_fresh(left) or _is_fresh(right))
    if fresh and (notes or _fits_better(parameters, outputs, outputs[partners])):
        raise InputError(
            "The parameters and the outputs have as many rows, and different row numbers; to pair "
            "them in order, drop the numbers of both, or else number them alike."
        )
    return rows, partners, [f"{note}; rows with no partner are left out." for note in notes]


def _holds_names(name: str, cells: Array, *, first: bool) -> bool:
    if cells.dtype.kind == "f":
        return bool(ID_COLUMN.fullmatch(name)) and _is_whole(cells) and _are_distinct(cells)
    if ID_COLUMN.fullmatch(name):
        return True
    # Numbers that were saved with units or brackets must not pass for names.
    words = all(not cell or (cell[0].isalpha() and cell.lower() != "nan") for cell in cells)
    return first and words and any(cells) and _are_distinct(cells)


def _is_whole(values: Array) -> bool:
    return values.dtype.kind == "f" and bool((values == np.round(values)).all())


def _are_distinct(cells: Array) -> bool:
    return len(set(cells.tolist())) == len(cells)


def _is_fresh(index: Sequence[str]) -> bool:
    return any(list(index) == [*map(str, range(n, n + len(index)))] for n in (0, 1))


def _row_numbers(left: Labels, right: Labels) -> tuple[Sequence[str], Sequence[str]]:
    """Names that are numbers stand in for them, if the other table's show a gap or a shuffle."""

    def numbers(own: Labels, other: Labels) -> Sequence[str]:
        telling = other.index and not _is_fresh(other.index)
        return own.index or (own.names if telling and all(map(str.isdecimal, own.names)) else ())

    found = numbers(left, right), numbers(right, left)
    if not all(found) and any(list(each) != sorted(each, key=int) for each in found):
        raise InputError(
            "One table's row numbers are out of order, and the other has none; put its rows in "
            "the other's order, and save it without them."
        )
    return found


def _check_order(parameters: Array, outputs: Array, labels: tuple[Labels, Labels]) -> None:
    """Names such as LH_1, LH_10, LH_2 may have been sorted as text, and the other table not."""
    if len(parameters) != len(outputs) or (labels[0].index and labels[1].index):
        return
    for side, names in (("parameters", labels[0].names), ("outputs", labels[1].names)):
        numbers = [[int(each) for each in re.findall(r"\d{1,18}", name)] for name in names]
        order = np.array(sorted(range(len(names)), key=numbers.__getitem__), dtype=int)
        order = order if side == "outputs" else order.argsort()
        if (np.diff(order) < 0).any() and _fits_better(parameters, outputs[order], outputs):
            raise InputError(
                f"The {side} seem to be in another order than the other table, which doesn't name "
                "its rows; give both a column 'model', or put them in one order."
            )


def _fits_better(parameters: Array, outputs: Array, others: Array) -> bool:
    """Whether the outputs follow the parameters clearly better than those in another order do."""
    return _misfit(parameters, outputs) < 0.7 * _misfit(parameters, others)


def _misfit(parameters: Array, outputs: Array) -> float:
    """What a quadratic in each parameter leaves of the outputs' variance."""
    x, y = (
        (each - each.mean(axis=0)) / np.where(np.ptp(each, axis=0), each.std(axis=0), 1)
        for each in map(np.nan_to_num, (parameters, outputs))
    )
    terms = np.column_stack([np.ones(len(x)), x, x**2])
    if len(x) <= 2 * terms.shape[1]:  # It would fit any pairing.
        return 0.0
    return float(np.mean((y - terms @ np.linalg.lstsq(terms, y)[0]) ** 2))
