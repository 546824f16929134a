"""What `emuherd run` adds to the time in CAMB, beside a bare process pool on the same points.

python benchmarks/coordination.py

Coordination is all the cores' time, from starting the command to its last result, that wasn't
spent in CAMB: starting up, the ledger, the store, the analysis jobs and idling at the end.
"""

import json
import multiprocessing
import tempfile
import time
from pathlib import Path

from harness import argument_parser, verdict

from emuherd.jobs.boltzmann.matter import CambJob
from emuherd_worker.execution.machine import core_count
from emuherd_worker.jobs import camb
from tests.campaigns import query
from tests.programs import Programs


def seconds_in_camb(point):
    started = time.process_time()
    camb.run(CambJob(), point, {})
    return time.process_time() - started


def main():
    argument_parser(__doc__).parse_args()
    cores = core_count()
    with tempfile.TemporaryDirectory() as temporary:
        folder, programs = Path(temporary) / "campaign", Programs(Path(temporary))
        programs.emuherd("init", folder)
        programs.emuherd("submit", folder, "--tier", 3)
        started = time.time()
        programs.emuherd("run", folder, timeout=3600)
        ended = time.time()
        ((computed, in_camb),) = query(
            folder,
            "SELECT max(ended_at), total(seconds * (job = 'camb')) "
            "FROM attempts JOIN tasks ON tasks.id = task_id",
        )
        points = [json.loads(row[0]) for row in query(folder, "SELECT parameters FROM points")]

    pool_started = time.time()
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        in_pool = sum(pool.map(seconds_in_camb, points, 1))
    bare = cores * (time.time() - pool_started) / in_pool - 1
    overhead = cores * (computed - started) / in_camb - 1
    print(f"{len(points)} points on {cores} cores: {in_camb:.0f} s in CAMB.")
    print(f"A bare pool adds {bare:.1%}.")
    print(f"Training and the report took {ended - computed:.0f} s more.")
    verdict("Coordination, of the time in CAMB", f"{overhead:.1%}", "5%", overhead < 0.05)


if __name__ == "__main__":
    main()
