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
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows(
        [as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    disposition = {"Content-Disposition": f"attachment; filename={name}.csv"}
    return Response(text.getvalue(), mimetype="text/csv", headers=disposition)
