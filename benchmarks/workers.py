"""How busy a volunteer's worker stays on CAMB tasks, beside `emuherd run`; and its idle memory.

python benchmarks/workers.py

The server is encrypted, and on this machine. The worker gets every core but one, which is left to
the server. Busy is the processor time spent in jobs, from the first lease to the last result.
"""

import tempfile
import time
from pathlib import Path

from harness import argument_parser, verdict

from emuherd_worker.execution.machine import core_count
from tests.campaigns import all_done, edit, query
from tests.programs import Programs, wait_until


def busy(folder, cores):
    ((seconds, first, last),) = query(
        folder,
        "SELECT total(attempts.seconds), min(offered_at), max(ended_at) "
        "FROM attempts JOIN leases ON leases.id = lease_id",
    )
    return seconds / cores / (last - first)


def campaign(programs, name):
    folder = programs.folder / name
    programs.emuherd("init", folder)
    edit(folder, "[observables]", "[training]\nautomatic = false\n[observables]")
    programs.emuherd("submit", folder)
    return folder


def main():
    argument_parser(__doc__).parse_args()
    cores = max(1, core_count() - 1)
    with tempfile.TemporaryDirectory() as temporary, Programs(Path(temporary)) as programs:
        local = campaign(programs, "local")
        programs.emuherd("run", local, "--cores", cores, timeout=3600)

        served = campaign(programs, "served")
        programs.serve(served, "--public", "localhost")
        worker = programs.work(
            programs.join(programs.invite(served, "--trusted"), "own"), cores=cores
        )
        wait_until(lambda: all_done(served), 3600, pause=2)
        time.sleep(10)
        family = [worker.process, *worker.process.children(recursive=True)]
        idle = sum(process.memory_info().rss for process in family) / 1e6

        print(
            f"'emuherd run' on the same {cores} cores is busy {busy(local, cores):.1%} of the time."
        )
        verdict(
            "The worker is busy", f"{busy(served, cores):.1%}", "95%", busy(served, cores) >= 0.95
        )
        verdict(
            "The idle worker, with its children, after working",
            f"{idle:.0f} MB",
            "100 MB",
            idle < 100,
        )


if __name__ == "__main__":
    main()
