"""The owner's JSON API. It only reads, for a session or a token from `emuherd login --token`."""

import time
from dataclasses import asdict
from typing import Any

from flask import Blueprint, Response, abort, request

from emuherd_coordinator.insight.roster import host_rows
from emuherd_coordinator.ledger import emulators
from emuherd_coordinator.ledger.views import browsing
from emuherd_coordinator.training.watch import TrainingState
from emuherd_coordinator.web.login import is_reader
from emuherd_coordinator.web.pages.emulators import send_emulator
from emuherd_coordinator.web.replies import as_json
from emuherd_coordinator.web.site import ID, site

blueprint = Blueprint("api", __name__, url_prefix="/api/v1")

_POINTS_A_PAGE = 1000


@blueprint.before_request
def _authenticate() -> None:
    if not is_reader():
        abort(401, "Send 'Authorization: Bearer TOKEN', with a token from 'emuherd login --token'.")


@blueprint.get("/status")
def status() -> Response:
    return as_json(site().status())


@blueprint.get("/training")
def training() -> Response:
    return as_json(site().trainer.state() or TrainingState())


@blueprint.get("/hosts")
def hosts() -> list[dict[str, Any]]:
    scheduled = site().is_scheduled()
    with site().folder.ledger.reading() as db:
        return [vars(row) for row in host_rows(db, time.time(), scheduled=scheduled)]


@blueprint.get("/points")
def points() -> list[dict[str, Any]]:
    after = request.args.get("after", "0")
    if not (after.isdecimal() and len(after) < 19):
        abort(400, "'after' is a point's id.")
    with site().folder.ledger.reading() as db:
        return [vars(row) for row in browsing.points_after(db, int(after), _POINTS_A_PAGE)]


@blueprint.get(f"/points/<{ID}:number>")
def point(number: int) -> dict[str, Any]:
    with site().folder.ledger.reading() as db:
        row = browsing.find_point(db, number) or abort(404, "There is no such point.")
        return asdict(row) | {"tasks": list(map(asdict, browsing.point_tasks(db, number)))}


@blueprint.get("/emulators")
def versions() -> list[dict[str, Any]]:
    known = site().folder.versions()
    current = emulators.current_version(known)
    return [
        {
            "version": version.number,
            "trained_at": version.trained_at,
            "current": version == current,
            "marked": version.rests_on_withdrawn,
            "passed_over": version.why_not_adopted,
            **version.summary.model_dump(mode="json"),
        }
        for version in known
    ]


@blueprint.get(f"/emulators/<{ID}:number>/emulator.h5")
def download(number: int) -> Response:
    return send_emulator(number)
