"""Find the table among a text file's lines: its separator, and its header among any titles.

Each separator is tried in turn. With each, every line above the rows is a candidate for the header,
and the candidates are ranked. The separator that gives the most plausible header and rows wins.
"""

import csv
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from emuherd.fitting.datasets.labels import NAME_COLUMNS, PANDAS_INDEX
from emuherd_coordinator.tables.table import is_number

#: A comment begins with % or #, but so does a spreadsheet's error, such as #DIV/0!.
COMMENT = re.compile(r"\s*(%|#(?!(DIV/0|VALUE|REF|NUM|NULL|NAME)[!?]|N/A\b))[#% \t]*")
_SEPARATORS = ("\t", ";", "|", ",", " ")  # Where two read a file equally well, the first wins.
_NOT_FINITE = ("nan", "inf", "-inf", "infinity", "-infinity")
_WORD_WITH_UNIT = re.compile(r"\S+(?: \[[^\]]*\]| \(\S*[A-Za-z]\S*\)\S*)?")
_HEADER_PREFIX = re.compile(r"(?i)^(columns|cols|format): *")
_NUMBERED_COLUMN = re.compile(
    r"(?i)(?:col(?:umn)?[ .#]*)?[(\[]?(\d{1,4})(?:[)\]]? *[:=]|[)\].]|\s+-|\s)\s*(\S.*)"
)
_BETWEEN_NUMBERED_COLUMNS = re.compile(r"(?i)(?<!col)(?<!column)[\s,;](?=(?:col |column )?\d+:)")


class Header(NamedTuple):
    """A candidate for the header. Of two, the greater tuple is the better.

    Attributes
    ----------
    expected_names
        How many of its names the command expects.
    fits
        Whether it has a name for each column, and none to spare.
    penalty
        Minus the number of its other names, if it has any expected ones.
    unlike_a_title
        Two points if it is no comment, two if all its names end in numbers, as values on an axis
        do, and one if it gives each column a line.
    """

    expected_names: int
    fits: bool
    penalty: int
    unlike_a_title: int
    lines: Sequence[int]
    names: Sequence[str]


class TextLayout(NamedTuple):
    """One way to read a text file.

    Attributes
    ----------
    headers
        All the candidates for the header, with the best first.
    start
        The number of the first line that may be a row.
    row
        The cells of a typical row.
    """

    separator: str
    headers: Sequence[Header]
    start: int
    row: Sequence[str]


def find_layout(top: Mapping[int, str], typical_row: str, expected: Collection[str]) -> TextLayout:
    """The most plausible layout, from a file's first lines by their numbers, and a typical row."""
    expected = {name.casefold() for name in expected}
    return max((_layout(top, typical_row, s, expected) for s in _SEPARATORS), key=_plausibility)


def split(line: str, separator: str) -> list[str]:
    """A line's cells. Between spaces, a unit in brackets stays with the name before it."""
    if separator == " ":
        line = " ".join(line.split())
        if '"' not in line:
            return _WORD_WITH_UNIT.findall(line) if "[" in line or "(" in line else line.split()
    elif separator not in line:  # csv has a limit on one cell's length.
        return [line.strip().strip('"')]
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def count_filled(cells: Sequence[str]) -> int:
    """How many of these cells are not empty."""
    return sum(map(bool, cells))


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(is_number(cell) or cell.lower() in _NOT_FINITE for cell in cells)


def _plausibility(layout: TextLayout) -> tuple[int, ...]:
    """A layout's rank. The right separator suits the header, and leaves few cells of text."""
    numbers = _count_numbers(layout.row)
    expected, fits = layout.headers[0][:2] if layout.headers else (0, False)
    text_cells = count_filled(layout.row) - numbers
    return numbers > 0, fits and expected > 1, -text_cells, expected, fits, len(layout.row) > 1


