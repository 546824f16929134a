"""Read a table from a text file: `layout` finds it, and NumPy reads its rows."""

import csv
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from emuherd.arrays import Array
from emuherd.errors import InputError
from emuherd.fitting.datasets.labels import ID_COLUMN, NAME_COLUMNS
from emuherd_coordinator.tables.layout import COMMENT, TextLayout, filled, find_layout, split
from emuherd_coordinator.tables.table import Table, as_numbers, is_number

MOST_BYTES, MOST_LINES = 200 * 10**6, 5 * 10**6
_LONGEST_PREAMBLE = 1000  # Lines above the rows.
_SAMPLED = 9  # Rows from which a typical one is chosen.
_BLANK = ',;|"\x1a#% \t\xa0'
_NUMBERED = re.compile(r"#\d+")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


def read_lines(path: Path) -> list[str]:
    from ftfy import guess_bytes  # It is slow to import, and few commands need it.

    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES // 10**6} MB; save a table as .npz or HDF5.")
    try:
        text = guess_bytes(path.read_bytes())[0].removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeError:
        raise InputError(f"{path} is damaged or cut short; save it again.") from None
    if "\0" in text:
        raise InputError(f"{path} is not text; save it as plain text, or a table as CSV.")
    if max(text.count("\n"), text.count("\r")) > MOST_LINES:
        raise InputError(f"{path} has over {MOST_LINES:,} lines; save a table as .npz or HDF5.")
    return text.splitlines()


def read_text(path: Path, expected: Collection[str]) -> Table:
    try:
        return _read(path, ["", *read_lines(path)], expected)
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}); save it as CSV.") from None


def _read(path: Path, lines: Sequence[str], expected: Collection[str]) -> Table:
    """A line's number is its index in `lines`."""
    used = [number for number, text in enumerate(lines) if text.strip(_BLANK)]
    comments = {number for number in used if COMMENT.match(lines[number])}
    if not used:
        raise InputError(f"{path} is empty; save the table again.")
    top = {number: lines[number] for number in used[:_LONGEST_PREAMBLE]}
    plain = [lines[number] for number in used if number not in comments]
    numbered = [lines[number] for number in sorted(comments) if _NUMBERED.match(lines[number])]
    layout = find_layout(top, _typical(plain if len(plain) > 2 else plain + numbered), expected)
    header, names = _only_header(path, layout)
    comments -= _rows_among_comments(path, lines, comments, layout, names)
    repeated = {lines[number].strip() for number in header}  # Joined files repeat their header.
    used = [number for number in used if lines[number].strip() not in repeated]
    rows = [number for number in used if number >= layout.start and number not in comments]
    if not rows:
        what = "a header but no points" if names else "no rows of numbers"
        raise InputError(f"{path} has {what}; add one row for each.")
    remarks = [lines[n].lstrip("#% \t") for n in used if n < layout.start or n in comments]
    # A column has a name or, as the rows' labels or with no header, a value.
    kept = [
        at for at, name in enumerate(names or layout.row) if name or (at == 0 and layout.row[0])
    ]
    table = Table(path, [names[at] for at in kept if names], [], rows, min(header or rows), remarks)
    texts = [lines[number] for number in rows]
    labels = [at for at, name in enumerate(names) if name.casefold() in NAME_COLUMNS]
    with suppress(ValueError):
        return replace(table, columns=_regular_columns(texts, layout, kept, labels))
    return replace(table, columns=_any_columns(table, texts, layout.separator, kept, labels))


