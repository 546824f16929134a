"""Send lease ids through Celery, and keep Redis's users in step with the ledger's hosts."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import redis
from celery import Celery
from kombu import Exchange, Queue
from kombu.exceptions import OperationalError
from redis.backoff import NoBackoff
from redis.retry import Retry

from emuherd.errors import EmuherdError
from emuherd.protocol.celery_settings import celery_settings
from emuherd.protocol.messages import LEASE_TASK
from emuherd_coordinator.server.redis_server import RedisAccess

_TIMEOUT = 2.0
#: A worker needs two or three connections.
_MAX_CONNECTIONS_PER_HOST = 16


class BrokerDownError(EmuherdError):
    """Redis can't be reached or used just now."""


def queue_name(prefix: str, password_digest: str) -> str:
    """The name of a host's queue and Redis user.

    It doesn't come from the host's id, which a restored ledger could give to another host.
    """
    return prefix + password_digest[:16]


class Broker:
    """The coordinator's connection to Redis, directly and through Celery."""

    def __init__(self, access: RedisAccess, prefix: str) -> None:
        address = access.for_volunteers
        self._prefix = prefix
        self._rights = ["-@all", "+ping", "+brpop", *(["+select"] if address.database else [])]
        self._redis: Any = redis.Redis(
            access.host,
            address.port,
            address.database,
            username=access.username,
            password=access.password,
            socket_timeout=_TIMEOUT,
            socket_connect_timeout=_TIMEOUT,
            retry=Retry(NoBackoff(), 0),
            decode_responses=True,
            ssl=access.tls is not None,
            **(access.tls or {}),
        )
        login = f"{quote(access.username or '', '')}:{quote(access.password or '', '')}"
        host = f"[{access.host}]" if ":" in access.host else access.host
        settings = celery_settings(_TIMEOUT, _TIMEOUT)
        settings["broker_transport_options"]["max_retries"] = 0
        self._celery = Celery("emuherd", set_as_current=False, fixups=[])
        self._celery.conf.update(
            settings,
            broker_url=f"redis://{login}@{host}:{address.port}/{address.database}",
            broker_use_ssl=access.tls or False,
        )

    def check_private(self) -> None:
        """Refuse a Redis whose default user needs no password, as anybody could then use it."""
        with self._catching_outage():
            flags = self._redis.acl_getuser("default")["flags"]
        if "on" in flags and "nopass" in flags:
            raise EmuherdError(
                "That Redis lets anybody in without a password; give its default user one, or "
                "turn that user off."
            )

    def reconcile_users(self, password_digests: Collection[str]) -> None:
        """Give Redis just these hosts as users. Deleting a user also ends its connections."""
        wanted = {queue_name(self._prefix, digest): digest for digest in password_digests}
        with self._catching_outage():
            present = {user for user in self._redis.acl_users() if user.startswith(self._prefix)}
            changes = self._redis.pipeline(transaction=False)
            for user in present - wanted.keys():
                changes.acl_deluser(user).delete(user)
            for user in wanted.keys() - present:
                rules = ["reset", "on", f"#{wanted[user]}", f"~{user}", *self._rights]
                changes.execute_command("ACL", "SETUSER", user, *rules)
            changes.execute()

    def drop_excess_connections(self) -> None:
        """Disconnect each host that holds far more connections than a worker needs."""
        with self._catching_outage():
            counts = Counter(client["user"] for client in self._redis.client_list())
            for user, count in counts.items():
                if user.startswith(self._prefix) and count > _MAX_CONNECTIONS_PER_HOST:
                    self._redis.client_kill_filter(user=user)

    def send(self, password_digest: str, lease_id: str) -> None:
        """Put a lease's id in its host's queue."""
        name = queue_name(self._prefix, password_digest)
        with self._catching_outage():
            self._celery.send_task(
                LEASE_TASK,
                [lease_id],
                exchange="",
                routing_key=name,
                queue=Queue(name, Exchange(""), name, no_declare=True),
                declare=[],
                ignore_result=True,
                origin="coordinator",  # Not this machine's name.
            )

    def resend(self, leases: Mapping[str, Collection[str]]) -> None:
        """Make these hosts' queues hold just these leases, so that no queue grows without end."""
        for password_digest, lease_ids in leases.items():
            with self._catching_outage():
                self._redis.delete(queue_name(self._prefix, password_digest))
            for lease_id in lease_ids:
                self.send(password_digest, lease_id)

    @contextmanager
    def _catching_outage(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, OperationalError, OSError) as error:
            raise BrokerDownError(f"Redis can't be used: {str(error).rstrip('.')}.") from error
