"""A thousand volunteers' hosts against one encrypted server, with the dashboard being read.

python benchmarks/load.py [--hosts 1000] [--offered 230] [--seconds 120] [--keep FOLDER]

Each result is as large as a CAMB run's, and is replicated and spot-checked as usual. The hosts run
on this machine too. The first 120 s, in which they connect and do a lease, are not counted. Shared
cores change speed, so a fixed loop is timed beside each page.
"""

import asyncio
import ssl
import tempfile
import time
import timeit
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import urllib3
from harness import argument_parser, verdict
from swarm import SimulatedHost, Tally

from emuherd.protocol.messages import JoinRequest
from emuherd_coordinator.ledger.crowd import volunteers
from emuherd_coordinator.server.broker import queue_name
from emuherd_coordinator.server.identity import read_identity
from tests.campaigns import ABLE, NO_AUTOMATIC_TRAINING, Crowd
from tests.programs import Programs, free_port

WARM_UP = 120
LOOP = "sum(i * i for i in range(100_000))"
PAGES = ("/admin/", "/admin/hosts", "/admin/design", "/")


def admit(crowd, count):
    request = {"name": None, "team": None, "host_name": "host"}
    with crowd.folder.ledger.writing() as db:
        return [
            volunteers.admit(
                db, JoinRequest(invitation=secret, **request), crowd.now, open_joining=False
            )
            for _ in range(count)
            for _, secret in [volunteers.invite(db, None, crowd.now, trusted=False)]
        ]


def watch(server, seconds):
    """Read the dashboard while the hosts work.

    Return the pages' times, the fixed loop's times, the server's memory in MB with Redis and the
    spot checks, and the number of cores that it used.
    """
    pool, times, loops, memory = urllib3.PoolManager(cert_reqs="CERT_NONE"), [], [], 0
    cookie = pool.request("GET", server.login_link, redirect=False).headers["Set-Cookie"]
    time.sleep(WARM_UP)
    until = time.monotonic() + seconds
    server.process.cpu_percent()
    while (started := time.monotonic()) < until:
        page = PAGES[len(times) % len(PAGES)]
        assert (
            pool.request("GET", server.url + page, headers={"Cookie": cookie.split(";")[0]}).status
            == 200
        )
        times.append(time.monotonic() - started)
        with suppress(psutil.Error):
            family = [server.process, *server.process.children(recursive=True)]
            memory = max(memory, sum(process.memory_info().rss for process in family))
        loops.append(timeit.timeit(LOOP, timer=time.thread_time, number=1))
        time.sleep(2.5)  # As an open page refreshes.
    return times, loops, memory / 1e6, server.process.cpu_percent() / 100


async def swarm(server, hosts, task_seconds, seconds):
    running = [asyncio.create_task(host.run(task_seconds)) for host in hosts]
    measured = await asyncio.to_thread(watch, server, seconds)
    for task in running:
        assert not task.done(), task.exception()
    return measured


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--hosts", type=int, default=1000)
    parser.add_argument("--offered", type=float, default=230, help="Results a second.")
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    urllib3.disable_warnings()
    task_seconds = arguments.hosts / arguments.offered
    with (
        tempfile.TemporaryDirectory() as temporary,
        Programs(arguments.keep or Path(temporary)) as programs,
    ):
        tasks = int(arguments.offered * (WARM_UP + arguments.seconds + 300))
        job = f"stated_cost = {task_seconds}\nballast = 11_500"
        crowd = Crowd(
            programs.folder / "campaign",
            tiers=(tasks,),
            job=job,
            extra=NO_AUTOMATIC_TRAINING,
            alone=True,
        )
        admitted, ports = admit(crowd, arguments.hosts), (free_port(), free_port())
        server = programs.serve(
            crowd.path, "--public", "localhost", "--redis-port", ports[1], port=ports[0]
        )
        context, tally, prefix = (
            ssl.create_default_context(),
            Tally(),
            read_identity(crowd.path).prefix,
        )
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        hosts = [
            SimulatedHost(
                {
                    "token": admission.token,
                    "password": admission.queue_password,
                    "queue": queue_name(prefix, volunteers.digest(admission.queue_password)),
                },
                ABLE.model_dump(),
                ports,
                context,
                tally,
            )
            for admission in admitted
        ]
        started = time.monotonic() + WARM_UP
        pages, loops, megabytes, cores = asyncio.run(
            swarm(server, hosts, task_seconds, arguments.seconds)
        )
    taken = [took for at, took in tally.uploads if started < at < started + arguments.seconds]
    print(
        f"An upload takes {np.median(taken):.3f} s, and 99% under {np.quantile(taken, 0.99):.2f} s."
    )
    print(f"The server's process uses {cores:.2f} cores. Requests that failed: {tally.errors}.")
    print(f"The fixed loop takes {1e3 * np.mean(loops):.1f} ms.")
    rate = len(taken) / arguments.seconds
    verdict("Results a second; BOINC's server took about 100", f"{rate:.0f}", "200", rate >= 200)
    verdict("Memory, with Redis and spot checks", f"{megabytes:.0f} MB", "500 MB", megabytes < 500)
    verdict(
        "A page: the median, and the slowest",
        f"{np.median(pages):.2f}, {max(pages):.2f} s",
        "2.5 s",
        max(pages) < 2.5,
    )


if __name__ == "__main__":
    main()
