"""The Celery worker. It takes lease ids from this host's queue, and nothing else."""

import logging
import socket
import ssl
import threading
import time
from collections.abc import Callable
from typing import Any

import redis
from celery import Celery
from celery.worker import state
from kombu import Exchange, Queue
from kombu.transport import redis as redis_transport
from pydantic import TypeAdapter

from emuherd.errors import EmuherdError
from emuherd.protocol.celery_settings import celery_settings
from emuherd.protocol.join_link import is_loopback
from emuherd.protocol.messages import LEASE_TASK, QueueAddress
from emuherd.protocol.work import LeaseId
from emuherd_worker.volunteer.client import tls_context
from emuherd_worker.volunteer.home import Membership

_log = logging.getLogger(__name__)
_LEASE_ID: TypeAdapter[str] = TypeAdapter(LeaseId)


class _PinnedConnection(redis.SSLConnection):
    """Trusts what the HTTPS client would. redis-py adds the system's authorities to any pin."""

    def _wrap_socket_with_ssl(self, sock: socket.socket) -> ssl.SSLSocket:
        sock.settimeout(self.socket_connect_timeout)
        encrypted = tls_context(self.ca_data).wrap_socket(sock, server_hostname=self.host)
        encrypted.settimeout(self.socket_timeout)
        return encrypted


class _PinnedChannel(redis_transport.Channel):  # type: ignore[misc]
    connection_class_ssl = _PinnedConnection


class _PinnedTransport(redis_transport.Transport):  # type: ignore[misc]
    Channel = _PinnedChannel


class Consumer:
    """Keeps one Celery worker alive in a thread.

    Celery stops, with no error, on a message that isn't JSON and on some reconnections. Its task
    only claims the lease and passes it on, so starting Celery again disturbs no running job.
    """

    def __init__(self, membership: Membership, on_lease: Callable[[str], None]) -> None:
        self._membership = membership
        self._on_lease = on_lease
        self._address: QueueAddress | None = None

    def listen_at(self, address: QueueAddress) -> None:
        """Start to consume from this queue, or move to it. A remote queue must be encrypted."""
        if address == self._address:
            return
        host = address.host or self._membership.address.host
        local = not self._membership.address.encrypted and is_loopback(host)
        if not address.encrypted and not local:
            raise EmuherdError("The coordinator names an unencrypted queue; tell its owner.")
        started, self._address = self._address is not None, address
        if started:
            self.restart()
        else:
            threading.Thread(target=self._keep_consuming, name="celery", daemon=True).start()

    def restart(self) -> None:
        """Make Celery stop, so that its thread connects afresh."""
        state.should_terminate = 0  # Celery's main loop polls this flag.

    def _keep_consuming(self) -> None:
        while address := self._address:
            state.should_terminate = state.should_stop = None
            try:
                with self._app(address) as app:
                    app.WorkController(
                        hostname=self._membership.credentials.queue,
                        pool_cls="threads",
                        concurrency=2,
                        without_mingle=True,
                        without_gossip=True,
                        without_heartbeat=True,
                    ).start()
            except Exception as error:
                _log.warning("The queue's consumer stopped, and starts again: %r", error)
            time.sleep(1)

    def _app(self, address: QueueAddress) -> Celery:
        credentials = self._membership.credentials
        host = address.host or self._membership.address.host
        host = f"[{host}]" if ":" in host else host
        settings = celery_settings(socket_timeout=30, connect_timeout=10)
        app = Celery("emuherd_worker", fixups=[])
        app.conf.update(
            settings,
            broker_url=f"redis://{credentials.queue}:{credentials.queue_password}@{host}:"
            f"{address.port}/{address.database}",
            broker_transport=f"{__name__}:{_PinnedTransport.__name__}",
            broker_use_ssl=self._tls_options(address),
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            broker_channel_error_retry=True,
            task_queues=[
                Queue(
                    credentials.queue, Exchange(""), credentials.queue, no_declare=True, no_ack=True
                )
            ],
            task_default_queue=credentials.queue,
            worker_enable_remote_control=False,
            worker_prefetch_multiplier=0,
            worker_enable_prefetch_count_reduction=False,
            worker_cancel_long_running_tasks_on_connection_loss=False,
        )
        app.set_default()  # The pool's threads look their task up there.
        app.finalize()
        for builtin in list(app.tasks):  # Celery's own, such as celery.map, would run too.
            app.tasks.unregister(builtin)

        def take_lease(lease_id: object) -> None:
            self._on_lease(_LEASE_ID.validate_python(lease_id))

        app.task(name=LEASE_TASK, shared=False)(take_lease)
        return app

    def _tls_options(self, address: QueueAddress) -> dict[str, Any] | bool:
        """Return the certificate to trust, as `_PinnedConnection` takes it, or False for no TLS."""
        pinned = address.authority if address.host else self._membership.certificate
        return address.encrypted and {"ssl_ca_data": pinned}
