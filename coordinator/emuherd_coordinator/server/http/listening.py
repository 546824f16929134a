"""Accept connections in a thread of their own, and keep their number within the system's limit."""

import asyncio
import logging
import socket
import ssl
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from wsgiref.types import WSGIApplication

from tornado.http1connection import (
    HTTP1Connection,
    HTTP1ConnectionParameters,
    HTTP1ServerConnection,
)
from tornado.httputil import HTTPConnection, HTTPServerConnectionDelegate
from tornado.iostream import IOStream
from tornado.tcpserver import TCPServer

from emuherd_coordinator.server.certificates import Certificate
from emuherd_coordinator.server.exposure import Listener
from emuherd_coordinator.server.http.exchange import Exchange, Peer
from emuherd_coordinator.server.http.resources import Resources

_READ_BYTES, _TLS_RECORD_BYTES = 2**17, 2**14
#: A connection has 30 s to shake hands and send a request's headers, and may lie idle as long.
#: An `Exchange` limits the body.
_HTTP = HTTP1ConnectionParameters(
    chunk_size=_READ_BYTES, header_timeout=30, max_header_size=16_384, max_body_size=sys.maxsize
)
_MAX_OPEN_FILES = 65_536
_BACKLOG = 4096


class _TlsSocket(ssl.SSLSocket):
    """Reads on while records are full, which spares turns of the event loop."""

    def recv_into(self, buffer: Any, nbytes: int | None = None, flags: int = 0) -> int:
        with memoryview(buffer)[:nbytes] as room:
            total = last = super().recv_into(room, None, flags)
            with suppress(ssl.SSLWantReadError):  # Any other error ends the connection.
                while last == _TLS_RECORD_BYTES and total < len(room):
                    total += (last := super().recv_into(room[total:], None, flags))
        return total


class _Server(TCPServer, HTTPServerConnectionDelegate):
    """Speaks HTTP on each connection, and makes an `Exchange` of each request."""

    def __init__(
        self, app: WSGIApplication, resources: Resources, certificate: Certificate | None
    ) -> None:
        context = _tls_context(certificate) if certificate else None
        super().__init__(context, read_chunk_size=_READ_BYTES)
        self._app, self._resources = app, resources

    def handle_stream(self, stream: IOStream, address: tuple[str, ...]) -> None:
        peer = Peer(address[0], "https" if self.ssl_options else "http")
        HTTP1ServerConnection(stream, _HTTP, peer).start_serving(self)

    def start_request(self, server_conn: object, request_conn: HTTPConnection) -> Exchange:
        assert isinstance(server_conn, HTTP1ServerConnection)
        assert isinstance(request_conn, HTTP1Connection)
        return Exchange(self._app, self._resources, server_conn, request_conn)

    def on_close(self, server_conn: object) -> None:
        assert isinstance(server_conn, HTTP1ServerConnection)
        self._resources.note_closing(server_conn)


def _room_for_connections() -> int:
    """Raise the limit on open files, and return how many connections may be open."""
    if sys.platform == "win32":
        return 400  # Its select() takes 512.
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MAX_OPEN_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return (wanted - 100) // 2  # Each may have its body in a file, and the ledger needs some too.


def _tls_context(certificate: Certificate) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate.chain_file, certificate.key_file)
    context.num_tickets = 0  # Workers don't resume sessions, and tickets slow the handshake.
    context.sslsocket_class = _TlsSocket
    return context


@contextmanager
def listening(app: WSGIApplication, web: Listener, port: int, spool: Path) -> Iterator[None]:
    """Serve the application until the block ends. Large bodies wait in the folder `spool`."""
    # Any stranger's broken connection would be a warning.
    logging.getLogger("tornado.general").setLevel(logging.ERROR)
    listener = socket.create_server(
        (web.interface, port),
        family=socket.AF_INET6 if ":" in web.interface else socket.AF_INET,
        backlog=_BACKLOG,
        dualstack_ipv6=web.interface == "::",
    )
    listener.setblocking(False)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    resources = Resources(_room_for_connections(), spool)
    server = _Server(app, resources, web.certificate)
    loop = asyncio.new_event_loop()
    loop.call_soon(server.add_socket, listener)
    thread = threading.Thread(target=loop.run_forever, name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(server.stop)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        resources.close()
