"""A host that speaks the real protocol by hand, so that a test can also speak it wrongly."""

import hashlib

import redis
import urllib3

from emuherd.protocol.join_link import JoinLink
from emuherd.protocol.messages import API, Heartbeat
from emuherd.protocol.work import Lease
from emuherd_worker.volunteer import joining
from emuherd_worker.volunteer.client import tls_context
from emuherd_worker.volunteer.home import Home
from tests.campaigns import ABLE, query
from tests.programs import wait_until


class HandHost:
    def __init__(self, server, link, name):
        self.folder = server.folder
        home = Home(server.folder.parent / f"hand-{name}")
        joining.join(home, JoinLink.parse(link), None, None, name)
        self.membership = home.membership()
        self.credentials = self.membership.credentials
        self.client = joining.member_client(self.membership)
        self.queue = self.beat(cores=0).queue
        self._pool = urllib3.PoolManager(
            ssl_context=tls_context(self.membership.certificate), retries=False
        )

    def beat(self, held=(), **abilities):
        return self.client.heartbeat(
            Heartbeat(abilities=ABLE.model_copy(update=abilities), held=held)
        )

    def redis(self, **overrides):
        return redis.Redis(
            **{
                "host": self.membership.address.host,
                "port": self.queue.port,
                "username": self.credentials.queue,
                "password": self.credentials.queue_password,
                "ssl": self.queue.encrypted,
                "ssl_ca_data": self.membership.certificate,
                "socket_timeout": 5,
                "retry": None,
            }
            | overrides
        )

    def request(self, method, path, body=None, **headers):
        headers = {"Authorization": f"Bearer {self.credentials.token}"} | headers
        url = f"{self.membership.address}{path}"
        return self._pool.request(method, url, body=body, headers=headers, redirect=False)

    def offered(self):
        self.beat(kinds={"toy": 1})
        sql = "SELECT id FROM leases WHERE host_id = ? AND state = 'offered'"
        return wait_until(lambda: query(self.folder, sql, self.credentials.host))[0][0]

    def lease(self) -> Lease:
        return self.client.claim(self.offered())

    def upload(self, lease_id, attempt, payload, sha256=None, seconds=1):
        sha256 = sha256 or hashlib.sha256(payload).hexdigest()
        path = f"{API}/leases/{lease_id}/attempts/{attempt}/result"
        return self.request("PUT", f"{path}?sha256={sha256}&seconds={seconds}&elapsed=1", payload)
