"""What grows with a campaign's tasks, and with its hosts.

python benchmarks/growth.py [--tasks 10000,100000] [--hosts 1000,10000,100000] [--gpus]

Both drive the real ledger and scheduler in one process, by a simulated clock. With --gpus, the
tasks are simulations, and every host reports a GPU.
"""

import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil
from harness import argument_parser, verdict

from emuherd.protocol.messages import JoinRequest
from emuherd.protocol.work import GpuOffer
from emuherd_coordinator.ledger.crowd import hosts, volunteers
from tests.campaigns import ABLE, NO_AUTOMATIC_TRAINING, Crowd, gpu_walks

TIMED_TASKS = 3000
CHURN = 0.02  # The share of hosts that vanish in each step, and of new ones that come.


def command(*arguments):
    """Run an emuherd command, and return its seconds and its peak memory in MB."""
    started, peak = time.monotonic(), 0
    program = [sys.executable, "-m", "emuherd_coordinator", *map(str, arguments)]
    process = psutil.Popen(program, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0
    return time.monotonic() - started, peak / 1e6


def many_tasks(path, tasks):
    """A task's cost in ms, and the peak memory of collecting and training in MB."""
    training = f'{NO_AUTOMATIC_TRAINING}model = "polynomial"'
    crowd = Crowd(path, tiers=(tasks,), alone=True, job="ballast = 500", extra=training)
    host, ends = crowd.join(trusted=True, cores=8), []
    while assignments := crowd.assignments(host):
        for assignment in assignments:
            crowd.deliver(host, assignment)
            ends.append(time.process_time())
    first, last = ends[TIMED_TASKS] - ends[0], ends[-1] - ends[-1 - TIMED_TASKS]
    milliseconds = 1e3 * (first + last) / 2 / TIMED_TASKS
    costs = {name: command(name, path) for name in ("collect", "train")}
    listed = "; ".join(f"{name} {s:.0f} s, {mb:.0f} MB" for name, (s, mb) in costs.items())
    print(f"{tasks} tasks: {milliseconds:.2f} ms each; {listed}.")
    return milliseconds, max(mb for _, mb in costs.values())


def simulating_crowd(path, tasks):
    crowd = Crowd(path, tiers=(tasks // 60,), alone=True, extra=gpu_walks(60, stated_cost=3600))
    crowd.work(crowd.join(trusted=True, kinds={"toy": 1}))
    gpu = GpuOffer(name="Toy", megabytes=8000, overhead_megabytes=1000)
    return crowd, ABLE.model_copy(update={"kinds": {"toy_walk": 1}, "gpus": (gpu,)})


def many_hosts(path, count, gpus):
    """Time the scheduler with hour-long tasks. In each step, some hosts vanish with their tasks."""
    tasks = min(3 * count, 200_000)
    if gpus:
        crowd, able = simulating_crowd(path, tasks)
    else:
        crowd, able = Crowd(path, tiers=(tasks,), alone=True, job="stated_cost = 3600"), ABLE
    generator, spent, online = random.Random(0), defaultdict(list), []
    request = JoinRequest(invitation=None, name=None, team=None, host_name="host")

    @contextmanager
    def timing(what, times=1):
        started = time.perf_counter()
        yield
        spent[what].append((time.perf_counter() - started) / times)

    for step in range(8):
        crowd.now += 25
        generator.shuffle(online)
        del online[: int(CHURN * len(online))]
        with crowd.folder.ledger.writing() as db:
            while len(online) < count:
                online.append(volunteers.admit(db, request, crowd.now, open_joining=True).host)
            for host in online:
                hosts.note_contact(db, host, able, crowd.now)
        with timing("sweep"):
            crowd.scheduler.sweep()
        with timing("busy round" if step else "first round"):
            offers = crowd.scheduler.offer_leases()
        with crowd.folder.ledger.writing() as db:  # One claim at a time would take minutes.
            db.execute(
                "UPDATE leases SET state = 'claimed', claimed_at = ? WHERE state = 'offered'",
                [crowd.now],
            )
        with timing("idle round"):
            crowd.scheduler.offer_leases()
        with timing("heartbeat", len(heard := offers[:200]) or 1):
            for host, lease in heard:
                crowd.scheduler.record_heartbeat(host, able, {lease})
    means = {what: sum(seconds) / len(seconds) for what, seconds in spent.items()}
    listed = ", ".join(f"{what} {1e3 * seconds:.3g} ms" for what, seconds in means.items())
    print(f"{count} hosts: {listed}.")


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--tasks", default="10000,100000")
    parser.add_argument("--hosts", default="1000,10000,100000")
    parser.add_argument("--gpus", action="store_true")
    arguments = parser.parse_args()
    costs, crowds = [], partial(many_hosts, gpus=arguments.gpus)
    for measure, sizes in ((many_tasks, arguments.tasks), (crowds, arguments.hosts)):
        for size in filter(None, sizes.split(",")):
            with tempfile.TemporaryDirectory() as temporary:
                costs += filter(None, [measure(Path(temporary), int(size))])
    if costs:
        (small, _), (large, megabytes) = costs[0], costs[-1]
        verdict(
            "A task's cost, in the largest over the smallest",
            f"{large / small:.2f}",
            "1.2",
            large < 1.2 * small,
        )
        verdict(
            "Collecting and training, in the largest",
            f"{megabytes:.0f} MB",
            "500 MB",
            megabytes < 500,
        )


if __name__ == "__main__":
    main()
