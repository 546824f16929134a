"""Hosts, invitations, and disputes between replicas."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from operator import attrgetter

import numpy as np
from flask import Blueprint, Response, abort, render_template, request

from emuherd.arrays import Arrays
from emuherd.jobs.outputs import CountsOutput, Output, TableOutput
from emuherd.jobs.results import decode
from emuherd_coordinator.insight.roster import STANDINGS, HostRow, host_rows
from emuherd_coordinator.ledger.crowd import volunteers
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.views import browsing
from emuherd_coordinator.results.replica_comparison import summary
from emuherd_coordinator.storage.store import DamagedResultError
from emuherd_coordinator.web.drawing.curves import draw_replicas
from emuherd_coordinator.web.formats import FILTERS
from emuherd_coordinator.web.replies import as_csv
from emuherd_coordinator.web.site import ID, site

blueprint = Blueprint("hosts", __name__)

_ROWS_A_PAGE = 50
_ORDERS: dict[str, Callable[[HostRow], float]] = {
    "standing": lambda row: STANDINGS.index(row.standing),
    "speed": lambda row: -row.speed,
    "strikes": lambda row: -row.strikes,
    "credit": lambda row: -row.credit,
    "heard": lambda row: -(row.seen_at or 0),
}


@blueprint.get("/hosts")
def index() -> str:
    order = request.args.get("sort", "standing")
    start = max(request.args.get("start", 0, type=int), 0)
    with site().folder.ledger.reading() as db:
        rows = host_rows(db, time.time())
        invited = volunteers.invited(db)
        disputes = browsing.latest_disputes(db, _ROWS_A_PAGE)
    rows.sort(key=_ORDERS.get(order) or abort(404, "Hosts can't be sorted by that."))
    counts = Counter(row.standing for row in rows)
    return render_template(
        "hosts.html",
        rows=rows[start : start + _ROWS_A_PAGE],
        counts={standing: counts[standing] for standing in STANDINGS if counts[standing]},
        order=order,
        earlier=max(start - _ROWS_A_PAGE, 0) if start else None,
        later=start + _ROWS_A_PAGE if start + _ROWS_A_PAGE < len(rows) else None,
        invitations=invited[::-1][:_ROWS_A_PAGE],
        invited=len(invited),
        disputes=disputes,
    )


@blueprint.get("/hosts.csv")
def export() -> Response:
    left_out = ("versions", "seen_at", "cannot")
    columns = [field.name for field in fields(HostRow) if field.name not in left_out]
    with site().folder.ledger.reading() as db:
        cells = [
            [*attrgetter(*columns)(row), row.seen_at and FILTERS["moment"](row.seen_at)]
            for row in host_rows(db, time.time())
        ]
    return as_csv("hosts", [*columns, "last_heard"], cells)


@blueprint.get(f"/hosts/<{ID}:number>")
def host(number: int) -> str:
    with site().folder.ledger.reading() as db:
        matches = [row for row in host_rows(db, time.time()) if row.id == number]
        attempts = browsing.host_attempts(db, number, 25)
    if not matches:
        abort(404, "There is no such host.")
    return render_template("host.html", host=matches[0], attempts=attempts)


@blueprint.get(f"/disputes/<{ID}:task>")
def dispute(task: int) -> str:
    with site().folder.ledger.reading() as db:
        row = browsing.find_dispute(db, task) or abort(404, "That task has had no dispute.")
        replicas = browsing.disputed_replicas(db, task)
        outputs = pinned_jobs(db)[row.job].job.outputs
    output, values = outputs[row.output], {}
    for index, replica in enumerate(replicas, 1):
        with suppress(DamagedResultError):
            arrays = decode(site().folder.store.get(replica.digest or ""), outputs)
            values[f"{index}. {replica.host_name} ({replica.standing})"] = arrays[output.name]
    place, charts = draw_replicas(output, values) if output.axes and values else ("", [])
    return render_template(
        "dispute.html",
        dispute=row,
        output=output,
        attempts=replicas,
        place=place,
        chaotic=output.replicas.chaos or isinstance(output, CountsOutput | TableOutput),
        charts=charts,
        scalars={} if output.axes else _numbers(output, values),
    )


def _numbers(output: Output, replicas: Arrays) -> dict[str, float]:
    names = [""]
    if isinstance(output, TableOutput):
        names = [": rows", *(f": total of {name}" for name, _ in output.columns)]
    return {
        label + name: float(np.ravel(summary(output, values))[place])
        for place, name in enumerate(names)
        for label, values in replicas.items()
    }
