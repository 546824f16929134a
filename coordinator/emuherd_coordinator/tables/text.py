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
from emuherd_coordinator.tables.layout import COMMENT, TextLayout, count_filled, find_layout, split
from emuherd_coordinator.tables.table import Table, as_numbers, is_number

_MAX_BYTES, _MAX_LINES, _MAX_LINES_ABOVE_ROWS = 200 * 10**6, 5 * 10**6, 1000
_SAMPLED_ROWS = 9
_FILLER = ',;|"\x1a#% \t\xa0'  # A line of only these is empty.
_HASH_NUMBER = re.compile(r"#\d+")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


def read_lines(path: Path) -> list[str]:
    """A text file's lines, in whichever usual encoding it was saved."""
    from ftfy import guess_bytes  # It is slow to import, and few commands need it.

    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over {_MAX_BYTES // 10**6} MB; save a table as .npz or HDF5.")
    try:
        text = guess_bytes(path.read_bytes())[0].removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeError:
        raise InputError(f"{path} is damaged or cut short; save it again.") from None
    if "\0" in text:
        raise InputError(f"{path} is not text; save it as plain text, or a table as CSV.")
    if max(text.count("\n"), text.count("\r")) > _MAX_LINES:
        raise InputError(f"{path} has over {_MAX_LINES:,} lines; save a table as .npz or HDF5.")
    return text.splitlines()


def read_text(path: Path, expected: Collection[str]) -> Table:
    """Read a text table, whose header may hold the `expected` names."""
    try:
        return _parse(path, ["", *read_lines(path)], expected)
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}); save it as CSV.") from None


def _parse(path: Path, lines: Sequence[str], expected: Collection[str]) -> Table:
    """Sort the lines into header, comments and rows. A line's number, n, is its index in `lines`.

    The header is dropped wherever it comes again, as it does in files that were joined. A column
    is kept if it has a name or, with no header or as the rows' labels, a value.
    """
    filled = [n for n, text in enumerate(lines) if text.strip(_FILLER)]
    if not filled:
        raise InputError(f"{path} is empty; save the table again.")
    comments = {n for n in filled if COMMENT.match(lines[n])}
    candidates = [lines[n] for n in filled if n not in comments]
    if len(candidates) <= 2:  # The rows may be named #1, #2 and so on.
        candidates += [lines[n] for n in sorted(comments) if _HASH_NUMBER.match(lines[n])]
    top = {n: lines[n] for n in filled[:_MAX_LINES_ABOVE_ROWS]}
    layout = find_layout(top, _typical_row(candidates), expected)
    header, names = _best_header(path, layout)
    comments -= _rows_among_comments(path, lines, comments, layout, names)
    header_texts = {lines[n].strip() for n in header}
    filled = [n for n in filled if lines[n].strip() not in header_texts]
    rows = [n for n in filled if n >= layout.start and n not in comments]
    if not rows:
        what = "a header but no points" if names else "no rows of numbers"
        raise InputError(f"{path} has {what}; add one row for each.")
    remarks = [lines[n].lstrip("#% \t") for n in filled if n < layout.start or n in comments]
    kept = [i for i, name in enumerate(names or layout.row) if name or (i == 0 and layout.row[0])]
    table = Table(path, [names[i] for i in kept if names], [], rows, min(header or rows), remarks)
    texts = [lines[n] for n in rows]
    labels = [i for i, name in enumerate(names) if name.casefold() in NAME_COLUMNS]
    with suppress(ValueError):
        return replace(table, columns=_read_at_once(texts, layout, kept, labels))
    return replace(table, columns=_read_by_line(table, texts, layout.separator, kept, labels))


