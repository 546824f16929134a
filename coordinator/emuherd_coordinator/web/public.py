"""What anybody may see: the campaign's page, its progress, its health and its metrics."""

import shlex
import time
from functools import lru_cache

from flask import Blueprint, Response, abort, render_template, request
from flask.typing import ResponseReturnValue
from prometheus_client import CONTENT_TYPE_LATEST

from emuherd import __version__
from emuherd.schema import Record
from emuherd_coordinator.insight.status import Status
from emuherd_coordinator.ledger import stored_values
from emuherd_coordinator.ledger.jobs import pinned_jobs
from emuherd_coordinator.ledger.views import leaderboards
from emuherd_coordinator.ledger.views.leaderboards import BOARDS, Leader
from emuherd_coordinator.ledger.views.workload import TaskCounts, TierProgress
from emuherd_coordinator.web.login import is_owner
from emuherd_coordinator.web.metrics import prometheus_text
from emuherd_coordinator.web.pages.paging import Pager
from emuherd_coordinator.web.replies import as_json
from emuherd_coordinator.web.site import Site, site

blueprint = Blueprint("public", __name__)

_TOP = 10


class Leaders(Record):
    """The top of each leaderboard."""

    volunteers: tuple[Leader, ...]
    teams: tuple[Leader, ...]
    hosts: tuple[Leader, ...]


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


@blueprint.get("/")
def home() -> str:
    progress = _progress_at(site(), int(time.time()))
    return render_template("public.html", progress=progress, owner=is_owner(), **_installing())


@blueprint.get("/join")
def opened_join_link() -> str:
    """The link's secret is in its fragment, which only the page's script can read."""
    site().folder.reread()
    return render_template("join.html", **_installing())


@blueprint.get("/credit/<board>")
def credit(board: str) -> str:
    if board not in BOARDS:
        abort(404, "There is no such leader board.")
    pager, find = Pager("start"), request.args.get("find", "").strip()
    with site().folder.ledger.reading() as db:
        lines = leaderboards.leaders(
            db, board, time.time(), pager.most, start=pager.start, find=find
        )
    return render_template("credit.html", board=board, find=find, leaders=pager.page(lines))


@blueprint.get("/api/v1/progress")
def progress() -> Response:
    return as_json(_progress_at(site(), int(time.time())))


@blueprint.get("/metrics")
def metrics() -> Response:
    text = prometheus_text(*_status_at(site(), int(time.time())))
    return Response(text, content_type=CONTENT_TYPE_LATEST)


@blueprint.get("/healthz")
def health() -> ResponseReturnValue:
    with site().folder.ledger.reading() as db:
        stored_values.PAUSED.get(db)  # Raises if the ledger can't be read.
    crowd = site().crowd
    if crowd and crowd.dispatcher.trouble:
        return {"status": "Redis is down", "volunteers": False}, 503
    return {"status": "ok", "volunteers": crowd is not None}


def _installing() -> dict[str, str]:
    """This server's version, and the command that installs a worker with the pinned packages."""
    with site().folder.ledger.reading() as db:
        jobs = [job for job in pinned_jobs(db).values() if not job.outdated]
    pins = {f"{name}=={version}" for job in jobs for name, version in job.packages.items()}
    source = site().folder.campaign.settings.software or "."
    return {
        "version": __version__,
        "install": shlex.join(["pip", "install", source, *sorted(pins)]),
    }


@lru_cache(1)
def _status_at(site: Site, second: int) -> tuple[Status, float]:
    """Read the status and the total credit once a second at most, however many visitors ask."""
    site.folder.reread()
    status = site.status()
    with site.folder.ledger.reading() as db:
        return status, leaderboards.total_credit(db)


@lru_cache(1)
def _progress_at(site: Site, second: int) -> PublicProgress:
    status, credit = _status_at(site, second)
    with site.folder.ledger.reading() as db:
        boards = {board: leaderboards.leaders(db, board, time.time(), _TOP) for board in BOARDS}
        volunteers = leaderboards.volunteer_count(db)
    return PublicProgress(
        title=status.title,
        paused=status.paused,
        fraction_done=status.fraction_done,
        tasks=status.tasks,
        tiers=status.tiers,
        seconds_left=status.seconds_left,
        hosts_online=status.hosts_online,
        volunteers=volunteers,
        credit=credit,
        leaders=Leaders(**boards),
    )
