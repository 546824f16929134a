"""The dashboard's buttons. Each does one thing, says what came of it, and goes back."""

import time
from collections import Counter
from collections.abc import Callable
from urllib.parse import urlsplit

from flask import Blueprint, flash, redirect, request, url_for
from flask.typing import ResponseReturnValue

from emuherd.errors import EmuherdError, InputError
from emuherd.models.model import FEWEST_POINTS
from emuherd_coordinator.admin import access, steering
from emuherd_coordinator.points import submission
from emuherd_coordinator.web.site import ID, site

blueprint = Blueprint("actions", __name__)


@blueprint.post("/train")
def train() -> ResponseReturnValue:
    def act() -> str:
        done: Counter[str] = Counter()
        for each in site().status().tiers:
            done[each.job] += each.tasks.done if each.tier > 0 else 0
        if max(done.values(), default=0) < FEWEST_POINTS:
            raise InputError(f"Training needs results at {FEWEST_POINTS} or more training points.")
        started = site().trainer.start(adopt="adopt" in request.args)
        return "Training has started." if started else "A training is under way already."

    return _done(act)


@blueprint.post(f"/tiers/<{ID}:tier>/submit")
def submit(tier: int) -> ResponseReturnValue:
    """The tier is named, so that a double click doesn't queue two."""

    def act() -> object:
        if problem := site().folder.problem:
            raise InputError(problem)
        return submission.submit_tier(site().folder, tier, time.time())

    return _done(act)


@blueprint.post("/retry")
def retry() -> ResponseReturnValue:
    return _done(lambda: steering.retry(site().folder, time.time()))


@blueprint.post("/pause")
def pause() -> ResponseReturnValue:
    return _done(lambda: steering.pause(site().folder, paused=True))


@blueprint.post("/resume")
def resume() -> ResponseReturnValue:
    return _done(lambda: steering.pause(site().folder, paused=False))


@blueprint.post("/invite")
def invite() -> ResponseReturnValue:
    def act() -> str:
        trusted = "trusted" in request.form
        number, link = access.invite(
            site().folder, request.form.get("note"), time.time(), trusted=trusted
        )
        flash(f"emuherd-worker join {link}", "command")
        reach = (
            "" if link.address.encrypted else " It works on this machine only, without --public."
        )
        return f"Invitation {number} is ready. Its link is shown only this once.{reach}"

    return _done(act)


@blueprint.post(f"/invitations/<{ID}:number>/revoke")
def revoke(number: int) -> ResponseReturnValue:
    return _done(
        lambda: access.revoke(site().folder, number, time.time(), ban_hosts="ban" in request.args)
    )


@blueprint.post(f"/hosts/<{ID}:number>/ban")
def ban(number: int) -> ResponseReturnValue:
    return _done(lambda: access.ban(site().folder, str(number), time.time()))


@blueprint.post(f"/hosts/<{ID}:number>/lift")
def lift(number: int) -> ResponseReturnValue:
    return _done(lambda: access.lift_ban(site().folder, str(number), time.time()))


def _done(act: Callable[[], object]) -> ResponseReturnValue:
    try:
        flash(str(act()), "done")
    except EmuherdError as error:
        flash(str(error), "refused")
    back = urlsplit(request.referrer or "").path
    return redirect(back if back.startswith("/admin/") else url_for("overview.page"), 303)
