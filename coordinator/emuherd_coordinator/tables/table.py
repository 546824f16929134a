"""A table's columns under their names, with each row's place in its file for messages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from emuherd.arrays import Array, Mask
from emuherd.errors import InputError

_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d+\.?\d*|\d*[.,]\d+)([eEdD][-+\N{MINUS SIGN}]?\d+)?")
#: An underscore is spoiled on purpose, or Python would read the name 1_2 as twelve.
_RESPELL = str.maketrans("\N{MINUS SIGN},dD_", "-.ee?")


def is_number(cell: str) -> bool:
    """Whether a cell is a finite number. It may have a decimal comma, or Fortran's exponent."""
    return bool(_NUMBER.fullmatch(cell))


def as_numbers(cells: Array | Sequence[str]) -> Array:
    """Cells as floats, with NaN for each that is not a number."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "f":
        return cells
    try:  # One translation of the whole column is much faster than one for each cell.
        return np.array("\n".join(cells).translate(_RESPELL).split("\n"), float).reshape(len(cells))
    except ValueError:
        return np.array([float(c.translate(_RESPELL)) if is_number(c) else np.nan for c in cells])


@dataclass(frozen=True)
class Table:
    """A table that has been read, before anything is known of what its columns mean.

    Attributes
    ----------
    names
        The columns' names; empty if it has no header. A first column of labels may be named "".
    columns
        Flat arrays, each of floats or else of strings.
    lines, header_line
        In a text file, the number of each row's line, and of the header's.
    comments
        Its titles and comments, but not its header.
    """

    path: Path
    names: Sequence[str]
    columns: Sequence[Array]
    lines: Sequence[int] = ()
    header_line: int = 0
    comments: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def wording(self) -> str:
        """Its comments and its header in one string, to search for units and hints."""
        return " | ".join([*self.comments, *self.names])

    def error(self, row: int | np.integer | None, problem: str) -> InputError:
        """An error that begins with the place of a row in the file, or of the header for None."""
        if self.lines:
            place = f"line {self.header_line if row is None else self.lines[int(row)]}"
        else:
            place = "in its names" if row is None else f"row {row + 1}"
        return InputError(f"{self.path}, {place}: {problem}")

    def refuse_rows(self, bad: Mask, problem: str) -> None:
        """Raise an error at the first bad row, if there is one."""
        if bad.any():
            raise self.error(bad.argmax(), problem)

    def numbers(self, columns: Sequence[int]) -> Array:
        """Those columns as a matrix, or an error that names the first cell that is no number."""
        matrix = np.array([as_numbers(self.columns[column]) for column in columns]).T
        if not (finite := np.isfinite(matrix)).all():
            row, index = divmod(int(finite.argmin()), len(columns))
            column = columns[index]
            name = (self.names and self.names[column][:40]) or f"column {column + 1}"
            cell = str(self.columns[column][row])[:40]
            raise self.error(row, f"{name} is '{cell}', which is not a number.")
        return matrix

    def by_name(self) -> dict[str, Array]:
        """The columns by their names, which must be distinct."""
        if len(set(self.names)) < len(self.names):
            name = next(name for name in self.names if self.names.count(name) > 1)
            raise self.error(None, f"the column {name} comes twice; keep one.")
        return dict(zip(self.names, self.columns, strict=True))

    def without_first_row(self, names: Sequence[str]) -> "Table":
        """The table with these names in place of its first row, which was a header of numbers."""
        columns = [column[1:] for column in self.columns]
        return replace(self, names=names, columns=columns, lines=self.lines[1:])
