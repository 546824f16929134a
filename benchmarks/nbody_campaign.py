"""Tier 1 of `mira-titan-pm` through `serve`, on two workers, one killed mid-simulation.

    python benchmarks/nbody_campaign.py FOLDER

It takes about 45 minutes, and goes on where it stopped. nbody_accuracy.py can then measure FOLDER.
"""

import tempfile
import time
from pathlib import Path

from harness import argument_parser

from emuherd_worker.volunteer.home import Home
from tests.campaigns import all_done, query
from tests.programs import Programs, wait_until

MEMORY_MB = {"small": 900, "large": 8000}


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    with tempfile.TemporaryDirectory() as scratch, Programs(Path(scratch)) as programs:
        if not folder.exists():
            programs.emuherd("init", folder, "--template", "mira-titan-pm")
        programs.emuherd("submit", folder, "--tier", 1)
        started, homes = time.monotonic(), {}
        programs.serve(folder)
        for name, megabytes in MEMORY_MB.items():
            homes[name] = programs.join(programs.invite(folder, "--trusted"), name)
            (homes[name] / "preferences.toml").write_text(f"memory_mb = {megabytes}\n")
        programs.work(homes["large"])
        kill_and_resume(programs, folder, homes["small"])
        wait_until(lambda: all_done(folder), 6 * 3600, pause=5)
        print(f"All tasks done after {(time.monotonic() - started) / 60:.0f} minutes.")
        print(programs.emuherd("train", folder, timeout=900).stdout)
        print(programs.emuherd("status", folder).stdout)
    for row in query(
        folder,
        "SELECT name, job, count(*), avg(seconds) FROM attempts JOIN hosts ON hosts.id = host_id "
        "JOIN tasks ON tasks.id = task_id WHERE attempts.state = 'delivered' GROUP BY 1, 2",
    ):
        print("{}: {} x {}, {:.1f} s each".format(*row))


def kill_and_resume(programs, folder, home):
    preferences = home / "preferences.toml"
    usual = preferences.read_text()
    preferences.write_text(f"{usual}checkpoint_seconds = 7\n")  # These runs are short.
    worker = programs.work(home)
    (lease,) = wait_until(Home(home).saved_simulations.leases, 1800)
    programs.kill(worker)
    preferences.write_text(usual)
    programs.work(home).says("Resuming")
    delivered = "SELECT seconds FROM attempts WHERE lease_id = ? AND state = 'delivered'"
    ((seconds,), *_) = wait_until(lambda: query(folder, delivered, lease), 600)
    print(f"The killed run was resumed, and delivered after {seconds:.1f} s more.", flush=True)


if __name__ == "__main__":
    main()
