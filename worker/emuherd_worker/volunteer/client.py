"""The worker's side of the coordinator's HTTPS API. Every connection is outgoing."""

import hashlib
import json
import math
import re
import ssl
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlencode

import certifi
import urllib3
from pydantic import ValidationError

from emuherd.errors import EmuherdError
from emuherd.jobs.outputs import Output
from emuherd.jobs.results import size_limit
from emuherd.protocol.join_link import Address
from emuherd.protocol.messages import (
    API,
    BundleReply,
    Heartbeat,
    HeartbeatReply,
    JoinRequest,
    MapReply,
    Welcome,
)
from emuherd.protocol.uploads import MAX_BUNDLE_BYTES, Upload, pack
from emuherd.protocol.work import Lease
from emuherd.schema import Record

R = TypeVar("R", bound=Record)

_MAX_REPLY_BYTES = 2 * 10**6
_MAX_WAITS = 10
_CHECKSUM_BYTES = hashlib.sha256().digest_size
#: For so long after an upload was turned away, the next ones ask first.
ASK_FIRST_SECONDS = 300.0


class UnreachableError(EmuherdError):
    """The request didn't get through, and is worth trying again later."""


class ServerFaultError(UnreachableError):
    """The coordinator answers, but this request made it fail."""


class BusyError(UnreachableError):
    """The coordinator is past its capacity, and asks to be left alone for `seconds`."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class RefusedError(EmuherdError):
    """The coordinator refused the request, and would refuse it again."""


class CutOffError(EmuherdError):
    """The coordinator no longer accepts this host's token."""


def tls_context(certificate: str | None) -> ssl.SSLContext:
    """Make a TLS context that trusts only this PEM certificate, or else the public authorities.

    The host name is checked in both cases.
    """
    if certificate is None:
        return ssl.create_default_context(cafile=certifi.where())
    context = ssl.create_default_context(cadata=certificate)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # It need not be its own issuer.
    return context


