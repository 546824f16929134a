"""One request and its reply. A thread is taken only once the whole request has arrived."""

import asyncio
import io
import json
import logging
import random
import sys
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import IO, NamedTuple
from urllib.parse import unquote
from wsgiref.types import WSGIApplication, WSGIEnvironment

from tornado.http1connection import HTTP1Connection, HTTP1ServerConnection
from tornado.httputil import HTTPHeaders, HTTPMessageDelegate, RequestStartLine, ResponseStartLine
from tornado.iostream import StreamClosedError
from werkzeug.test import run_wsgi_app

from emuherd_coordinator.server.http.resources import Body, Resources

_log = logging.getLogger(__name__)

#: A body of up to this size is read from anybody. For a larger one the application is first called
#: with the headers alone, and with `BODY_UNREAD` in its environment. It asks for the body with the
#: status 100, and any other reply is final.
MAX_UNASKED_BYTES = 16_000
BODY_UNREAD = "emuherd.body_unread"
DISK_TROUBLE = "The coordinator can't use its disk just now; is it full?"
#: A refused body of up to this size is still read, or a worker would never hear why it was refused.
_MAX_DISCARDED_BYTES = 10**9
#: A worker sends a result and a heartbeat at once, and may have given up on one more of each.
_MAX_SENDING = 6
#: The longest time in which nothing of a body arrives, or no piece of a reply is taken.
_STALLED_SECONDS = 20.0
_REPLY_PIECE_BYTES = 16_384
#: Each host that is turned away is asked for another wait, so that they don't return together.
_WAIT_SECONDS = (5, 30)


class Peer(NamedTuple):
    """The other end of a connection: its IP address, and 'http' or 'https'."""

    address: str
    scheme: str


class _Reply(NamedTuple):
    status: HTTPStatus
    headers: list[tuple[str, str]]
    content: bytes


def _refusal(status: HTTPStatus, message: str, *headers: tuple[str, str]) -> _Reply:
    content = json.dumps({"emuherd_error": message}).encode()
    described = [("Content-Type", "application/json"), ("Content-Length", str(len(content)))]
    return _Reply(status, [*described, *headers], content)


def _busy() -> _Reply:
    wait = ("Retry-After", str(random.randint(*_WAIT_SECONDS)))
    return _refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The coordinator is busy just now.", wait)


