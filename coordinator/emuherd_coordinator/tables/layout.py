"""Find the table among a text file's lines: its separator, and its header among any titles."""

import csv
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from emuherd.fitting.labels import NAME_COLUMNS, PANDAS_INDEX
from emuherd_coordinator.tables.table import is_number

#: Where two read a file equally well, the first wins.
_SEPARATORS = ("\t", ";", "|", ",", " ")
_NOT_FINITE = ("nan", "inf", "-inf", "infinity", "-infinity")
#: Between spaces, a unit in brackets stays with the name before it.
_WORD = re.compile(r"\S+(?: \[[^\]]*\]| \(\S*[A-Za-z]\S*\)\S*)?")


class Line(NamedTuple):
    number: int
    #: Without a comment's mark.
    text: str
    comment: bool


class Header(NamedTuple):
    #: The better of two headers has the greater: the number of expected names, whether it names
    #: each column, the number of other names (negative), and how little it looks like a title.
    merit: tuple[int, bool, int, int]
    line: int
    names: Sequence[str]


class Layout(NamedTuple):
    separator: str
    #: The lines that could be the header, with the best first.
    headers: Sequence[Header]
    #: The number of the first line that may be a row.
    start: int
    #: The cells of a typical row.
    row: Sequence[str]

    @property
    def rival(self) -> Header | None:
        """A line that could be the header just as well as the best."""
        if len(self.headers) < 2:
            return None
        best, second = self.headers[:2]
        # Bare numbers may also be a row that was commented out.
        compared = 3 if all(map(is_number, best.names)) else 4
        equal = best.merit[:compared] == second.merit[:compared]
        return second if equal and best.names != second.names else None


def find_layout(top: Sequence[Line], row: str, expected: Collection[str]) -> Layout:
    """From a file's first lines and the text of a typical row."""
    known = {name.casefold() for name in expected}
    return max((_layout(top, row, each, known) for each in _SEPARATORS), key=_plausibility)


def split(line: str, separator: str) -> list[str]:
    if separator == " " and '"' not in line:
        return _WORD.findall(" ".join(line.split())) if {*"[("} & {*line} else line.split()
    if separator == " ":
        line = " ".join(line.split())
    elif separator not in line:  # csv has a limit on one cell's length.
        return [line.strip().strip('"')]
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell]


def _plausibility(layout: Layout) -> tuple[object, ...]:
    """The right separator leaves the fewest cells that aren't numbers, and suits the header."""
    numbers = _count_numbers(layout.row)
    header = layout.headers[0].merit[:2] if layout.headers else ()
    return numbers > 0, numbers - len(filled(layout.row)), header, len(layout.row) > 1


def _layout(top: Sequence[Line], typical: str, separator: str, known: Collection[str]) -> Layout:
    row = split(typical, separator)
    headers: list[Header] = []
    damaged: list[int] = []  # Rows with bad cells, which must not pass for titles and be lost.
    start = top[-1].number + 1
    labelled = _begin_with_labels([split(line.text, separator) for line in top[-5:]], row)
    for line in top:
        cells = split(line.text, separator)
        # A header of numbers has nothing above its rows' labels.
        corner = not headers and cells[0] in ("", PANDAS_INDEX) and row[0] and filled(cells[1:])
        if not line.comment and not corner:
            numbers, width = _count_numbers(cells), len(filled(cells))
            if 2 * numbers > _count_numbers(row) and 3 * numbers >= width:
                start = line.number
                break
            if width == len(filled(row)) > 1 and is_number(cells[0]):
                damaged.append(line.number)
                continue
        # NumPy writes a header as it is given, whatever the rows' separator.
        ways = [cells, *(split(line.text, each) for each in ", " if line.comment)]
        found = [_header(line, _names(each, len(row), labelled), row, known) for each in ways]
        headers += sorted(filter(None, found))[-1:]
    headers.sort(reverse=True)
    start = headers[0].line + 1 if headers else min([start, *damaged])
    return Layout(separator, headers, start, row)


def _begin_with_labels(lines: Sequence[Sequence[str]], row: Sequence[str]) -> bool:
    firsts = [cells[0] for cells in lines if len(cells) == len(row)]
    return len(set(firsts)) == len(firsts) > 1 and (row[0].isdecimal() or not is_number(row[0]))


def _names(cells: list[str], width: int, labelled: bool) -> list[str]:
    """The columns' names, from a line that may have a word more or less than there are columns."""
    if len(cells) == width - 1 > 0 and labelled and cells[0].casefold() not in NAME_COLUMNS:
        return ["", *cells]  # R, among others, doesn't name the rows' labels.
    if len(cells) != width + 1 or is_number(cells[0]):
        return cells
    if _count_numbers(cells) == width > 1:  # As 'k: 0.1 0.2'.
        return [f"{cells[0].rstrip(':=')}={each}" for each in cells[1:]]
    return cells[1:] if cells[0].casefold() == "columns:" else cells


def _header(
    line: Line, cells: list[str], row: Sequence[str], known: Collection[str]
) -> Header | None:
    """None for a title."""
    names = filled(cells)
    hits = sum(name.partition(" [")[0].casefold() in known for name in names)
    named, used = ({at for at, cell in enumerate(each) if cell} for each in (cells, row))
    fits = bool(named) and used - {0} <= named and max(named) < len(row)
    if not fits and (2 * hits <= len(names) or hits <= line.comment):
        return None
    # Names that end in numbers are places on an axis.
    placed = all(name.rstrip(")]")[-1:].isdigit() for name in names)
    merit = hits, fits, hits - len(names) if hits else 0, placed + (not line.comment)
    return Header(merit, line.number, cells)


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(is_number(cell) or cell.lower() in _NOT_FINITE for cell in cells)
