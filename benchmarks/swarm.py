"""Many hosts in one process, that speak the real protocol over TLS and pretend to compute."""

import asyncio
import asyncio.sslproto
import base64
import gc
import json
import math
import random
import resource
import ssl
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from urllib.parse import urlencode

import harness  # noqa: F401
import psutil
import toy_jobs
import urllib3

from emuherd.jobs import results
from emuherd.protocol.celery_settings import POP_SECONDS
from emuherd.protocol.messages import API, HEARTBEAT_SECONDS, JoinRequest
from emuherd.protocol.uploads import MAX_BUNDLE_BYTES, Upload, pack
from emuherd.protocol.work import Outcome
from emuherd_coordinator.ledger.crowd import volunteers
from emuherd_coordinator.server.broker import queue_name
from emuherd_coordinator.server.identity import read_identity
from emuherd_worker.volunteer.client import ASK_FIRST_SECONDS
from tests.campaigns import ABLE, NO_AUTOMATIC_TRAINING, Crowd, edit, toy_campaign
from tests.programs import free_port

MOST_POINTS = 90_000  # A fit takes few more. For more tasks, each point gets more jobs.
PAGES = ("/admin/", "/admin/hosts", "/admin/design", "/")
asyncio.sslproto.SSLProtocol.max_size = 16_384  # Else each connection takes 256 kB of memory.
gc.set_threshold(100_000)  # Else this process's own pauses would count as the server's.


@dataclass
class Tally:
    """What all the hosts have met."""

    #: When each result was taken, and how long its upload took.
    uploads: list[tuple[float, float]] = field(default_factory=list)
    #: When each heartbeat was answered, and how long that took.
    heartbeats: list[tuple[float, float]] = field(default_factory=list)
    asked_to_wait: int = 0
    errors: int = 0
    reconnections: int = 0


