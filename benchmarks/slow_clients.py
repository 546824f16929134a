"""Pages and heartbeats on an encrypted server that has thousands of slow or silent connections.

python benchmarks/slow_clients.py [--connections 2000] [--seconds 60]

There are four kinds, in equal numbers: those that send nothing, that are silent after the TLS
handshake, that send their headers at a byte a second, and that upload a bundle at 1 kB/s. Each is
opened again when the server closes it. Meanwhile 50 hosts work, and a page is read every 0.5 s.
"""

import asyncio
import random
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from harness import argument_parser, verdict
from swarm import PAGES, ServedSwarm

from emuherd.protocol.messages import API
from tests.programs import Programs

WORKING_HOSTS = 50
OPENING_SECONDS = 15


class SlowClients:
    """Holds the connections open, and counts those that are."""

    def __init__(self, swarm, tokens):
        self._swarm, self._tokens, self.open = swarm, tokens, 0

    async def hold(self, number):
        kind = number % 4
        upload = (
            f"PUT {API}/leases/{'0' * 32}/bundle HTTP/1.1\r\nHost: localhost\r\n"
            f"Authorization: Bearer {self._tokens[number // 4]}\r\nContent-Length: 1900000\r\n\r\n"
        )
        first, each_second = [("", ""), ("", ""), ("GET /", "x"), (upload, "x" * 1000)][kind]
        await asyncio.sleep(random.uniform(0, OPENING_SECONDS))
        while True:
            reader, writer = await asyncio.open_connection(
                "127.0.0.1", self._swarm.port, ssl=self._swarm.context if kind else None
            )
            self.open += 1
            writer.write(first.encode())
            ending = asyncio.create_task(reader.read(100))
            while not (await asyncio.wait([ending], timeout=1))[0]:
                writer.write(each_second.encode())
            with suppress(OSError):
                assert not ending.result(), "A slow client was answered, so it held nothing."
            self.open -= 1
            writer.close()


async def watch(swarm, slow, connections, seconds):
    holding = [asyncio.create_task(slow.hold(number)) for number in range(connections)]
    await asyncio.sleep(OPENING_SECONDS + 2)
    pages, counts, megabytes, started = [], [], [], time.monotonic()
    while time.monotonic() < started + seconds:
        pages.append(await asyncio.to_thread(swarm.time_page, PAGES[len(pages) % len(PAGES)]))
        counts.append(slow.open)
        megabytes.append(swarm.megabytes())
        await asyncio.sleep(0.5)
    for task in holding:
        assert not task.done(), task.exception()
    print(f"{min(counts)} to {max(counts)} were open, and the server took {max(megabytes):.0f} MB.")
    return pages, [took for at, took in swarm.tally.heartbeats if at > started]


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--connections", type=int, default=2000)
    parser.add_argument("--seconds", type=int, default=60)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, Programs(Path(temporary)) as programs:
        swarm = ServedSwarm(programs, WORKING_HOSTS + arguments.connections // 4 + 1, 10_000, 4)
        slow = SlowClients(swarm, [host.token for host in swarm.hosts[WORKING_HOSTS:]])
        del swarm.hosts[WORKING_HOSTS:]
        watching = watch(swarm, slow, arguments.connections, arguments.seconds)
        pages, beats = asyncio.run(swarm.run_during(watching, OPENING_SECONDS))
    for name, times in ("pages", pages), ("heartbeats", beats):
        figure = f"{np.median(times):.3f}, {max(times):.2f} s"
        verdict(f"The median and slowest of {len(times)} {name}", figure, "1 s", max(times) < 1)
    verdict("The hosts' requests that failed", swarm.tally.errors, "0", not swarm.tally.errors)


if __name__ == "__main__":
    main()
