"""The routes that volunteers' workers use. Nothing that arrives here is believed unchecked."""

import hashlib
import io
import logging
import re
import time
from collections.abc import Iterator
from typing import TypeVar

from flask import Blueprint, Response, abort, g, request
from pydantic import Json, ValidationError
from werkzeug.exceptions import HTTPException

from emuherd import __version__
from emuherd.errors import first_problem
from emuherd.jobs.results import BadResultError, only
from emuherd.protocol.messages import (
    API,
    BundleReply,
    Credentials,
    Heartbeat,
    JoinRequest,
    MapReply,
    Welcome,
)
from emuherd.protocol.uploads import MAX_BUNDLE_BYTES, DamagedUploadError, Upload, unpack
from emuherd.protocol.work import Outcome, Versions
from emuherd.schema import Record
from emuherd_coordinator.ledger import leases
from emuherd_coordinator.ledger.crowd import volunteers
from emuherd_coordinator.ledger.jobs import PinnedJob
from emuherd_coordinator.ledger.states import HostState
from emuherd_coordinator.results.intake import UnknownAttemptError
from emuherd_coordinator.server.broker import queue_name
from emuherd_coordinator.server.heartbeats import allowed_silence, answer_heartbeat
from emuherd_coordinator.server.http.exchange import BODY_UNREAD, MAX_UNASKED_BYTES
from emuherd_coordinator.storage.store import DamagedResultError
from emuherd_coordinator.web.replies import as_json
from emuherd_coordinator.web.site import ID, Crowd, site

_log = logging.getLogger(__name__)

R = TypeVar("R", bound=Record)

blueprint = Blueprint("worker", __name__, url_prefix=API)

_ANY_API = re.compile(r"/api/v\d+/worker/")
_ATTEMPT = f"/leases/<lease>/attempts/<{ID}:attempt>"
#: A heartbeat may name thousands of leases.
_MAX_MESSAGE_BYTES = 256_000
_REFUSALS = {
    None: "The coordinator doesn't know this host; leave, and join with a new link.",
    HostState.BANNED: "This host has been banned from the campaign; ask its owner.",
    HostState.LEFT: "This host has left the campaign.",
}


class _UploadQuery(Outcome):
    """An outcome, as a result's URL carries it."""

    sha256: str
    failure: None = None
    packages: Json[Versions] = {}


class _UpgradeRequiredError(HTTPException):
    code = 426
    description = (
        "This worker's emuherd doesn't speak the coordinator's protocol; upgrade it to "
        f"{__version__}, and start it again."
    )


@blueprint.before_app_request
def _turn_away_other_versions() -> None:
    """Tell a worker of another protocol to upgrade. It keeps its results, and tries again."""
    if _ANY_API.match(request.path) and not request.path.startswith(f"{API}/"):
        raise _UpgradeRequiredError


@blueprint.before_request
def _authenticate() -> None:
    """Check the token against the ledger every time, so that a ban holds from the next request."""
    with _crowd().ledger.reading() as db:
        token = request.authorization.token if request.authorization else None
        g.host, state = volunteers.token_holder(db, token or "") or (None, None)
    if state != HostState.ACTIVE and request.endpoint != "worker.join":
        abort(401, _REFUSALS[HostState(state) if state else None])


def _body(max_bytes: int) -> bytes:
    """The request's body. If the server hasn't read it yet, ask for it, and be called again."""
    request.max_content_length = max_bytes
    if (request.content_length or 0) > max_bytes:
        abort(413)
    if request.environ.get(BODY_UNREAD):
        abort(Response(status=100))
    return request.stream.read(request.content_length or 0)


@blueprint.post("/join")
def join() -> Response:
    crowd, message = _crowd(), _message(JoinRequest)
    try:
        with crowd.ledger.writing() as db:
            admitted = volunteers.admit(
                db, message, time.time(), open_joining=bool(crowd.open_link)
            )
    except volunteers.NotAdmittedError as error:
        abort(403, str(error))
    crowd.dispatcher.host_joined()
    _log.info("Host %d has joined, by invitation %d.", admitted.host, admitted.volunteer.id)
    credentials = Credentials(
        host=admitted.host,
        token=admitted.token,
        queue=queue_name(site().identity.prefix, volunteers.digest(admitted.queue_password)),
        queue_password=admitted.queue_password,
    )
    title, volunteer = site().folder.campaign.settings.title, admitted.volunteer
    welcome = Welcome(
        credentials=credentials, title=title, name=volunteer.name, trusted=volunteer.trusted
    )
    return as_json(welcome)


@blueprint.post("/leave")
def leave() -> dict[str, str]:
    _crowd().scheduler.record_leaving(g.host)
    return {}