class _LargeCampaign(Crowd):
    @staticmethod
    def write_campaign(path, tasks, task_seconds):
        jobs = math.ceil(tasks / MOST_POINTS)
        job = f"stated_cost = {task_seconds}\nsleep = {task_seconds}\nballast = 11_500\n"
        job += "".join(
            f'[jobs.toy{n}]\nkind = "toy"\nroughness = {n * 1e-3}\n{job}' for n in range(1, jobs)
        )
        toy_campaign(path, (tasks // jobs,), job, NO_AUTOMATIC_TRAINING, alone=True)
        edit(path, "curve = {}\noffset = {}", 'curve = { job = "toy" }')
        return path


class ServedSwarm:
    """An encrypted server, whose toy job has results as large as CAMB's, and its hosts."""

    def __init__(self, programs, hosts, tasks, task_seconds):
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        crowd = _LargeCampaign(programs.folder / "campaign", tasks=tasks, task_seconds=task_seconds)
        admitted = _admit(crowd, hosts)
        self.port, self.redis_port, self.tally = free_port(), free_port(), Tally()
        self.server = programs.serve(
            crowd.path, "--public", "localhost", "--redis-port", self.redis_port, port=self.port
        )
        self.task_seconds, self.prefix = task_seconds, read_identity(crowd.path).prefix
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.context.check_hostname, self.context.verify_mode = False, ssl.CERT_NONE
        self.hosts = [SimulatedHost(self, admission) for admission in admitted]
        urllib3.disable_warnings()
        self._cookie = self._get(self.server.login_link).headers["Set-Cookie"].split(";")[0]

    def _get(self, url, **headers):
        with urllib3.PoolManager(cert_reqs="CERT_NONE", ssl_context=self.context) as pool:
            return pool.request("GET", url, headers=headers, retries=False)

    def time_page(self, page):
        """The seconds that a page takes on a new connection."""
        started = time.monotonic()
        assert self._get(self.server.url + page, Cookie=self._cookie).status == 200
        return time.monotonic() - started

    def megabytes(self):
        """The memory of the server, with Redis and the spot checks."""
        total = 0
        for process in (self.server.process, *self.server.process.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total / 1e6

    async def run_during(self, measurement, arrival_seconds):
        """Let the hosts arrive and work until a coroutine ends, and return what it gives."""
        running = [asyncio.create_task(host.run(arrival_seconds)) for host in self.hosts]
        measured = await measurement
        for task in running:
            assert not task.done(), task.exception()
        return measured


def _admit(crowd, count):
    request = {"name": None, "team": None, "host_name": "host"}
    with crowd.folder.ledger.writing() as db:
        return [
            volunteers.admit(
                db, JoinRequest(invitation=secret, **request), crowd.now, open_joining=False
            )
            for _ in range(count)
            for _, secret in [volunteers.invite(db, None, crowd.now, trusted=False)]
        ]


class SimulatedHost:
    """A volunteer's host of one core, that sleeps in place of computing."""

    def __init__(self, swarm, admission):
        self.token, self._password = admission.token, admission.queue_password
        self._swarm, self._tally = swarm, swarm.tally
        self._idle, self._held, self._leases = {}, set(), asyncio.Queue()
        self._uploads, self._bundling, self._ask_first_until = asyncio.Queue(), False, 0

    async def run(self, arrival_seconds):
        await asyncio.sleep(random.uniform(0, arrival_seconds))
        await asyncio.gather(
            self._send_heartbeats(), self._claim_leases(), self._work(), self._upload()
        )

    def _heartbeat(self):
        return json.dumps({"abilities": ABLE.model_dump(), "held": list(self._held)}).encode()

    async def _send_heartbeats(self):
        while True:
            started = time.monotonic()
            reply = await self._request("POST", "/heartbeat", self._heartbeat)
            self._tally.heartbeats.append((time.monotonic(), time.monotonic() - started))
            reply = json.loads(reply or "{}")
            self._bundling = reply.get("gather", self._bundling)
            await asyncio.sleep(reply.get("pause", HEARTBEAT_SECONDS))

    async def _claim_leases(self):
        """Redis hangs up on a host that waits 30 s to claim a lease. As Celery does, come back."""
        while True:
            reader, writer = await self._connect(self._swarm.redis_port)
            with suppress(OSError, asyncio.IncompleteReadError), closing(writer):
                await self._listen(reader, writer)
            self._tally.reconnections += 1

    async def _listen(self, reader, writer):
        password = self._password
        queue = queue_name(self._swarm.prefix, volunteers.digest(password))
        writer.write(f"AUTH {queue} {password}\r\n".encode())
        assert await reader.readline() == b"+OK\r\n"
        while True:
            writer.write(f"BRPOP {queue} {POP_SECONDS}\r\n".encode())
            if await reader.readuntil() == b"*2\r\n":
                message = json.loads([await reader.readline() for _ in range(4)][-1])
                lease = json.loads(base64.b64decode(message["body"]))[0][0]
                if claimed := await self._request("POST", f"/leases/{lease}/claim", bytes):
                    self._held.add(lease)
                    self._leases.put_nowait(json.loads(claimed))

    async def _work(self):
        while lease := await self._leases.get():
            waiting = lease["assignments"]
            while waiting:
                count = MAX_BUNDLE_BYTES // 93_000 if self._bundling else 1
                bundle, waiting = waiting[:count], waiting[count:]
                await asyncio.sleep(
                    self._swarm.task_seconds * sum(random.uniform(0.5, 1.5) for _ in bundle)
                )
                self._uploads.put_nowait((lease["id"], bundle, not waiting))

    def _result(self, lease, assignment):
        job = toy_jobs.Toy(**assignment["job"]["settings"] | {"sleep": 0})  # It has slept.
        seconds = self._swarm.task_seconds
        payload = results.encode(toy_jobs.run_toy(job, assignment["parameters"], {}))
        outcome = Outcome(seconds=seconds, elapsed=seconds)
        return Upload.of(lease, assignment["attempt"], outcome, payload), payload

    async def _upload(self):
        while True:
            await self._deliver(*await self._uploads.get())

    async def _deliver(self, lease, assignments, last):
        started = time.monotonic()
        if len(assignments) > 1:
            reply = await self._request(
                "PUT",
                f"/leases/{lease}/bundle",
                lambda: b"".join(pack(*self._result(lease, each)) for each in assignments),
            )
        else:
            upload, payload = self._result(lease, assignments[0])
            query = upload.outcome.model_dump(exclude={"failure"}) | {"sha256": upload.digest}
            path = f"/leases/{lease}/attempts/{upload.attempt}/result?{urlencode(query)}"
            reply = await self._request("PUT", path, lambda: payload)
        now = time.monotonic()
        self._tally.uploads += [(now, now - started)] * (reply or b"").count(b"taken")
        if last:
            self._held.remove(lease)

    async def _request(self, method, path, make_body):
        """Send a request until the server has time for it. A waiting host holds no body."""
        asked = False
        while True:
            kept = self._idle.popitem() if self._idle else None
            asking = method == "PUT" and not asked and time.monotonic() < self._ask_first_until
            request = (
                (f"/leases/{path.split('/')[2]}/bundle", bytes) if asking else (path, make_body)
            )
            try:
                if kept:
                    kept[1].cancel()
                reader, writer = kept[0] if kept else await self._connect(self._swarm.port)
                writer.write(self._message(method, request[0], request[1]()))
                status, headers = _parse_head(await reader.readuntil(b"\r\n\r\n"))
                answer = await reader.readexactly(int(headers["content-length"]))
            except (OSError, asyncio.IncompleteReadError):
                self._tally.errors += not kept
                await asyncio.sleep(0 if kept else 1)
                continue
            self._keep(reader, writer)
            if "retry-after" in headers:
                self._tally.asked_to_wait += 1
                if method == "PUT":
                    asked, self._ask_first_until = False, time.monotonic() + ASK_FIRST_SECONDS
                await asyncio.sleep(int(headers["retry-after"]))
                continue
            self._tally.errors += status not in (200, 404)
            if not (asked := asking):
                return answer if status == 200 else None

    def _message(self, method, path, body):
        return (
            f"{method} {API}{path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
            f"Authorization: Bearer {self.token}\r\n\r\n"
        ).encode() + body

    def _connect(self, port):
        return asyncio.open_connection("127.0.0.1", port, ssl=self._swarm.context)

    def _keep(self, reader, writer):
        """Keep a connection for the next request, until after the server has closed it."""
        self._idle[reader, writer] = asyncio.get_running_loop().call_later(
            35, self._idle.pop, (reader, writer)
        )


def _parse_head(head):
    line, *fields = head.decode().lower().strip().split("\r\n")
    return int(line.split()[1]), dict(field.split(": ", 1) for field in fields)
