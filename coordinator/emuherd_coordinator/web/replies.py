"""Replies that aren't pages."""

import csv
import io
from collections.abc import Iterable, Sequence

from flask import Response

from emuherd.schema import Record
from emuherd_coordinator.insight.spreadsheet import as_text


def as_json(record: Record) -> Response:
    """Reply with a record as JSON."""
    return Response(record.model_dump_json(), mimetype="application/json")


def as_csv(name: str, header: Sequence[str], rows: Iterable[Iterable[object]]) -> Response:
    """Reply with a CSV download in which no text can become a formula."""
    text = io.StringIO()
    plain, quoting = csv.writer(text), csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    plain.writerow(header)
    for row in rows:
        cells = [as_text(cell) if isinstance(cell, str) else cell for cell in row]
        # Without quotes, a row with a name such as #b would be read as a comment.
        (quoting if str(cells[0]).startswith(("#", "%")) else plain).writerow(cells)
    disposition = {"Content-Disposition": f"attachment; filename={name}.csv"}
    return Response(text.getvalue(), mimetype="text/csv", headers=disposition)
