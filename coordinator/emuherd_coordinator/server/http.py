"""The production web server, Cheroot, in a thread."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cheroot import wsgi
from cheroot.ssl.builtin import BuiltinSSLAdapter
from flask import Flask

from emuherd_coordinator.server.certificates import Certificate

_log = logging.getLogger(__name__)


class _Server(wsgi.Server):
    max_request_header_size = 16_384
    keep_alive_conn_limit = 500

    def error_log(self, msg: str = "", level: int = 20, traceback: bool = False) -> None:
        _log.debug(msg)  # Any stranger's broken connection ends up here.


class _DeferredHandshake(BuiltinSSLAdapter):
    """Cheroot shakes hands in its one accepting thread, where a silent caller would stop all."""

    def wrap(self, sock: socket.socket) -> tuple[Any, dict[str, str]]:
        wrapped = self.context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        return wrapped, {"wsgi.url_scheme": "https", "HTTPS": "on"}


@contextmanager
def serving(
    app: Flask, interface: str, port: int, certificate: Certificate | None
) -> Iterator[None]:
    server = _Server(
        (interface, port),
        app,
        numthreads=32,
        request_queue_size=512,
        timeout=20,
        shutdown_timeout=1,
    )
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
