"""Find the table among a text file's lines: its separator, and its header among any titles."""

import csv
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from emuherd.fitting.datasets.labels import NAME_COLUMNS, PANDAS_INDEX
from emuherd_coordinator.tables.table import is_number

#: A spreadsheet's errors begin with # too.
COMMENT = re.compile(r"\s*(%|#(?!(DIV/0|VALUE|REF|NUM|NULL|NAME)[!?]|N/A\b))[#% \t]*")
#: Where two read a file equally well, the first wins.
_SEPARATORS = ("\t", ";", "|", ",", " ")
_NOT_FINITE = ("nan", "inf", "-inf", "infinity", "-infinity")
#: Between spaces, a unit in brackets stays with the name before it.
_WORD = re.compile(r"\S+(?: \[[^\]]*\]| \(\S*[A-Za-z]\S*\)\S*)?")
_INTRODUCTION = re.compile(r"(?i)^(columns|cols|format): *")
#: As 'column 2: P', '(2) P' or '2:P'.
_NUMBERED = re.compile(
    r"(?i)(?:col(?:umn)?[ .#]*)?[(\[]?(\d{1,4})(?:[)\]]? *[:=]|[)\].]|\s+-|\s)\s*(\S.*)"
)
_NEXT_NUMBERED = re.compile(r"(?i)(?<!col)(?<!column)[\s,;](?=(?:col |column )?\d+:)")


class Header(NamedTuple):
    #: The better of two has the greater: the number of expected names, whether it names each
    #: column, the number of other names (negative), and how little it looks like a title.
    merit: tuple[int, bool, int, int]
    lines: Sequence[int]
    names: Sequence[str]


class TextLayout(NamedTuple):
    separator: str
    #: All that could be the header, with the best first.
    headers: Sequence[Header]
    #: The number of the first line that may be a row.
    start: int
    #: The cells of a typical row.
    row: Sequence[str]


def find_layout(top: Mapping[int, str], row: str, expected: Collection[str]) -> TextLayout:
    """From a file's first lines, by their numbers, and the text of a typical row."""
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


def _plausibility(layout: TextLayout) -> tuple[object, ...]:
    """The right separator suits the header, and leaves the fewest cells that aren't numbers."""
    numbers = _count_numbers(layout.row)
    hits, fits = layout.headers[0].merit[:2] if layout.headers else (0, False)
    others = len(filled(layout.row)) - numbers
    return numbers > 0, fits and hits > 1, -others, hits, fits, len(layout.row) > 1


def _layout(
    top: Mapping[int, str], typical: str, separator: str, known: Collection[str]
) -> TextLayout:
    row = split(typical, separator)
    last = [split(text, separator) for text in [*top.values()][-5:]]
    firsts = [cells[0] for cells in last if len(cells) == len(row)]
    labelled = len({*firsts}) == len(firsts) > 1 and (row[0].isdecimal() or not is_number(row[0]))
    headers: list[Header] = []
    numbered: dict[int, dict[int, str]] = {}  # By line, and by the column's number.
    start = max(top) + 1
    for line, text in top.items():
        comment = COMMENT.match(text)
        text = _INTRODUCTION.sub("", text[comment.end() if comment else 0 :])
        cells = split(text, separator)
        if comment and (described := _numbered_columns(text)):
            numbered[line] = described
            continue
        # A header of numbers has nothing above its rows' labels.
        corner = not headers and cells[:1] in ([""], [PANDAS_INDEX]) and row[0]
        if not comment and not corner:
            numbers, width = _count_numbers(cells), len(filled(cells))
            if 2 * numbers > _count_numbers(row) and 3 * numbers >= width:
                start = min(start, line)
                break
            if width == len(filled(row)) > 1 and is_number(cells[0]):
                start = min(start, line)  # A row with bad cells must not pass for a title.
                continue
        # NumPy writes a header as it is given, whatever the rows' separator.
        ways = [cells, *(split(text, each) for each in ", " if comment and " = " not in text)]
        names = (_names(each, len(row), labelled) for each in ways)
        found = (_header([line], each, row, known, bool(comment)) for each in names)
        headers += sorted(filter(None, found))[-1:]
    columns = {at: name for each in numbered.values() for at, name in each.items()}
    if list(columns) in ([*range(len(row))], [*range(1, len(row) + 1)]):
        headers += filter(None, [_header([*numbered], [*columns.values()], row, known, True)])
    headers.sort(reverse=True)
    return TextLayout(separator, headers, max(headers[0].lines) + 1 if headers else start, row)


def _numbered_columns(text: str) -> dict[int, str]:
    """Empty unless the comment does nothing but name columns by their numbers."""
    parts = [_NUMBERED.fullmatch(each.strip(" ,;\t")) for each in _NEXT_NUMBERED.split(text)]
    found = {int(each[1]): each[2] for each in parts if each and not is_number(each[2].split()[0])}
    return found if len(found) == len(parts) else {}


def _names(cells: list[str], width: int, labelled: bool) -> list[str]:
    """The columns' names, from a line that may have a word more or less than there are columns."""
    if len(cells) == width - 1 > 0 and labelled and cells[0].casefold() not in NAME_COLUMNS:
        return ["", *cells]  # R, among others, doesn't name the rows' labels.
    if len(cells) - 1 == _count_numbers(cells) == width > 1 and not is_number(cells[0]):
        return [f"{cells[0].rstrip(':=')}={each}" for each in cells[1:]]  # As 'k: 0.1 0.2'.
    return cells


def _header(
    lines: list[int], cells: list[str], row: Sequence[str], known: Collection[str], comment: bool
) -> Header | None:
    """None for a title."""
    names = filled(cells)
    after_name = " " if len(lines) > 1 else " ["  # A line for each column has room for more words.
    hits = sum(name.partition(after_name)[0].casefold() in known for name in names)
    named, used = ({at for at, cell in enumerate(each) if cell} for each in (cells, row))
    fits = bool(named) and used - {0} <= named and max(named) < len(row)
    if not fits and (2 * hits <= len(names) or hits <= comment):
        return None
    # Names that end in numbers are places on an axis.
    placed = all(name.rstrip(")]")[-1:].isdigit() for name in names)
    unlike_a_title = 2 * (placed + (not comment)) + (len(lines) > 1)
    return Header((hits, fits, hits - len(names) if hits else 0, unlike_a_title), lines, cells)


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(is_number(cell) or cell.lower() in _NOT_FINITE for cell in cells)
