"""A crowd of volunteers' hosts against one encrypted server, with the dashboard being read.

python benchmarks/load.py [--hosts 1000] [--offered 600] [--seconds 120] [--keep FOLDER]

Each result is as large as a CAMB run's, and is replicated and spot-checked as usual. The hosts run
on this machine too, and they and the spot checks sleep in place of computing. They arrive over the
length of a lease, and the count begins after twice that. Shared cores change speed, so a fixed loop
is timed beside each page.
"""

import asyncio
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import psutil
from harness import argument_parser, verdict
from swarm import PAGES, ServedSwarm

from emuherd_coordinator.scheduling.offers import longest_lease
from tests.campaigns import count
from tests.programs import Programs

LOOP = "sum(i * i for i in range(100_000))"


def watch(swarm, warm_up, seconds):
    """Read the dashboard every 2.5 s, as an open page does, while the hosts work."""
    time.sleep(warm_up)
    pages, loops, megabytes, started = [], [], [], time.monotonic()
    swarm.server.process.cpu_percent()
    psutil.cpu_times_percent()
    while time.monotonic() < started + seconds:
        pages.append(swarm.time_page(PAGES[len(pages) % len(PAGES)]))
        megabytes.append(swarm.megabytes())
        loops.append(timeit.timeit(LOOP, timer=time.thread_time, number=1))
        time.sleep(2.5)
    online = count(swarm.server.folder, "hosts", f"id > 1 AND seen_at + silence > {time.time()}")
    print(f"The server's process uses {swarm.server.process.cpu_percent() / 100:.2f} cores.")
    print(f"The fixed loop takes {1e3 * np.mean(loops):.1f} ms.")
    stolen = getattr(psutil.cpu_times_percent(), "steal", 0)
    print(f"Other virtual machines took {stolen:.1f}% of the processor's time.")
    return started, pages, max(megabytes), online


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--hosts", type=int, default=1000)
    parser.add_argument("--offered", type=float, default=600, help="Results a second.")
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    hosts, seconds, lease = arguments.hosts, arguments.seconds, longest_lease(arguments.hosts)
    with (
        tempfile.TemporaryDirectory() as temporary,
        Programs(arguments.keep or Path(temporary)) as programs,
    ):
        # Most tasks are computed twice. Leases shrink once fewer than four a host are left.
        tasks = int(arguments.offered * (seconds + 8 * lease) / 2)
        swarm = ServedSwarm(programs, hosts, tasks, hosts / arguments.offered)
        watching = asyncio.to_thread(watch, swarm, 2 * lease, seconds)
        started, pages, megabytes, online = asyncio.run(swarm.run_during(watching, lease))
    tally = swarm.tally
    taken, beats = (
        [took for at, took in events if started < at < started + seconds]
        for events in (tally.uploads, tally.heartbeats)
    )
    for name, times in ("An upload", taken), ("A heartbeat", beats), ("A page", pages):
        print(f"{name} takes {np.median(times):.2f} s, and at most {max(times):.2f} s.")
    print(f"Requests that were asked to wait: {tally.asked_to_wait}. That failed: {tally.errors}.")
    print(f"Connections to Redis that had to be made again: {tally.reconnections}.")
    rate, label = len(taken) / seconds, "Results a second; BOINC's server took about 100"
    if arguments.offered > 500:
        verdict(label, f"{rate:.0f}", "500", rate >= 500)
    else:
        print(f"It takes {rate:.0f} results a second. The target of 500 needs more to be offered.")
    verdict("Hosts online", online, str(hosts), online == hosts)
    verdict("Memory, with Redis and spot checks", f"{megabytes:.0f} MB", "1 GB", megabytes < 1000)
    verdict("The slowest page", f"{max(pages):.2f} s", "2 s", max(pages) < 2)


if __name__ == "__main__":
    main()
