"""The dashboard's buttons. Each does one thing, says what came of it, and goes back."""

import time
from collections import Counter
from urllib.parse import urlsplit, urlunsplit

from flask import Blueprint, flash, redirect, request, url_for
from flask.typing import ResponseReturnValue

from emuherd.errors import EmuherdError, InputError
from emuherd.models.model import MIN_POINTS
from emuherd_coordinator.admin import access, steering
from emuherd_coordinator.points import submission
from emuherd_coordinator.web.site import ID, site

blueprint = Blueprint("actions", __name__)


@blueprint.post("/train")
def train() -> ResponseReturnValue:
    done: Counter[str] = Counter()
    for row in site().status().tiers:
        done[row.job] += row.tasks.done if row.tier > 0 else 0
    if max(done.values(), default=0) < MIN_POINTS:
        raise InputError(f"Training needs results at {MIN_POINTS} or more training points.")
    started = site().trainer.start(adopt="adopt" in request.args)
    return _go_back("Training has started." if started else "A training is under way already.")


@blueprint.post(f"/tiers/<{ID}:tier>/submit")
def submit(tier: int) -> ResponseReturnValue:
    """Submit a tier. The URL names it, so that a double click doesn't queue two."""
    if problem := site().folder.problem:
        raise InputError(problem)
    return _go_back(submission.submit_tier(site().folder, tier, time.time()))


@blueprint.post("/retry")
def retry() -> ResponseReturnValue:
    return _go_back(steering.retry(site().folder, time.time()))


@blueprint.post("/pause")
def pause() -> ResponseReturnValue:
    return _go_back(steering.pause(site().folder, paused=True))


@blueprint.post("/resume")
def resume() -> ResponseReturnValue:
    return _go_back(steering.pause(site().folder, paused=False))


@blueprint.post("/invite")
def invite() -> ResponseReturnValue:
    note, trusted = request.form.get("note"), "trusted" in request.form
    number, link = access.invite(site().folder, note, time.time(), trusted=trusted)
    flash(f"emuherd-worker join {link}", "command")
    reach = "" if link.address.encrypted else " It works on this machine only, without --public."
    ready = f"Invitation {number} is ready. Its link is shown only this once.{reach}"
    return _go_back(ready, "done lasting")


@blueprint.post(f"/invitations/<{ID}:number>/rename")
def rename(number: int) -> ResponseReturnValue:
    name, team = request.form.get("name"), request.form.get("team")
    return _go_back(access.rename(site().folder, number, name, team))


@blueprint.post(f"/invitations/<{ID}:number>/revoke")
def revoke(number: int) -> ResponseReturnValue:
    ban_hosts = "ban" in request.args
    return _go_back(access.revoke(site().folder, number, time.time(), ban_hosts=ban_hosts))


@blueprint.post(f"/hosts/<{ID}:number>/ban")
def ban(number: int) -> ResponseReturnValue:
    return _go_back(access.ban(site().folder, str(number), time.time()))


@blueprint.post(f"/hosts/<{ID}:number>/lift")
def lift(number: int) -> ResponseReturnValue:
    return _go_back(access.lift_ban(site().folder, str(number), time.time()))


@blueprint.errorhandler(EmuherdError)
def _refuse(error: EmuherdError) -> ResponseReturnValue:
    return _go_back(error, "refused")


def _go_back(outcome: object, style: str = "done") -> ResponseReturnValue:
    """Return to the page that had the button, with a sentence on what was done or refused."""
    flash(str(outcome), style)
    back = urlsplit(request.referrer or "")
    if not back.path.startswith("/admin/"):
        return redirect(url_for("overview.page"), 303)
    return redirect(urlunsplit(("", "", back.path, back.query, "")), 303)
