"""Tell the columns that label a table's rows, or hold its seeds, from those that hold numbers."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from emuherd.arrays import Array, Arrays

NAME_COLUMNS = ("model", "name")
PANDAS_INDEX = "Unnamed: 0"  # What pandas calls an index that it has read back as a column.
ID_COLUMN = re.compile(
    r"(?i)(model|run|sim|simulation|sample|point|row|job)?[_ ]?(name|id|label|index|idx|number|no)?"
)
_REMARK_COLUMN = re.compile(r"(?i)(remark|note|comment|description)s?")
_SEED_COLUMN = re.compile(r"(?i)(?!.*mass).*(seed|reali[sz]ation|random_?state).*")


@dataclass(frozen=True)
class Labels:
    """What identifies a table's rows.

    Attributes
    ----------
    names
        Each row's name. Empty if the table has none.
    index
        Each row's number, as pandas and R keep them. Empty if the table has none.
    columns
        The columns that those came from, and any columns of remarks. None of them holds data.
    """

    names: Sequence[str] = ()
    index: Sequence[str] = ()
    columns: Sequence[str] = ()


def find_labels(columns: Arrays, exclude: Collection[str] = ()) -> Labels:
    """Find the labels among flat columns, each of floats or else of strings.

    A column with no heading is the index, or gives the names if it is text. If several columns hold
    names, 'model' and 'name' come first, and text comes before numbers. A table's only column is
    always data, and so are the columns in `exclude`.
    """
    cells = {name: column for name, column in columns.items() if name not in exclude}
    indexes = [name for name in (PANDAS_INDEX, "") if name in cells]
    remarks = [n for n in cells if _REMARK_COLUMN.fullmatch(n) and cells[n].dtype == object]
    rest = [name for name in columns if name not in (*indexes, *remarks)]
    named = [n for n in rest if n in cells and _holds_names(n, cells[n], is_first=n == rest[0])]
    named.sort(key=lambda name: (name.casefold() not in NAME_COLUMNS, _is_whole(cells[name])))
    if len(named) == len(columns):
        named = []
    index = as_labels(cells[indexes[0]]) if indexes else []
    names = as_labels(cells[named[0]]) if named else []
    if not all(map(str.isdecimal, index)):
        index, names = [], names or index
    return Labels(names if any(names) else (), index, [*indexes, *named, *remarks])


def as_labels(cells: Any) -> list[str]:
    """Cells as text that compares equal however it was saved: 7.0 is 7, and accents are joined."""
    return [
        ("" if np.isnan(cell) else f"{cell:.15g}")
        if isinstance(cell, float)
        else unicodedata.normalize("NFC", str(cell)).replace("\xa0", " ")
        for cell in cells
    ]


def is_seed(name: str, values: Array) -> bool:
    """Whether a column holds random seeds. A black hole's 'seed mass' is a parameter."""
    return bool(_SEED_COLUMN.fullmatch(name)) and _is_whole(values)


def counts_rows(values: Array) -> bool:
    """Whether a column rises by one from row to row, or would from 0 or 1 if it were sorted."""
    if len(values) <= 5 or not _is_whole(values):
        return False
    return bool((np.diff(np.sort(values) if values.min() in (0, 1) else values) == 1).all())


def _holds_names(heading: str, cells: Array, *, is_first: bool) -> bool:
    """Whether a column holds the rows' names.

    Under a heading such as 'id' or 'run', text does. Numbers do only if they are whole and
    distinct, as 'run' may be the spectral index's running. Under any other heading, only a first
    column of distinct words does. Each must begin with a letter, so that numbers that were saved
    with units or brackets don't pass for names.
    """
    distinct = len(set(cells.tolist())) == len(cells)
    if cells.dtype.kind == "f":
        return bool(ID_COLUMN.fullmatch(heading)) and _is_whole(cells) and distinct
    words = all(not cell or (cell[0].isalpha() and cell.lower() != "nan") for cell in cells)
    return bool(ID_COLUMN.fullmatch(heading)) or (is_first and words and any(cells) and distinct)


def _is_whole(values: Array) -> bool:
    return values.dtype.kind == "f" and bool((values == np.round(values)).all())
