"""Put the application together, with the defences that every route shares."""

import errno
from typing import Any
from wsgiref.types import WSGIApplication

from flask import Flask, Request, Response, jsonify, render_template, request
from flask.sessions import SecureCookieSession, SecureCookieSessionInterface
from flask.typing import ResponseReturnValue
from flask_limiter import Limiter
from flask_limiter.util import get_remote_address
from flask_wtf import CSRFProtect
from jinja2 import StrictUndefined
from werkzeug import exceptions
from werkzeug.middleware.proxy_fix import ProxyFix

from emuherd.errors import EmuherdError
from emuherd.protocol.join_link import Address
from emuherd.protocol.messages import API
from emuherd_coordinator.server.http.exchange import DISK_TROUBLE, MAX_UNASKED_BYTES
from emuherd_coordinator.web import actions, formats, json_api, login, public, worker_api
from emuherd_coordinator.web.pages import design, emulators, explorer, hosts, overview, sensitivity
from emuherd_coordinator.web.site import Site

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_BY_ADDRESS = ("worker.join", "login.log_in")
_OWNERS_PAGES = (overview, design, hosts, emulators, explorer, sensitivity, actions)


class _Sessions(SecureCookieSessionInterface):
    def open_session(self, app: Flask, request: Request) -> SecureCookieSession | None:
        """Open no session for workers: preparing to read one is a twentieth of an upload's cost."""
        return None if request.path.startswith(API) else super().open_session(app, request)


def create_app(site: Site) -> Flask:
    """Build the Flask application for a site."""
    address = site.identity.dashboard
    encrypted = bool(address and address.encrypted)
    app = Flask(__name__)
    app.extensions["emuherd"] = site
    app.session_interface = _Sessions()
    app.config.update(
        SECRET_KEY=site.identity.cookie_key,
        # Browsers share cookies between ports, so each campaign's has a name of its own.
        SESSION_COOKIE_NAME=f"{site.identity.prefix}session",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=encrypted,
        SESSION_REFRESH_EACH_REQUEST=False,
        WTF_CSRF_TIME_LIMIT=None,
        MAX_CONTENT_LENGTH=MAX_UNASKED_BYTES,  # Workers' routes set their own.
        # A web page can point its own name at 127.0.0.1, and must get nothing by that.
        TRUSTED_HOSTS=None if encrypted else ["127.0.0.1", "localhost"],
    )
    app.jinja_env.undefined = StrictUndefined
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(formats.FILTERS)
    app.jinja_env.globals["site"] = site

    CSRFProtect(app).exempt(worker_api.blueprint)  # Workers send a token, and no cookie.
    for module in (public, login, json_api, worker_api):
        app.register_blueprint(module.blueprint)
    for module in _OWNERS_PAGES:
        app.register_blueprint(module.blueprint, url_prefix="/admin")
    app.before_request(login.guard_admin)
    _limit_rates(app)
    app.after_request(_add_headers)
    app.register_error_handler(exceptions.HTTPException, _explain)
    app.register_error_handler(EmuherdError, _explain_trouble)
    app.register_error_handler(OSError, _explain_trouble)
    return app


def behind_proxy(app: WSGIApplication, public: Address) -> WSGIApplication:
    """Take each request as made to the public address, by the client that the proxy names."""
    forwarded = ProxyFix(app, x_for=1, x_proto=0)
    host = str(public).removeprefix("https://")
    return lambda environ, start_response: forwarded(
        environ | {"HTTP_HOST": host, "wsgi.url_scheme": "https"}, start_response
    )


def _limit_rates(app: Flask) -> None:
    """Limit joins and logins by address.

    A cluster may join hundreds of hosts from one, so refusals have a lower limit of their own.
    """
    limiter = Limiter(get_remote_address, app=app, storage_uri="memory://")
    app.extensions["emuherd_limiter"] = limiter  # Its decorators hold it only weakly.
    limiter.request_filter(lambda: request.endpoint not in _BY_ADDRESS)  # Its search is slow.
    refusals = limiter.limit("10/minute", deduct_when=lambda reply: reply.status_code >= 400)
    views: dict[str, Any] = app.view_functions
    for endpoint in _BY_ADDRESS:
        views[endpoint] = limiter.limit("300/minute;5000/day")(refusals(views[endpoint]))


def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    return response


def _explain(error: exceptions.HTTPException) -> ResponseReturnValue:
    message = error.description
    if error.code == 429 and request.endpoint in _BY_ADDRESS:
        message = "Too many tries from this address; wait a minute."
    if request.path.startswith("/api/") or isinstance(error, exceptions.SecurityError):
        response = jsonify(emuherd_error=message)
    else:
        response = Response(render_template("error.html", error=error, message=message))
    return response, error.code or 500


def _explain_trouble(error: Exception) -> ResponseReturnValue:
    """Answer an error of the disk or the ledger, naming no path. Workers will try again."""
    if isinstance(error, OSError) and error.errno not in (errno.ENOSPC, errno.EDQUOT):
        request.environ["wsgi.errors"].write(f"{error!r}\n")
        return _explain(
            exceptions.InternalServerError("The coordinator couldn't use one of its files.")
        )
    return _explain(exceptions.ServiceUnavailable(DISK_TROUBLE))
