"""The owner's login: a link that works once, and then a session."""

import time

from flask import Blueprint, abort, redirect, request, session, url_for
from flask.typing import ResponseReturnValue

from emuherd_coordinator.ledger.crowd import logins
from emuherd_coordinator.ledger.crowd.logins import LoginKind
from emuherd_coordinator.web.site import site

blueprint = Blueprint("login", __name__)

HOW_TO_LOG_IN = "Run 'emuherd login DIR' on the coordinator, and open the link that it prints."


@blueprint.get("/login/<secret>")
def log_in(secret: str) -> ResponseReturnValue:
    if request.method == "GET":  # A link checker's HEAD doesn't spend it.
        with site().folder.ledger.writing() as db:
            if valid := logins.is_valid(db, LoginKind.LINK, secret, time.time()):
                logins.end(db, secret)
                session["pass"] = logins.issue(db, LoginKind.SESSION, time.time())
                session.permanent = True
        if not valid and not is_owner():
            abort(403, f"This link has been used or has expired. {HOW_TO_LOG_IN}")
    return redirect(url_for("overview.page"))


@blueprint.post("/logout")
def log_out() -> ResponseReturnValue:
    with site().folder.ledger.writing() as db:
        logins.end(db, session.pop("pass", ""))
    return redirect(url_for("public.home"))


def guard_admin() -> None:
    """Require the owner's login by path, so that no page under /admin is left open by mistake."""
    if request.path.startswith("/admin"):
        if not is_owner():
            abort(401, f"This page is the owner's. {HOW_TO_LOG_IN}")
        site().folder.reread()


def is_owner() -> bool:
    """Whether the request comes from a browser that is logged in."""
    return _holds(LoginKind.SESSION, session.get("pass"))


def is_reader() -> bool:
    """Whether the request may read the JSON API: the owner's, or one with a reader's token."""
    return is_owner() or _holds(
        LoginKind.READER, request.authorization and request.authorization.token
    )


def _holds(kind: LoginKind, secret: object) -> bool:
    if not isinstance(secret, str):
        return False
    with site().folder.ledger.reading() as db:
        return logins.is_valid(db, kind, secret, time.time())