@blueprint.post("/heartbeat")
def heartbeat() -> Response:
    crowd = _crowd()
    if not crowd.heartbeats.allows(g.host, time.monotonic()):
        abort(429, "Too many heartbeats.")
    beat = _message(Heartbeat)
    silence = allowed_silence(crowd.heartbeats.pause())
    crowd.scheduler.record_heartbeat(g.host, beat.abilities, beat.held, beat.progress, silence)
    crowd.dispatcher.wake.set()
    with crowd.ledger.reading() as db:
        reply = answer_heartbeat(db, g.host, beat, crowd.queue, crowd.heartbeats, time.time())
    return as_json(reply)


@blueprint.post("/leases/<lease>/claim")
def claim(lease: str) -> Response:
    claimed = _crowd().scheduler.claim(g.host, lease)
    return as_json(claimed or abort(404, "No such lease is on offer."))


@blueprint.get("/leases/<lease>/inputs/<digest>")
def fetch_input(lease: str, digest: str) -> Response:
    return Response(_input(lease, digest), mimetype="application/octet-stream")


@blueprint.get("/leases/<lease>/inputs/<digest>/outputs")
def fetch_outputs(lease: str, digest: str) -> Response:
    """Send only the named outputs of an input, after the checksum of what is sent."""
    payload = only(_input(lease, digest), set(request.args.getlist("name")))
    return Response(hashlib.sha256(payload).digest() + payload, mimetype="application/octet-stream")


def _input(lease: str, digest: str) -> bytes:
    crowd = _crowd()
    with crowd.ledger.reading() as db:
        if digest not in leases.readable_inputs(db, lease, g.host):
            abort(404, "That is no input of a lease that this host holds.")
    try:
        return crowd.intake.read(digest)
    except DamagedResultError:
        abort(404, "That input was damaged, and is being computed again.")


@blueprint.put(f"{_ATTEMPT}/result")
def deliver(lease: str, attempt: int) -> dict[str, str]:
    payload = _body(_leased_job(lease, attempt).result_bytes)
    if hashlib.sha256(payload).hexdigest() != request.args.get("sha256"):
        abort(400, "The upload doesn't match its checksum.")
    try:
        return _take(attempt, _UploadQuery.model_validate(request.args.to_dict()), payload)
    except ValidationError as error:
        abort(422, f"The upload is refused: {first_problem(error)}")
    except BadResultError as error:
        _log.warning("A result of host %d is refused: %s.", g.host, error)
        abort(422, f"The upload is refused: {error}.")


@blueprint.put(f"{_ATTEMPT}/maps/<name>")
def deliver_map(lease: str, attempt: int, name: str) -> Response:
    """Take a piece of a map's file. The result that follows has its checksum."""
    output = _leased_job(lease, attempt).job.maps.get(name) or abort(404, "It has no such map.")
    offset = request.args.get("offset", -1, type=int)
    if not 0 <= offset <= output.file_bytes:
        abort(422, "That offset is outside the map.")
    piece = _body(min(MAX_BUNDLE_BYTES, output.file_bytes - offset))
    received = _crowd().intake.receive_map(g.host, attempt, output, offset, piece)
    return as_json(MapReply(received=received))


@blueprint.put(f"{_ATTEMPT}/failure")
def report_failure(lease: str, attempt: int) -> dict[str, str]:
    _leased_job(lease, attempt)
    outcome = _message(Outcome)
    if not outcome.failure:
        abort(422, "A failure needs its reason.")
    return _take(attempt, outcome, b"")


@blueprint.put("/leases/<lease>/bundle")
def deliver_bundle(lease: str) -> Response:
    body = _body(MAX_BUNDLE_BYTES)
    stream = io.BytesIO(body)

    def uploads() -> Iterator[tuple[Upload, bytes]]:
        while stream.tell() < len(body):
            yield unpack(stream, MAX_BUNDLE_BYTES)

    try:
        receipts = _crowd().intake.deliver_bundle(g.host, lease, uploads())
    except (UnknownAttemptError, DamagedUploadError, BadResultError):
        abort(422, "The bundle is refused; send its results one by one.")
    _crowd().dispatcher.wake.set()
    return as_json(BundleReply(receipts=tuple(receipts)))


def _leased_job(lease: str, attempt_id: int) -> PinnedJob:
    try:
        return _crowd().intake.leased_job(g.host, lease, attempt_id)
    except UnknownAttemptError:
        abort(404, "It knows no such task of this host, as happens after a backup is restored.")


def _take(attempt: int, outcome: Outcome, payload: bytes) -> dict[str, str]:
    receipt = _crowd().intake.deliver(g.host, attempt, outcome, payload)
    _crowd().dispatcher.wake.set()
    return {"receipt": receipt}


def _crowd() -> Crowd:
    return site().crowd or abort(503, "The coordinator is serving its dashboard alone just now.")


def _message(kind: type[R]) -> R:
    try:
        return kind.model_validate_json(_body(_MAX_MESSAGE_BYTES if g.host else MAX_UNASKED_BYTES))
    except ValidationError as error:
        abort(422, f"The message is refused: {first_problem(error)[:300]}")
