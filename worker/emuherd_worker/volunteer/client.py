"""The worker's side of the coordinator's HTTPS API. Every connection is outgoing."""

import hashlib
import json
import ssl
from collections.abc import Sequence
from typing import TypeVar
from urllib.parse import urlencode

import certifi
import urllib3
from pydantic import ValidationError

from emuherd.errors import EmuherdError
from emuherd.protocol.join_link import Address
from emuherd.protocol.messages import (
    API,
    BundleReply,
    Heartbeat,
    HeartbeatReply,
    JoinRequest,
    Welcome,
)
from emuherd.protocol.uploads import Upload, pack
from emuherd.protocol.work import Lease
from emuherd.schema import Record

R = TypeVar("R", bound=Record)

_MOST_MESSAGE_BYTES = 2 * 10**6


class UnreachableError(EmuherdError):
    """Worth trying again later."""


class ServerFaultError(UnreachableError):
    """The coordinator answers, but this request made it fail."""


class RefusedError(EmuherdError):
    """The coordinator understood, and will say the same next time."""


class CutOffError(EmuherdError):
    """The coordinator no longer takes this host's token."""


def trusting(certificate: str | None) -> ssl.SSLContext:
    """That certificate alone or, without one, the public authorities. Always with the host name."""
    if certificate is None:
        return ssl.create_default_context(cafile=certifi.where())
    context = ssl.create_default_context(cadata=certificate)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # It need not be its own issuer.
    return context


class Client:
    def __init__(self, address: Address, certificate: str | None, token: str | None = None) -> None:
        self._address = address
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._pool = urllib3.PoolManager(
            maxsize=8,
            retries=False,
            timeout=urllib3.Timeout(connect=10, read=30),
            ssl_context=trusting(certificate) if address.encrypted else None,
        )

    def join(self, request: JoinRequest) -> Welcome:
        return self._parse(Welcome, self._send("POST", "/join", request))

    def leave(self) -> None:
        self._send("POST", "/leave")

    def heartbeat(self, beat: Heartbeat) -> HeartbeatReply:
        return self._parse(HeartbeatReply, self._send("POST", "/heartbeat", beat))

    def claim(self, lease: str) -> Lease:
        return self._parse(Lease, self._send("POST", f"/leases/{lease}/claim"))

    def fetch_input(self, lease: str, digest: str, most_bytes: int) -> bytes:
        payload = self._send("GET", f"/leases/{lease}/inputs/{digest}", most_bytes=most_bytes)
        if hashlib.sha256(payload).hexdigest() != digest:
            raise UnreachableError("An input arrived damaged.")
        return payload

    def deliver(self, parcel: Upload, payload: bytes) -> None:
        path = f"/leases/{parcel.lease}/attempts/{parcel.attempt}"
        if parcel.outcome.failure:
            self._send("PUT", f"{path}/failure", parcel.outcome)
        else:
            query = parcel.outcome.model_dump(include={"seconds", "elapsed"})
            query |= {"packages": json.dumps(parcel.outcome.packages), "sha256": parcel.digest}
            self._send("PUT", f"{path}/result?{urlencode(query)}", payload)

    def deliver_bundle(self, bundle: Sequence[tuple[Upload, bytes]]) -> None:
        content = b"".join(pack(*each) for each in bundle)
        answer = self._send("PUT", f"/leases/{bundle[0][0].lease}/bundle", content)
        if len(self._parse(BundleReply, answer).receipts) != len(bundle):
            raise UnreachableError("A bundle was cut off.")

    def _send(
        self,
        method: str,
        path: str,
        body: Record | bytes = b"",
        most_bytes: int = _MOST_MESSAGE_BYTES,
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
            answer = response.read(max(most_bytes, 2000) + 1)
            if not response.closed:  # There was more than there may be.
                response.close()
        except urllib3.exceptions.HTTPError as error:
            # A connection that drops in its handshake is an SSLError too.
            forged = any(isinstance(each, ssl.SSLCertVerificationError) for each in error.args)
            trouble = f"didn't prove who it is: {error}" if forged else "doesn't answer"
            raise UnreachableError(f"{self._address} {trouble}.") from None
        if response.status == 200:
            return answer
        # Only the coordinator's own word is final. Another program may have its port for now.
        complaint = _complaint(answer)
        if complaint and response.status == 401:
            raise CutOffError(complaint)
        if complaint and response.status in (400, 403, 404, 409, 413, 422):
            raise RefusedError(complaint)
        error_type = ServerFaultError if response.status == 500 else UnreachableError
        raise error_type(complaint or f"{self._address} answers with HTTP {response.status}.")

    def _parse(self, kind: type[R], answer: bytes) -> R:
        try:
            return kind.model_validate_json(answer)
        except ValidationError:
            raise UnreachableError(
                f"{self._address} sent a message that this worker can't read; upgrade emuherd."
            ) from None


def _complaint(answer: bytes) -> str | None:
    try:
        return str(json.loads(answer)["emuherd_error"])[:1000]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
