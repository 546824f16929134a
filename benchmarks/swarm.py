"""Many hosts in one process, that speak the real protocol over TLS and pretend to compute."""

import asyncio
import base64
import json
import random
import ssl
import time
from dataclasses import dataclass, field
from urllib.parse import urlencode

import harness  # noqa: F401
import toy_jobs

from emuherd.jobs import results
from emuherd.protocol.messages import API, HEARTBEAT_SECONDS
from emuherd.protocol.uploads import Upload, pack
from emuherd.protocol.work import Outcome

#: Hosts arrive over the length of a lease, as a crowd isn't in step.
ARRIVAL_SECONDS = 60


@dataclass
class Tally:
    """What all the hosts have delivered, and how many of their requests failed."""

    #: When each result was taken, and how long its upload took.
    uploads: list[tuple[float, float]] = field(default_factory=list)
    errors: int = 0


class SimulatedHost:
    """A volunteer's host that sleeps in place of computing, and uploads the toy job's results."""

    def __init__(self, credentials, abilities, ports, context: ssl.SSLContext, tally):
        self._credentials, self._abilities, self._ports = credentials, abilities, ports
        self._context, self._tally = context, tally
        self._idle, self._held, self._leases = [], set(), asyncio.Queue()
        self._uploads, self._bundling = asyncio.Queue(), False

    async def run(self, task_seconds):
        await asyncio.sleep(random.uniform(0, ARRIVAL_SECONDS))
        await asyncio.gather(
            self._send_heartbeats(), self._claim_leases(), self._work(task_seconds), self._upload()
        )

    async def _send_heartbeats(self):
        while True:
            beat = {"abilities": self._abilities, "held": list(self._held)}
            reply = await self._request("POST", "/heartbeat", json.dumps(beat).encode())
            reply = json.loads(reply or "{}")
            self._bundling = reply.get("gather", self._bundling)
            await asyncio.sleep(reply.get("pause", HEARTBEAT_SECONDS))

    async def _claim_leases(self):
        reader, writer = await asyncio.open_connection(
            "localhost", self._ports[1], ssl=self._context
        )
        queue, password = self._credentials["queue"], self._credentials["password"]
        writer.write(f"AUTH {queue} {password}\r\n".encode())
        await reader.readline()
        while True:
            writer.write(f"BRPOP {queue} 5\r\n".encode())
            if await reader.readline() == b"*2\r\n":
                message = json.loads([await reader.readline() for _ in range(4)][-1])
                lease = json.loads(base64.b64decode(message["body"]))[0][0]
                if claimed := await self._request("POST", f"/leases/{lease}/claim"):
                    self._held.add(lease)
                    self._leases.put_nowait(json.loads(claimed))

    async def _work(self, seconds):
        outcome = Outcome(seconds=seconds, elapsed=seconds)
        while lease := await self._leases.get():
            bundle = []
            for assignment in lease["assignments"]:
                await asyncio.sleep(seconds * random.uniform(0.5, 1.5))
                job = toy_jobs.Toy(**assignment["job"]["settings"])
                payload = results.encode(toy_jobs.run_toy(job, assignment["parameters"], {}))
                bundle.append(
                    (Upload.of(lease["id"], assignment["attempt"], outcome, payload), payload)
                )
                if not self._bundling or assignment is lease["assignments"][-1]:
                    self._uploads.put_nowait((bundle, assignment is lease["assignments"][-1]))
                    bundle = []

    async def _upload(self):
        while True:
            bundle, last = await self._uploads.get()
            (upload, body), started = bundle[0], time.monotonic()
            if len(bundle) > 1:
                path, body = "bundle", b"".join(pack(*item) for item in bundle)
            else:
                query = upload.outcome.model_dump(exclude={"failure"}) | {"sha256": upload.digest}
                path = f"attempts/{upload.attempt}/result?{urlencode(query)}"
            reply = await self._request("PUT", f"/leases/{upload.lease}/{path}", body) or b""
            now = time.monotonic()
            self._tally.uploads += [(now, now - started)] * reply.count(b"taken")
            if last:
                self._held.remove(upload.lease)

    async def _request(self, method, path, body=b""):
        """Send a request on an idle connection, or on a new one if the server has closed that."""
        head = (
            f"{method} {API}{path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
        )
        head += f"Authorization: Bearer {self._credentials['token']}\r\n\r\n"
        while True:
            kept = self._idle.pop() if self._idle else None
            try:
                reader, writer = kept or await asyncio.open_connection(
                    "localhost", self._ports[0], ssl=self._context
                )
                writer.write(head.encode() + body)
                headers = (await reader.readuntil(b"\r\n\r\n")).lower()
                answer = await reader.readexactly(
                    int(headers.split(b"content-length: ")[1].split()[0])
                )
            except (OSError, asyncio.IncompleteReadError):
                self._tally.errors += not kept
                await asyncio.sleep(0 if kept else 1)
                continue
            if b"connection: close" in headers:
                writer.close()
            else:
                self._idle.append((reader, writer))
            self._tally.errors += headers[9:12] not in (b"200", b"404")
            return answer if headers[9:12] == b"200" else None
