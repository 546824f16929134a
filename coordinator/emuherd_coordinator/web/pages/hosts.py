"""Hosts, invitations, and disputes between replicas."""

import time
from contextlib import suppress
from dataclasses import fields
from operator import attrgetter

import numpy as np
from flask import Blueprint, Response, abort, render_template, request

from emuherd.arrays import Arrays
from emuherd.jobs.outputs import CountsOutput, MapOutput, Output, TableOutput
from emuherd.jobs.results import decode
from emuherd_coordinator.insight.roster import HostRow, host_rows
from emuherd_coordinator.ledger.crowd import volunteers
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.views import browsing, census, leaderboards
from emuherd_coordinator.ledger.views.census import HostSelection
from emuherd_coordinator.results.replica_comparison import summary
from emuherd_coordinator.storage.store import DamagedResultError
from emuherd_coordinator.web.drawing.curves import draw_replicas
from emuherd_coordinator.web.formats import FILTERS
from emuherd_coordinator.web.pages.paging import Pager
from emuherd_coordinator.web.replies import as_csv
from emuherd_coordinator.web.site import ID, site

blueprint = Blueprint("hosts", __name__)

_DISPUTES_SHOWN = 50


@blueprint.get("/hosts")
def index() -> str:
    pager, find = Pager("invited", anchor="invitations"), request.args.get("find", "").strip()
    with site().folder.ledger.reading() as db:
        invitations = volunteers.latest_invited(db, find, pager.start, pager.most)
        disputes = browsing.latest_disputes(db, _DISPUTES_SHOWN)
    return render_template(
        "hosts.html",
        invitations=pager.page(invitations),
        find=find,
        disputes=disputes,
        **_host_table(None),
    )


@blueprint.get(f"/invitations/<{ID}:number>")
def invitation(number: int) -> str:
    with site().folder.ledger.reading() as db:
        volunteer = volunteers.find_volunteer(db, number)
    if volunteer is None:
        abort(404, "There is no such invitation.")
    return render_template("invitation.html", volunteer=volunteer, **_host_table(number))


def _host_table(volunteer: int | None) -> dict[str, object]:
    """What host_table.html shows of all hosts, or of one volunteer's."""
    order, pager = request.args.get("sort", "standing"), Pager("start")
    if order not in census.ORDERS:
        abort(404, "Hosts can't be sorted by that.")
    selection = HostSelection(volunteer=volunteer, order=order, start=pager.start, most=pager.most)
    scheduled, now = site().is_scheduled(), time.time()
    with site().folder.ledger.reading() as db:
        counts = census.count_by_standing(db, now, scheduled=scheduled, selection=selection)
        return {
            "hosts": pager.page(host_rows(db, now, selection, scheduled=scheduled)),
            "counts": {standing: count for standing, count in counts.items() if count},
            "credit": leaderboards.total_credit(db, volunteer),
            "order": order,
        }


@blueprint.get("/hosts.csv")
def export() -> Response:
    left_out = ("versions", "seen_at", "cannot", "gpus", "speeds", "without_gpu")
    columns = [field.name for field in fields(HostRow) if field.name not in left_out]
    scheduled = site().is_scheduled()
    with site().folder.ledger.reading() as db:
        cells = [
            [
                *attrgetter(*columns)(row),
                row.seen_at and FILTERS["moment"](row.seen_at),
                len(row.gpus),
            ]
            for row in host_rows(db, time.time(), scheduled=scheduled)
        ]
    return as_csv("hosts", [*columns, "last_heard", "gpus"], cells)


@blueprint.get(f"/hosts/<{ID}:number>")
def host(number: int) -> str:
    scheduled = site().is_scheduled()
    with site().folder.ledger.reading() as db:
        matches = host_rows(db, time.time(), HostSelection(host=number), scheduled=scheduled)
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
        chaotic=output.replicas.chaos or type(output) in (CountsOutput, TableOutput),
        charts=charts,
        scalars={} if output.axes or isinstance(output, MapOutput) else _numbers(output, values),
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