class Client:
    """Sends a worker's requests. These methods are all that a worker can ask of a coordinator."""

    def __init__(self, address: Address, certificate: str | None, token: str | None = None) -> None:
        self._address = address
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._ask_first_until = -math.inf
        self._pool = urllib3.PoolManager(
            maxsize=8,
            retries=False,
            timeout=urllib3.Timeout(connect=10, read=30),
            ssl_context=tls_context(certificate) if address.encrypted else None,
        )

    def join(self, request: JoinRequest) -> Welcome:
        """Ask to join the campaign."""
        return self._parse(Welcome, self._send("POST", "/join", request))

    def leave(self) -> None:
        """Tell the coordinator that this host has left for good."""
        self._send("POST", "/leave")

    def heartbeat(self, heartbeat: Heartbeat) -> HeartbeatReply:
        """Report what the host offers and holds."""
        return self._parse(HeartbeatReply, self._send("POST", "/heartbeat", heartbeat))

    def claim(self, lease: str) -> Lease:
        """Accept an offered lease, and get its assignments."""
        return self._parse(Lease, self._send_patiently("POST", f"/leases/{lease}/claim"))

    def fetch_input(self, lease: str, digest: str, max_bytes: int) -> bytes:
        """Download a result that a leased task reads, and verify its checksum."""
        payload = self._send_patiently("GET", f"/leases/{lease}/inputs/{digest}", max_bytes)
        return _verified(payload, digest)

    def fetch_outputs(self, lease: str, digest: str, outputs: Mapping[str, Output]) -> bytes:
        """Download only these outputs of a result that a leased task reads."""
        query = urlencode({"name": list(outputs)}, doseq=True)
        path = f"/leases/{lease}/inputs/{digest}/outputs?{query}"
        reply = self._send_patiently("GET", path, _CHECKSUM_BYTES + size_limit(outputs))
        return _verified(reply[_CHECKSUM_BYTES:], reply[:_CHECKSUM_BYTES].hex())

    def deliver(self, upload: Upload, payload: bytes, maps: Sequence[Path] = ()) -> None:
        """Send one result after the files of its maps, or the reason for one failure."""
        path = f"/leases/{upload.lease}/attempts/{upload.attempt}"
        if upload.outcome.failure:
            self._send("PUT", f"{path}/failure", upload.outcome)
        else:
            for file in maps:
                self._send_map(f"{path}/maps/{file.stem}", file)
            query = upload.outcome.model_dump(include={"seconds", "elapsed", "device"})
            query |= {"packages": json.dumps(upload.outcome.packages), "sha256": upload.digest}
            self._upload(upload.lease, f"{path}/result?{urlencode(query)}", payload)

    def deliver_bundle(self, bundle: Sequence[tuple[Upload, bytes]]) -> None:
        """Send several uploads of one lease in one request."""
        content = b"".join(pack(upload, payload) for upload, payload in bundle)
        lease = bundle[0][0].lease
        reply = self._upload(lease, f"/leases/{lease}/bundle", content)
        if len(self._parse(BundleReply, reply).receipts) != len(bundle):
            raise UnreachableError("A bundle was cut off.")

    def _send_map(self, path: str, file: Path) -> None:
        """Send a file in pieces. An empty one first asks where any earlier try was cut off."""
        offset, piece = 0, b""
        with file.open("rb") as stream:
            while True:
                reply = self._parse(MapReply, self._send("PUT", f"{path}?offset={offset}", piece))
                if reply.received < offset + len(piece):
                    raise UnreachableError("A map was cut off.")
                if (offset := reply.received) >= file.stat().st_size:
                    return
                stream.seek(offset)
                piece = stream.read(MAX_BUNDLE_BYTES)

    def _upload(self, lease: str, path: str, content: bytes) -> bytes:
        """Send results. A coordinator that was busy is first sent an empty bundle.

        It has to read even what it turns away, and that would take the time that it lacks.
        """
        try:
            if time.monotonic() < self._ask_first_until:
                with suppress(RefusedError):  # That would say nothing of the results.
                    self._send("PUT", f"/leases/{lease}/bundle")
            return self._send("PUT", path, content)
        except BusyError:
            self._ask_first_until = time.monotonic() + ASK_FIRST_SECONDS
            raise

    def _send_patiently(self, method: str, path: str, max_bytes: int = _MAX_REPLY_BYTES) -> bytes:
        """Wait while the coordinator is busy, as work that is given back counts against a host."""
        for _ in range(_MAX_WAITS):
            try:
                return self._send(method, path, max_bytes=max_bytes)
            except BusyError as busy:
                time.sleep(busy.seconds)
        return self._send(method, path, max_bytes=max_bytes)

    def _send(
        self, method: str, path: str, body: Record | bytes = b"", max_bytes: int = _MAX_REPLY_BYTES
    ) -> bytes:
        content = body if isinstance(body, bytes) else body.model_dump_json().encode()
        try:
            response = self._pool.request(
                method,
                f"{self._address}{API}{path}",
                body=content,
                headers=self._headers,
                redirect=False,
                preload_content=False,
                decode_content=False,
            )
            reply = response.read(max(max_bytes, 2000) + 1)
            if not response.closed:  # The reply is longer than allowed.
                response.close()
        except urllib3.exceptions.HTTPError as error:
            # A connection that drops in its handshake is an SSLError too.
            unverified = any(isinstance(arg, ssl.SSLCertVerificationError) for arg in error.args)
            problem = f"didn't prove who it is: {error}" if unverified else "doesn't answer"
            raise UnreachableError(f"{self._address} {problem}.") from None
        if response.status == 200:
            return reply
        # Only the coordinator's own errors are final. Another program may have its port for now.
        server_error = _server_error(reply)
        if server_error and response.status == 401:
            raise CutOffError(server_error)
        if server_error and response.status in (400, 403, 404, 409, 413, 422):
            raise RefusedError(server_error)
        wait = response.headers.get("Retry-After", "")
        if server_error and response.status == 503 and re.fullmatch("[0-9]{1,3}", wait):
            raise BusyError(server_error, int(wait))
        if not server_error and response.status in (502, 504):
            raise UnreachableError(f"The coordinator behind {self._address} is down; try later.")
        error_type = ServerFaultError if response.status == 500 else UnreachableError
        raise error_type(server_error or f"{self._address} answers with HTTP {response.status}.")

    def _parse(self, message_type: type[R], reply: bytes) -> R:
        try:
            return message_type.model_validate_json(reply)
        except ValidationError:
            raise UnreachableError(
                f"{self._address} sent a message that this worker can't read; upgrade emuherd."
            ) from None


def _verified(payload: bytes, digest: str) -> bytes:
    if hashlib.sha256(payload).hexdigest() != digest:
        raise UnreachableError("An input arrived damaged.")
    return payload


def _server_error(reply: bytes) -> str | None:
    try:
        return str(json.loads(reply)["emuherd_error"])[:1000]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
