"""How quickly, and in how much memory, each limit is refused; and what reconnecting costs a worker.

python benchmarks/limits.py [--reconnections 60]
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import urllib3
from harness import ROOT, argument_parser, verdict

from emuherd.protocol.messages import API
from emuherd_coordinator.points.submission import submit_tier
from emuherd_coordinator.storage.folder import Folder
from tests.campaigns import count
from tests.faults.trial import Trial
from tests.hosts import HandHost
from tests.programs import Programs, wait_until

CAP_MB = 100  # Beyond what the server has when it is idle.


def requests_past_limits(trial):
    server = trial.started["server"]
    server.folder = trial.folder
    host = HandHost(server, trial.programs.invite(trial.folder), "rude")
    lease = host.lease()
    upload = f"{API}/leases/{lease.id}/attempts/{lease.assignments[0].attempt}/result"
    cap = server.process.memory_info().data + CAP_MB * 10**6
    server.process.rlimit(psutil.RLIMIT_DATA, (cap, cap))

    def flood(path):
        return next(
            s for _ in range(400) if (s := host.request("POST", API + path, b"{}").status) == 429
        )

    terabyte = {"Content-Length": str(10**12)}
    for what, send in {
        "A result of a terabyte": lambda: host.request("PUT", upload, b"", **terabyte).status,
        "A message of a terabyte": lambda: (
            host.request("POST", f"{API}/heartbeat", b"", **terabyte).status
        ),
        "A result in chunks without end": lambda: (
            host.request("PUT", upload, (bytes(2**16) for _ in range(10**5))).status
        ),
        "A message nested 100,000 deep": lambda: (
            host.request("POST", f"{API}/heartbeat", b"[" * 10**5).status
        ),
        "A header of 1 MB": lambda: host.request("GET", "/", Padding="x" * 10**6).status,
        "Heartbeats without end": lambda: flood("/heartbeat"),
        "Bad joins without end": lambda: flood("/join"),
    }.items():
        started, answer = time.monotonic(), "hung up"
        with suppress(urllib3.exceptions.HTTPError):
            answer = send()
        print(f"{1e3 * (time.monotonic() - started):6.1f} ms  {what}: {answer}")
    assert host.request("GET", "/healthz").status == 200


def reconnect(trial, times):
    """Measure a worker's growth. Each time, its connections are cut and Celery restarts."""
    worker, sizes = trial.started["w0"].process, []
    for _ in range(times):
        trial.drop_redis_connections()
        time.sleep(0.5)
        trial.restart_the_consumer("w0")
        time.sleep(2)
        sizes.append((worker.memory_info().rss / 1e6, worker.num_threads(), worker.num_fds()))
    before = count(trial.folder, "results")
    trial.feed()
    wait_until(lambda: count(trial.folder, "results") > before)
    (early, *others), (late, *later) = sizes[times // 3], sizes[-1]
    print(
        f"Threads and open files: {others} after {times // 3} reconnections, {later} after {times}."
    )
    growth = 1e3 * (late - early) / (times - times // 3)
    verdict("A worker's growth for each reconnection", f"{growth:.0f} kB", "50 kB", growth < 50)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--reconnections", type=int, default=60)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, Programs(Path(temporary)) as programs:
        subprocess.run([sys.executable, "-m", "tests.limits", temporary], cwd=ROOT, check=True)
        trial = Trial(programs, seed=1, workers=1)
        reconnect(trial, arguments.reconnections)
        programs.kill(trial.started["w0"])  # It would take the tasks first.
        submit_tier(Folder(trial.folder), None, time.time())
        requests_past_limits(trial)


if __name__ == "__main__":
    main()
