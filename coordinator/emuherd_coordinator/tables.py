"""Read a table of points as people save it. One reader serves every command.

pandas would rename a doubled column and lose the line numbers that messages need.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from emuherd.errors import InputError
from emuherd.parameters import ParameterSpace, Point

MOST_BYTES = 50 * 10**6
_NAME, _TIER = "model", "tier"
_SEPARATORS = (",", ";", "\t", "|", " ")
_LONGEST_PREAMBLE = 50  # Lines above the header.
_MINUS = "\N{MINUS SIGN}"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eEdD][-+]?\d+)?")


@dataclass(frozen=True)
class Row:
    point: Point
    name: str | None
    tier: int | None


def read_points(path: Path, space: ParameterSpace) -> list[Row]:
    """Every row, checked against the space; or an error that names the line and the cause."""
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES // 10**6} MB; split it.")
    text = charset_normalizer.from_bytes(path.read_bytes()).best()
    if text is None:
        raise InputError(f"{path} is not a text table; save it as CSV.")
    lines = str(text).splitlines()
    start, separator = _find_header(path, lines, space)
    rows = []
    number = start + 1
    try:
        columns = _columns(_split(lines[start].lstrip("# "), separator), space)
        for number, cells in _records(lines, start + 1, separator):  # noqa: B007
            if not _is_header(cells, columns):  # Joined files repeat it.
                rows.append(_row(cells, columns, space))
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}, line {number}: {error}") from None
    if not rows:
        raise InputError(f"{path} has a header but no points; add one row for each.")
    return rows


def _find_header(path: Path, lines: Sequence[str], space: ParameterSpace) -> tuple[int, str]:
    """The line and separator, above any row of numbers, that give the most known names."""
    known = {name.casefold() for name in (*space.names, _NAME, _TIER)}
    best, found = (0, 0), None
    for index, line in enumerate(lines[:_LONGEST_PREAMBLE]):
        splits = {
            each: [cell for cell in _split(line[:10_000].lstrip("# "), each) if cell]
            for each in _SEPARATORS
        }
        if not line.lstrip().startswith("#") and any(
            _is_row(cells, space) for cells in splits.values()
        ):
            break
        for separator, cells in splits.items():
            hits = len(known & {cell.casefold() for cell in cells})
            if (score := (hits, hits - len(cells))) > best:
                best, found = score, (index, separator)
    if found is None:
        raise InputError(
            f"{path} has no header line; put one above the rows, naming {', '.join(space.varied)}."
        )
    return found


def _is_row(cells: Sequence[str], space: ParameterSpace) -> bool:
    numbers = sum(bool(_NUMBER.fullmatch(cell.replace(_MINUS, "-"))) for cell in cells)
    return numbers >= max(len(space.varied), len(cells) - 1)


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = " ".join(line.split())
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    ]


def _records(lines: Sequence[str], start: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(lines[start:], start + 1):
        if line.strip(' \t,;|"\xa0\x1a') and not line.lstrip().startswith("#"):
            yield number, _split(line, separator)


def _columns(header: Sequence[str], space: ParameterSpace) -> list[str]:
    """Case is ignored, except that Omega_m, written just so, is another quantity than omega_m."""
    known = {name.casefold(): name for name in (*space.names, _NAME, _TIER)}
    columns = [
        cell
        if cell in space.names or cell.startswith("Omega")
        else known.get(cell.casefold(), cell)
        for cell in header
    ]
    for name in filter(None, columns):
        if columns.count(name) > 1:
            raise InputError(f"the column {name} comes twice; keep one.")
    space.check_names(name for name in columns if name not in ("", _NAME, _TIER))
    return columns


def _is_header(cells: Sequence[str], columns: Sequence[str]) -> bool:
    return [cell.casefold() for cell in cells] == [name.casefold() for name in columns]


def _row(cells: Sequence[str], columns: Sequence[str], space: ParameterSpace) -> Row:
    named = [index for index, name in enumerate(columns) if name]
    # pandas saves its row numbers in a first column with no name.
    stray = [
        cell
        for index, cell in enumerate(cells)
        if cell and index not in named and not (index == 0 and cell.isdecimal())
    ]
    if stray or len(cells) <= named[-1]:
        raise InputError(
            f"it has {sum(map(bool, cells))} values under {len(named)} names; "
            "give each column one name and one value."
        )
    given = {columns[index]: cells[index] for index in named}
    name, tier = given.pop(_NAME, ""), given.pop(_TIER, "")
    if len(name) > 80 or not name.replace("\xa0", " ").isprintable():
        raise InputError("a model's name must be at most 80 printable characters.")
    values = {column: _number(column, cell) for column, cell in given.items()}
    return Row(space.check(values), name or None, _tier(tier) if tier else None)


def _number(column: str, cell: str) -> float:
    cell = cell.replace(_MINUS, "-")
    if not _NUMBER.fullmatch(cell):
        raise InputError(f"{column} is '{cell[:40]}', which is not a number.")
    return float(cell.replace(",", ".").lower().replace("d", "e"))


def _tier(cell: str) -> int:
    tier = _number(_TIER, cell)
    if not (tier.is_integer() and 1 <= tier <= 1000):
        raise InputError(f"tier is {cell}, but tiers are whole numbers from 1 to 1000.")
    return int(tier)
