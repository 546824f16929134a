"""What anybody may see: the campaign's page, its progress, its health and its metrics."""

import time
from dataclasses import dataclass
from functools import lru_cache

from flask import Blueprint, Response, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from prometheus_client import CONTENT_TYPE_LATEST

from emuherd.schema import Record
from emuherd_coordinator.insight.roster import HostRow, Leaders, host_rows, leaders
from emuherd_coordinator.insight.status import Status
from emuherd_coordinator.ledger import stored_values
from emuherd_coordinator.ledger.views.workload import TaskCounts, TierProgress
from emuherd_coordinator.web.login import is_owner
from emuherd_coordinator.web.metrics import prometheus_text
from emuherd_coordinator.web.replies import as_json
from emuherd_coordinator.web.site import Site, site

blueprint = Blueprint("public", __name__)


class PublicProgress(Record):
    """What anybody may see. A `Status` also holds hosts' error texts and the points' values.

    Attributes
    ----------
    credit
        Seconds of accepted work, on the core that job costs are stated for.
    """

    title: str
    paused: bool
    fraction_done: float
    tasks: TaskCounts
    tiers: tuple[TierProgress, ...]
    seconds_left: float | None
    hosts_online: int
    volunteers: int
    credit: float
    leaders: Leaders


@dataclass(frozen=True)
class _Reading:
    status: Status
    hosts: list[HostRow]
    progress: PublicProgress


@blueprint.get("/")
def home() -> str:
    return render_template("public.html", progress=_reading().progress, owner=is_owner())


@blueprint.get("/join")
def opened_join_link() -> ResponseReturnValue:
    return redirect(url_for("public.home", _anchor="join"))


@blueprint.get("/api/v1/progress")
def progress() -> Response:
    return as_json(_reading().progress)


@blueprint.get("/metrics")
def metrics() -> Response:
    reading = _reading()
    return Response(
        prometheus_text(reading.status, reading.hosts), content_type=CONTENT_TYPE_LATEST
    )


@blueprint.get("/healthz")
def health() -> ResponseReturnValue:
    with site().folder.ledger.reading() as db:
        stored_values.PAUSED.get(db)  # Raises if the ledger can't be read.
    crowd = site().crowd
    if crowd and crowd.dispatcher.trouble:
        return {"status": "Redis is down", "volunteers": False}, 503
    return {"status": "ok", "volunteers": crowd is not None}


def _reading() -> _Reading:
    return _reading_at(site(), int(time.time()))


@lru_cache(1)
def _reading_at(site: Site, second: int) -> _Reading:
    """Read the campaign once a second at most, however many visitors ask."""
    site.folder.reread()
    status = site.status()
    with site.folder.ledger.reading() as db:
        hosts = host_rows(db, time.time())
    progress = PublicProgress(
        title=status.title,
        paused=status.paused,
        fraction_done=status.fraction_done,
        tasks=status.tasks,
        tiers=status.tiers,
        seconds_left=status.seconds_left,
        hosts_online=status.hosts_online,
        volunteers=len({row.invitation for row in hosts}),
        credit=sum(row.credit for row in hosts if row.standing != "banned"),
        leaders=leaders(hosts),
    )
    return _Reading(status, hosts, progress)