def _typical_row(texts: Sequence[str]) -> str:
    """A line with the median count of numbers, from the file's second half, which has no titles."""
    later = texts[len(texts) // 2 :]
    sample = later[:: -(1 + len(later) // _SAMPLED_ROWS)]
    sample = [text for text in sample if re.search(r"\d", text)] or sample or ["0"]
    return sorted(sample, key=lambda text: len(re.findall(r"[\d.]+", text)))[len(sample) // 2]


def _best_header(path: Path, layout: TextLayout) -> tuple[Sequence[int], Sequence[str]]:
    """The header's lines and names, which are empty if there is none. A tie is an error.

    Bare numbers may be a row that was commented out, so being unlike a title wins them no tie.
    """
    if not layout.headers:
        return (), ()
    best, *rivals = layout.headers
    criteria = 3 if all(map(is_number, best.names)) else 4
    if rivals and rivals[0][:criteria] == best[:criteria] and rivals[0].names != best.names:
        raise InputError(
            f"{path}: line {rivals[0].lines[0]} and line {best.lines[0]} could both be its header, "
            "as each has a word for each column; remove the other."
        )
    return best.lines, best.names


def _rows_among_comments(
    path: Path, lines: Sequence[str], comments: set[int], layout: TextLayout, names: Sequence[str]
) -> set[int]:
    """The lines that begin as comments do, but are rows with names such as #1.

    That can only be where the first column holds names, and the line has a row's cells and no space
    after its # or %. A name such as #b or %5 is as likely a row that was commented out, and so is
    #1 among names that are numbers. Then the user is asked.
    """
    rows: set[int] = set()
    if is_number(layout.row[0]) and not (names and names[0] and ID_COLUMN.fullmatch(names[0])):
        return rows
    for n in sorted(n for n in comments if n >= layout.start):
        cells = split(lines[n], layout.separator)
        whole = count_filled(cells) <= len(layout.row) <= len(cells) and any(map(is_number, cells))
        if not whole or re.match(r"\s*[#%]+ ", lines[n]):
            continue
        if not _HASH_NUMBER.fullmatch(cells[0]) or is_number(layout.row[0]):
            raise InputError(
                f"{path}, line {n}: '{cells[0][:40]}' may be a name or a comment; put it in double "
                f"quotes to keep the row, or a space after {cells[0][0]} to leave it out."
            )
        rows.add(n)
    return rows


def _read_at_once(
    texts: Sequence[str], layout: TextLayout, kept: Sequence[int], labels: Collection[int]
) -> list[Array]:
    """The `kept` columns, read fast by NumPy. Those in `labels` stay text.

    Raises ValueError unless every row is like the typical one, with decimal points.
    """
    numeric = [is_number(cell) and i not in labels for i, cell in enumerate(layout.row)]
    dtype = [("", float if is_numeric else object) for is_numeric in numeric]
    separator = layout.separator.strip(" ") or None
    records = np.loadtxt(texts, dtype, comments=None, delimiter=separator, quotechar='"', ndmin=1)
    columns = [records[name] for name in records.dtype.names or ()]
    stray_cells = any(any(column != "") for i, column in enumerate(columns) if i not in kept)
    if len(records) != len(texts) or kept[-1] >= len(columns) or stray_cells:
        raise ValueError("the rows don't suit the header")
    for column in columns:
        if column.dtype == object:
            column[:] = [cell.strip().strip('"') for cell in column]
    return [columns[i] for i in kept]


def _read_by_line(
    table: Table, texts: Sequence[str], separator: str, kept: Sequence[int], labels: Collection[int]
) -> list[Array]:
    """The same columns, read slowly. This takes decimal commas, and finds the line at fault."""
    cells = np.empty((len(texts), len(kept)), dtype=object)
    for row, text in enumerate(texts):
        line = split(text, separator)
        values = [line[i] for i in kept if i < len(line)]
        if len(values) < len(kept) or count_filled(values) < count_filled(line):
            header = f"under {count_filled(table.names)} names, on line {table.header_line}"
            wanted = header if table.names else f"where most have {len(kept)}"
            problem = f"it has {count_filled(line)} values {wanted}"
            raise table.error(row, f"{problem}; give each column one name and one value.")
        cells[row] = values
    _check_decimal_marks(table, cells[:, [i not in labels for i in kept]], separator)
    return [
        column if i in labels or np.isnan(numbers := as_numbers(column)).any() else numbers
        for i, column in zip(kept, cells.T, strict=True)
    ]


def _check_decimal_marks(table: Table, cells: Array, separator: str) -> None:
    """Refuse a number such as 12,345 or 12.345 where its mark may separate thousands.

    It may if the table uses both commas and points. It also may if every number with a comma has
    that form, unless cells are parted by semicolons, which go with decimal commas.
    """
    commas = [cell for cell in cells.flat if "," in cell and is_number(cell)]
    if not commas:
        return
    both_marks = any("." in cell and is_number(cell) for cell in cells.flat)
    if both_marks or (separator != ";" and all(map(_THOUSANDS.fullmatch, commas))):
        for (row, _), cell in np.ndenumerate(cells):
            if _THOUSANDS.fullmatch(cell):
                advice = "save the file with decimal points, and without thousands separators"
                raise table.error(row, f"'{cell}' may be thousands; {advice}.")