class Exchange(HTTPMessageDelegate):
    """Receives a request, has the application answer it, and sends the reply."""

    def __init__(
        self,
        app: WSGIApplication,
        resources: Resources,
        connection: HTTP1ServerConnection,
        writer: HTTP1Connection,
    ) -> None:
        self._app, self._resources = app, resources
        self._connection, self._writer = connection, writer
        self._environ: WSGIEnvironment = {}
        #: None until it is wanted, and after it has been refused or handed on.
        self._body: Body | None = None
        self._token = ""
        self._heard = 0.0
        self._stall_timer: asyncio.TimerHandle | None = None
        resources.note_activity(connection)

    async def headers_received(
        self, start_line: RequestStartLine | ResponseStartLine, headers: HTTPHeaders
    ) -> None:
        """Decide whether the body is wanted, and refuse the request now if it isn't."""
        assert isinstance(start_line, RequestStartLine)
        assert isinstance(self._connection.context, Peer)
        self._environ = _environ(start_line, headers, self._connection.context)
        self._lane = self._resources.lane_for(start_line.method, self._environ["PATH_INFO"])
        stated = headers.get("Content-Length", "0")
        if "Transfer-Encoding" in headers or not (stated.isdecimal() and len(stated) < 20):
            reply = _refusal(HTTPStatus.LENGTH_REQUIRED, "A request must state its length.")
            await self._send(reply, hang_up=True)
            return
        length, token = int(stated), headers.get("Authorization", "")
        if length and token and self._resources.sending[token] >= _MAX_SENDING:
            message = f"A host may send {_MAX_SENDING} requests at once."
            refusal: _Reply | None = _refusal(HTTPStatus.TOO_MANY_REQUESTS, message)
        else:
            self._begin_body(token if length else "")
            is_result = length > 0 and self._lane is self._resources.uploads
            full = self._lane.is_full(for_result=is_result)
            refusal = _busy() if full else await self._ask_application(length)
        if refusal:
            self._drop_body()
            await self._send(refusal, hang_up=length > _MAX_DISCARDED_BYTES)
        if length:
            self._expect_more()

    async def data_received(self, chunk: bytes) -> None:
        """Keep the next bytes of the body, if it is wanted."""
        if time.monotonic() > self._heard + 1:  # A timer costs more than a chunk.
            self._expect_more()
        try:
            if self._body:
                self._body.append(chunk)
        except OSError:
            self._drop_body()
            await self._send(_refusal(HTTPStatus.SERVICE_UNAVAILABLE, DISK_TROUBLE))

    def finish(self) -> None:
        """Answer the request, now that all of it has arrived."""
        self._stop_expecting()
        if body := self._take_body():
            self._resources.in_background(self._answer(body))
        else:
            self._writer.finish()

    def on_connection_close(self) -> None:
        """Forget a request that was cut off."""
        self._stop_expecting()
        self._drop_body()

    async def _ask_application(self, length: int) -> _Reply | None:
        """Return the application's final reply to the headers, or None if the body is to come."""
        if length <= MAX_UNASKED_BYTES:
            return None
        lane = self._resources.messages if self._lane is self._resources.uploads else self._lane
        reply = await lane.run(lambda: self._call(io.BytesIO, {BODY_UNREAD: True}))
        return None if reply.status == HTTPStatus.CONTINUE else reply

    async def _answer(self, body: Body) -> None:
        try:
            if self._lane.overflows():
                reply = _busy()
            else:
                reply = await self._lane.run(lambda: self._call(body.rewound, {}))
        finally:
            body.close()
        await self._send(
            reply if self._resources.has_room_for_reply(len(reply.content)) else _busy()
        )
        self._writer.finish()

    def _call(self, open_body: Callable[[], IO[bytes]], extra: WSGIEnvironment) -> _Reply:
        try:
            environ = self._environ | extra | {"wsgi.input": open_body()}
            content, status, headers = run_wsgi_app(self._app, environ, buffered=True)
        except OSError:
            return _refusal(HTTPStatus.SERVICE_UNAVAILABLE, DISK_TROUBLE)
        except Exception:  # Flask answers what a route raises, but not what a reply's stream does.
            _log.exception("A request failed.")
            return _refusal(HTTPStatus.INTERNAL_SERVER_ERROR, "The coordinator failed to answer.")
        return _Reply(HTTPStatus(int(status[:3])), headers.to_wsgi_list(), b"".join(content))

    async def _send(self, reply: _Reply, *, hang_up: bool = False) -> None:
        headers = HTTPHeaders({"Connection": "close"} if hang_up else {})
        for name, value in reply.headers:
            headers.add(name, value)
        line = ResponseStartLine("HTTP/1.1", reply.status.value, reply.status.phrase)
        content = b"" if self._environ["REQUEST_METHOD"] == "HEAD" else reply.content
        self._resources.reply_memory += len(content)
        try:
            async with asyncio.timeout(_STALLED_SECONDS) as stalled:
                await self._writer.write_headers(line, headers, content[:_REPLY_PIECE_BYTES])
                for start in range(_REPLY_PIECE_BYTES, len(content), _REPLY_PIECE_BYTES):
                    stalled.reschedule(asyncio.get_running_loop().time() + _STALLED_SECONDS)
                    await self._writer.write(content[start : start + _REPLY_PIECE_BYTES])
        except (TimeoutError, StreamClosedError):
            hang_up = True
        finally:
            self._resources.reply_memory -= len(content)
        if hang_up:
            self._connection.stream.close()

    def _begin_body(self, token: str) -> None:
        self._body, self._token = Body(self._resources), token
        self._resources.sending[token] += 1

    def _take_body(self) -> Body | None:
        body, self._body = self._body, None
        if body:
            self._resources.sending[self._token] -= 1
            if not self._resources.sending[self._token]:
                del self._resources.sending[self._token]
        return body

    def _drop_body(self) -> None:
        if body := self._take_body():
            body.close()

    def _expect_more(self) -> None:
        """Close the connection unless more of the body arrives soon. Its worker will try again."""
        self._stop_expecting()
        self._heard = time.monotonic()
        self._resources.note_activity(self._connection)
        loop = asyncio.get_running_loop()
        self._stall_timer = loop.call_later(_STALLED_SECONDS, self._connection.stream.close)

    def _stop_expecting(self) -> None:
        if self._stall_timer:
            self._stall_timer.cancel()


def _environ(start_line: RequestStartLine, headers: HTTPHeaders, peer: Peer) -> WSGIEnvironment:
    path, _, query = start_line.path.partition("?")
    # With an underscore, a client's header could pass for the proxy's.
    fields = {name.upper().replace("-", "_"): headers[name] for name in headers if "_" not in name}
    return {
        "REQUEST_METHOD": start_line.method,
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote(path, "latin-1"),
        "QUERY_STRING": query,
        "CONTENT_TYPE": fields.pop("CONTENT_TYPE", ""),
        "CONTENT_LENGTH": fields.pop("CONTENT_LENGTH", ""),
        "REMOTE_ADDR": peer.address,
        "SERVER_NAME": "localhost",
        "SERVER_PORT": "",
        "SERVER_PROTOCOL": start_line.version,
        "wsgi.url_scheme": peer.scheme,
        "wsgi.errors": sys.stderr,
    } | {f"HTTP_{name}": value for name, value in fields.items()}
