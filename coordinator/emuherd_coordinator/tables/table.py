"""A table's columns under their names, with the place of each row for messages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from emuherd.arrays import Array
from emuherd.errors import InputError

_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d+\.?\d*|\d*[.,]\d+)([eEdD][-+\N{MINUS SIGN}]?\d+)?")
#: To Python's spelling. It would take 1_2 for twelve.
_PLAIN = str.maketrans("\N{MINUS SIGN},dD_", "-.ee?")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def as_numbers(cells: Array | Sequence[str]) -> Array:
    """NaN stands for a cell that is not a number."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "f":
        return cells
    plain = "\n".join(cells).translate(_PLAIN).split("\n")
    try:
        return np.array(plain, dtype=float).reshape(len(cells))
    except ValueError:
        return np.array([float(c.translate(_PLAIN)) if is_number(c) else np.nan for c in cells])


@dataclass(frozen=True)
class Table:
    path: Path
    #: Empty if it has no header. A first column of row labels may have the name "".
    names: Sequence[str]
    #: Each holds floats, or else strings.
    columns: Sequence[Array]
    #: In a text file, the number of each row's line, and of the header's.
    lines: Sequence[int] = ()
    header_line: int = 0
    #: Its titles and comments, but not its header.
    comments: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def wording(self) -> str:
        return " | ".join([*self.comments, *self.names])

    def place(self, row: int | None) -> str:
        """Where a row is, or the header for None."""
        if not self.lines:
            return f"{self.path}, {'in its names' if row is None else f'row {row + 1}'}"
        return f"{self.path}, line {self.header_line if row is None else self.lines[row]}"

    def numbers(self, columns: Sequence[int]) -> Array:
        """Those columns as a matrix, or an error that names the first cell that is no number."""
        found = np.array([as_numbers(self.columns[each]) for each in columns]).T
        if not (finite := np.isfinite(found)).all():
            row, index = divmod(int(finite.argmin()), len(columns))
            column = columns[index]
            name = (self.names and self.names[column][:40]) or f"column {column + 1}"
            cell = str(self.columns[column][row])[:40]
            raise InputError(f"{self.place(row)}: {name} is '{cell}', which is not a number.")
        return found

    def by_name(self) -> dict[str, Array]:
        found = dict(zip(self.names, self.columns, strict=True))
        if len(found) < self.width:
            name = next(each for each in found if self.names.count(each) > 1)
            raise InputError(f"{self.place(None)}: the column {name} comes twice; keep one.")
        return found

    def without_first_row(self, names: Sequence[str]) -> "Table":
        """For a header of numbers, which reads as a row."""
        columns = [each[1:] for each in self.columns]
        return replace(self, names=names, columns=columns, lines=self.lines[1:])
