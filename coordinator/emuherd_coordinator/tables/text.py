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
from emuherd.fitting.labels import NAME_COLUMNS
from emuherd_coordinator.tables.layout import Layout, Line, filled, find_layout, split
from emuherd_coordinator.tables.table import Table, as_numbers, is_number

MOST_BYTES, MOST_LINES = 200 * 10**6, 5 * 10**6
_LONGEST_PREAMBLE = 1000  # Lines above the rows.
_SAMPLED = 9  # Rows from which a typical one is chosen.
_BLANK = ',;|"\x1a#% \t\xa0'
#: A spreadsheet's errors begin with # too.
_COMMENT = re.compile(r"\s*(%|#(?!(DIV/0|VALUE|REF|NUM|NULL|NAME)[!?]|N/A\b))")
_NUMBERED = re.compile(r"#\d+")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


def read_lines(path: Path) -> list[str]:
    from bs4.dammit import UnicodeDammit  # It is slow to import, and few commands need it.

    if not (size := path.stat().st_size) and path.is_file():
        return []
    if size > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES // 10**6} MB; save a table as .npz or HDF5.")
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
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
    comments = {number for number in used if _COMMENT.match(lines[number])}
    if not used:
        raise InputError(f"{path} is empty; save the table again.")
    top = [
        Line(n, lines[n].lstrip("#% \t") if n in comments else lines[n], n in comments)
        for n in used[:_LONGEST_PREAMBLE]
    ]
    plain = [lines[number] for number in used if number not in comments]
    numbered = [lines[number] for number in sorted(comments) if _NUMBERED.match(lines[number])]
    layout = find_layout(top, _typical(plain if len(plain) > 2 else plain + numbered), expected)
    _, header_line, names = layout.headers[0] if layout.headers else (None, 0, ())
    if layout.rival:
        raise InputError(
            f"{path}: line {layout.rival.line} and line {header_line} could both be its header; "
            "remove the other."
        )
    if names and names[0].casefold() in NAME_COLUMNS:
        comments -= _named_with_a_hash(path, lines, comments, layout)
    repeated = lines[header_line].strip()  # Joined files repeat their header.
    rows = [
        n for n in used if n >= layout.start and n not in comments and lines[n].strip() != repeated
    ]
    if not rows:
        what = "a header but no points" if names else "no rows of numbers"
        raise InputError(f"{path} has {what}; add one row for each.")
    preamble = [line.text for line in top if line.number < rows[0]]
    # A column has a name or, as the rows' labels or with no header, a value.
    kept = [
        at for at, name in enumerate(names or layout.row) if name or (at == 0 and layout.row[0])
    ]
    table = Table(
        path, [names[at] for at in kept if names], [], rows, header_line or rows[0], preamble
    )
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


def _named_with_a_hash(
    path: Path, lines: Sequence[str], comments: Collection[int], layout: Layout
) -> set[int]:
    """The lines that look like comments, and are rows with names such as #1."""
    found = set()
    for number in sorted(each for each in comments if each >= layout.start):
        name, *cells = split(lines[number], layout.separator)
        whole = len(cells) + 1 == len(layout.row) and any(map(is_number, cells))
        if not whole or not re.match(r"#[^\s#]", name):
            continue
        if not _NUMBERED.fullmatch(name) or layout.row[0].isdecimal():
            raise InputError(
                f"{path}, line {number}: '{name[:40]}' may be a name or a comment; put it in "
                "double quotes to keep the row, or a space after the # to leave it out."
            )
        found.add(number)
    return found


def _regular_columns(
    texts: Sequence[str], layout: Layout, kept: Sequence[int], labels: Collection[int]
) -> list[Array]:
    """Raises ValueError unless every row is like the typical one, with decimal points."""
    kinds = [
        ("", float if is_number(cell) and at not in labels else object)
        for at, cell in enumerate(layout.row)
    ]
    separator = layout.separator.strip(" ") or None
    records = np.loadtxt(texts, kinds, comments=None, delimiter=separator, quotechar='"', ndmin=1)
    columns = [records[name] for name in records.dtype.names or ()]
    unnamed = [column for at, column in enumerate(columns) if at not in kept]
    if (
        len(records) != len(texts)
        or kept[-1] >= len(columns)
        or any((c != "").any() for c in unnamed)
    ):
        raise ValueError("the rows don't suit the header")
    return [_stripped(columns[at]) if columns[at].dtype == object else columns[at] for at in kept]


def _stripped(cells: Array) -> Array:
    return np.array([cell.strip().strip('"') for cell in cells], dtype=object)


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
