"""The production web server, Cheroot, in a thread."""

import logging
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cheroot import wsgi
from cheroot.server import HTTPConnection, HTTPRequest
from cheroot.ssl.builtin import BuiltinSSLAdapter
from flask import Flask

from emuherd_coordinator.server.certificates import Certificate

_log = logging.getLogger(__name__)

#: Each slow upload holds a thread for as long as it takes.
_THREADS = 128
#: The longest silence within a request, and between two on one connection.
_STALLED_SECONDS, _IDLE_SECONDS = 20, 120
_MAX_OPEN_FILES = 8192
#: So many bytes of a refused request are still read, so that its sender is sure to hear why.
_MAX_UNREAD = 256_000


class _Request(HTTPRequest):
    def send_headers(self) -> None:
        """Close the connection on a refusal, or Cheroot would read the whole body to keep it."""
        slow_or_flooding = int(self.status[:3]) in (408, 429)
        if slow_or_flooding or getattr(self.rfile, "remaining", 0) > _MAX_UNREAD:
            self.close_connection = True
        super().send_headers()


class _Connection(HTTPConnection):
    RequestHandlerClass = _Request

    def communicate(self) -> bool:
        self.socket.settimeout(_STALLED_SECONDS)  # Cheroot has one timeout for both.
        return bool(super().communicate())  # type: ignore[no-untyped-call]


class _Server(wsgi.Server):
    ConnectionClass = _Connection
    max_request_header_size = 16_384

    def error_log(self, msg: str = "", level: int = 20, traceback: bool = False) -> None:
        _log.debug(msg)  # Any stranger's broken connection ends up here.


class _DeferredHandshake(BuiltinSSLAdapter):
    """Leaves the TLS handshake to the request's thread, or a silent caller would stop all."""

    def wrap(self, sock: socket.socket) -> tuple[Any, dict[str, str]]:
        wrapped = self.context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        return wrapped, {"wsgi.url_scheme": "https", "HTTPS": "on"}


def _room_for_connections() -> int:
    """Raise the limit on open files, and return how many idle connections may stay open.

    A TLS handshake costs more than an upload.
    """
    if sys.platform == "win32":
        return 400  # Its select() takes 512.
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MAX_OPEN_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return wanted // 2


@contextmanager
def listening(
    app: Flask, interface: str, port: int, certificate: Certificate | None
) -> Iterator[None]:
    """Serve the application until the block ends."""
    server = _Server(
        (interface, port),
        app,
        numthreads=_THREADS,
        request_queue_size=512,
        timeout=_IDLE_SECONDS,
        shutdown_timeout=1,
    )
    server.keep_alive_conn_limit = _room_for_connections()
    if certificate:
        server.ssl_adapter = _DeferredHandshake(
            str(certificate.chain_file), str(certificate.key_file)
        )
    server.prepare()
    threading.Thread(target=server.serve, name="http", daemon=True).start()
    try:
        yield
    finally:
        server.stop()