def _typical(texts: Sequence[str]) -> str:
    """A line with the median count of numbers, from the half of a file that has no titles."""
    later = texts[len(texts) // 2 :]
    sample = later[:: -(1 + len(later) // _SAMPLED)]
    sample = [text for text in sample if re.search(r"\d", text)] or sample or ["0"]
    return sorted(sample, key=lambda text: len(re.findall(r"[\d.]+", text)))[len(sample) // 2]


def _only_header(path: Path, layout: TextLayout) -> tuple[Sequence[int], Sequence[str]]:
    """Its lines and its names, if there is one."""
    if not layout.headers:
        return (), ()
    best = layout.headers[0]
    # Bare numbers may also be a row that was commented out.
    compared = 3 if all(map(is_number, best.names)) else 4
    for rival in layout.headers[1:2]:
        if best.merit[:compared] == rival.merit[:compared] and best.names != rival.names:
            raise InputError(
                f"{path}: line {rival.lines[0]} and line {best.lines[0]} could both be its header, "
                "as each has a word for each column; remove the other."
            )
    return best.lines, best.names


def _rows_among_comments(
    path: Path, lines: Sequence[str], comments: set[int], layout: TextLayout, names: Sequence[str]
) -> set[int]:
    """Where the first column holds names, #1 is one, and #b or %5 may be."""
    found: set[int] = set()
    if is_number(layout.row[0]) and not (names and names[0] and ID_COLUMN.fullmatch(names[0])):
        return found
    for number in sorted(each for each in comments if each >= layout.start):
        cells = split(lines[number], layout.separator)
        whole = len(filled(cells)) <= len(layout.row) <= len(cells) and any(map(is_number, cells))
        if not whole or re.match(r"\s*[#%]+ ", lines[number]):
            continue
        if not _NUMBERED.fullmatch(cells[0]) or is_number(layout.row[0]):
            raise InputError(
                f"{path}, line {number}: '{cells[0][:40]}' may be a name or a comment; put it in "
                f"double quotes to keep the row, or a space after {cells[0][0]} to leave it out."
            )
        found.add(number)
    return found


def _regular_columns(
    texts: Sequence[str], layout: TextLayout, kept: Sequence[int], labels: Collection[int]
) -> list[Array]:
    """Raises ValueError unless every row is like the typical one, with decimal points."""
    kinds = [
        ("", float if is_number(cell) and at not in labels else object)
        for at, cell in enumerate(layout.row)
    ]
    separator = layout.separator.strip(" ") or None
    records = np.loadtxt(texts, kinds, comments=None, delimiter=separator, quotechar='"', ndmin=1)
    columns = [records[name] for name in records.dtype.names or ()]
    unnamed = [column != "" for at, column in enumerate(columns) if at not in kept]
    if len(records) != len(texts) or kept[-1] >= len(columns) or any(map(any, unnamed)):
        raise ValueError("the rows don't suit the header")
    for column in (each for each in columns if each.dtype == object):
        column[:] = [cell.strip().strip('"') for cell in column]
    return [columns[at] for at in kept]


def _any_columns(
    table: Table, texts: Sequence[str], separator: str, kept: Sequence[int], labels: Collection[int]
) -> list[Array]:
    """Line by line, which reads decimal commas and finds the line at fault."""
    cells = np.empty((len(texts), len(kept)), dtype=object)
    for row, text in enumerate(texts):
        given = split(text, separator)
        own = [given[at] for at in kept if at < len(given)]
        if len(own) < len(kept) or len(filled(own)) < len(filled(given)):
            wanted = (
                f"under {len(filled(table.names))} names, on line {table.header_line}"
                if table.names
                else f"where most have {len(kept)}"
            )
            raise InputError(
                f"{table.place(row)}: it has {len(filled(given))} values {wanted}; give each "
                "column one name and one value."
            )
        cells[row] = own
    columns = [
        own if at in labels or np.isnan(numbers := as_numbers(own)).any() else numbers
        for at, own in zip(kept, cells.T, strict=True)
    ]
    _check_decimal_marks(table, cells[:, [at not in labels for at in kept]], separator)
    return columns


def _check_decimal_marks(table: Table, cells: Array, separator: str) -> None:
    """12,345 may be twelve thousand, unless other numbers show that commas are decimal marks."""
    commas = [cell for cell in cells.flat if "," in cell and is_number(cell)]
    points = bool(commas) and any("." in cell and is_number(cell) for cell in cells.flat)
    if not commas or not (points or (separator != ";" and all(map(_THOUSANDS.fullmatch, commas)))):
        return
    for (row, _), cell in np.ndenumerate(cells):
        if _THOUSANDS.fullmatch(cell):
            raise InputError(
                f"{table.place(row)}: '{cell}' may be thousands; save the file with decimal "
                "points, and without thousands separators."
            )