def _layout(
    top: Mapping[int, str], typical_row: str, separator: str, expected: Collection[str]
) -> TextLayout:
    """Collect the candidates for the header, down to the first line that is clearly a row.

    That is a line with over half as many numbers as the typical row, which fill a third of its
    cells. A line of the right width that only begins with a number may be a row with bad cells. It
    is no candidate, so that it is reported later and not skipped as a title. A line that has
    nothing above the rows' labels is a candidate even if it is all numbers.
    """
    row = split(typical_row, separator)
    labelled = _has_row_labels([split(text, separator) for text in [*top.values()][-5:]], row)
    headers: list[Header] = []
    numbered: dict[int, dict[int, str]] = {}  # By line, and by the column's number.
    start = max(top) + 1
    for line, text in top.items():
        comment = COMMENT.match(text)
        text = _HEADER_PREFIX.sub("", text[comment.end() if comment else 0 :])
        cells = split(text, separator)
        if comment and (columns := _numbered_columns(text)):
            numbered[line] = columns
            continue
        blank_corner = not headers and cells[:1] in ([""], [PANDAS_INDEX]) and row[0]
        if not comment and not blank_corner:
            numbers, width = _count_numbers(cells), count_filled(cells)
            if 2 * numbers > _count_numbers(row) and 3 * numbers >= width:
                start = min(start, line)
                break
            if width == count_filled(row) > 1 and is_number(cells[0]):
                start = min(start, line)
                continue
        readings = [cells]
        if comment and " = " not in text:  # NumPy writes a header as given, whatever the separator.
            readings += [split(text, ","), split(text, " ")]
        names = (_column_names(reading, len(row), labelled) for reading in readings)
        candidates = (_rank([line], n, row, expected, bool(comment)) for n in names)
        headers += sorted(filter(None, candidates))[-1:]
    columns = {number: name for names in numbered.values() for number, name in names.items()}
    if list(columns) in ([*range(len(row))], [*range(1, len(row) + 1)]):
        headers += filter(None, [_rank([*numbered], [*columns.values()], row, expected, True)])
    headers.sort(reverse=True)
    return TextLayout(separator, headers, max(headers[0].lines) + 1 if headers else start, row)


def _has_row_labels(sample: Sequence[Sequence[str]], row: Sequence[str]) -> bool:
    """Whether rows begin with distinct words or whole numbers, judged from a few of them."""
    firsts = [cells[0] for cells in sample if len(cells) == len(row)]
    return len({*firsts}) == len(firsts) > 1 and (row[0].isdecimal() or not is_number(row[0]))


def _numbered_columns(comment: str) -> dict[int, str]:
    """The names in a comment such as 'column 2: P', '(2) P' or '1:k 2:P'. Empty for any other."""
    parts = _BETWEEN_NUMBERED_COLUMNS.split(comment)
    matches = filter(None, (_NUMBERED_COLUMN.fullmatch(part.strip(" ,;\t")) for part in parts))
    names = {int(match[1]): match[2] for match in matches if not is_number(match[2].split()[0])}
    return names if len(names) == len(parts) else {}


def _column_names(cells: list[str], width: int, labelled: bool) -> list[str]:
    """The names in a line that may have a word more or less than there are columns."""
    if len(cells) == width - 1 > 0 and labelled and cells[0].casefold() not in NAME_COLUMNS:
        return ["", *cells]  # R, among others, doesn't name the rows' labels.
    if len(cells) - 1 == _count_numbers(cells) == width > 1 and not is_number(cells[0]):
        return [f"{cells[0].rstrip(':=')}={cell}" for cell in cells[1:]]  # As 'k: 0.1 0.2'.
    return cells


def _rank(
    lines: list[int], cells: list[str], row: Sequence[str], expected: Collection[str], comment: bool
) -> Header | None:
    """These cells as a candidate for the header, or None if they are only a title.

    A line that doesn't fit the columns is still a candidate if most of its words are expected
    names, so that the mismatch is reported. A comment needs two such names.
    """
    names = [cell for cell in cells if cell]
    after_name = " " if len(lines) > 1 else " ["  # A line for each column has room for more words.
    hits = sum(name.partition(after_name)[0].casefold() in expected for name in names)
    named = {column for column, cell in enumerate(cells) if cell}
    needing_names = {column for column, cell in enumerate(row) if cell and column > 0}
    fits = bool(named) and needing_names <= named and max(named) < len(row)
    if not fits and (2 * hits <= len(names) or hits < (2 if comment else 1)):
        return None
    end_in_numbers = all(name.rstrip(")]")[-1:].isdigit() for name in names)
    unlike_a_title = 2 * (not comment) + 2 * end_in_numbers + (len(lines) > 1)
    return Header(hits, fits, hits - len(names) if hits else 0, unlike_a_title, lines, cells)
