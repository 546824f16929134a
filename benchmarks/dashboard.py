"""Every page's time with 100,000 tasks and 1,000 hosts, beside the same page on a small campaign.

python benchmarks/dashboard.py

Tier 1 is computed and trained for real. The large ledger's history is then written in bulk: most
tasks done twice over, and some failed, disputed or still queued. The server is the real one.
"""

import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import urllib3
from harness import argument_parser, verdict

from emuherd.jobs.kind import installed_kinds
from emuherd_worker.execution.machine import abilities
from tests.campaigns import count, edit, query
from tests.programs import Programs

HISTORY = """
WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < 1001)
INSERT INTO volunteers (id, name, team) SELECT i, 'Name ' || i, 'Team ' || (i % 30) FROM n;
INSERT INTO hosts (id, volunteer_id, name, abilities, seen_at, credit, strikes)
    SELECT id, id, 'host-' || id, json_set(:abilities, '$.megabytes', 4000 + id), :now + 3600,
        id * 7 % 997, id % 100 = 0 FROM volunteers WHERE id > 1;
INSERT INTO records (host_id, job, delivered, streak)
    SELECT hosts.id, jobs.name, 80, 40 FROM hosts, jobs WHERE hosts.id > 1;
CREATE TEMP TABLE past AS
    SELECT 1000 + 2 * id + replica AS id, id AS task, job, 2 + (id + 500 * replica) % 1000 AS host,
        :now - 10 * (90000 - id) AS at
    FROM tasks, (SELECT 0 AS replica UNION SELECT 1) WHERE tier = 2 AND id <= 90000;
INSERT INTO leases SELECT id, host, 'closed', at, at, 2, at, 'cpu' FROM past;
INSERT INTO attempts SELECT id, id, task, host, 'delivered', at, at, 1.5, NULL, NULL FROM past;
INSERT INTO results (id, attempt_id, task_id, host_id, digest, standing, alone, credit, accepted_at)
    SELECT id, id, task, host, (SELECT digest FROM results WHERE task_id = 1 + (job != 'camb')),
        'accepted', 0, 1.5, at FROM past;
UPDATE tasks SET state = 'done', wants = NULL, result_id = 1000 + 2 * id,
    done_at = :now - 10 * (90000 - id) WHERE tier = 2 AND id <= 90000;
UPDATE tasks SET state = 'failed', result_id = NULL, done_at = NULL, reason = 'it broke'
    WHERE tier = 2 AND id <= 90000 AND point_id % 200 = 0;
INSERT INTO disputes SELECT id, result_id, result_id + 1, 'linear_pk', 0.01, 0 FROM tasks
    WHERE tier = 2 AND job = 'camb' AND state = 'done' AND point_id % 100 = 1
"""
PAGES = [
    "/", "/admin/", "/admin/design", "/admin/design?by=tier&after=20", "/admin/points/20",
    "/admin/hosts", "/admin/emulators", "/admin/emulators/1", "/admin/explorer", "/metrics",
    "/healthz", "/api/v1/progress", "/api/v1/status", "/api/v1/hosts", "/api/v1/points",
]  # fmt: skip


def timings(programs, folder, pages):
    """The median and the slowest of seven, in ms. The pause outlasts the public page's cache."""
    server = programs.serve(folder, "--check-cores", 0)
    cookie = urllib3.request("GET", server.login_link, redirect=False).headers["Set-Cookie"]
    times = {page: [] for page in pages}
    for _ in range(7):
        for page in pages:
            time.sleep(1 if page in ("/", "/metrics", "/api/v1/progress") else 0.05)
            started = time.perf_counter()
            reply = urllib3.request(
                "GET", server.url + page, headers={"Cookie": cookie.split(";")[0]}
            )
            times[page].append(1000 * (time.perf_counter() - started))
            assert reply.status == 200, page
    server.process.terminate()
    server.process.wait()
    return {page: (statistics.median(ms), max(ms)) for page, ms in times.items()}


def main():
    argument_parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as temporary, Programs(Path(temporary)) as programs:
        folder = Path(temporary) / "campaign"
        programs.emuherd("init", folder)
        edit(folder, '"lattice"', '"sobol"')
        edit(folder, "[26, 55, 101]", "[10, 49979]")
        edit(folder, "[observables]", "[training]\nautomatic = false\n[observables]")
        programs.emuherd("run", folder, timeout=3600)
        small = timings(programs, folder, PAGES)

        programs.emuherd("submit", folder, timeout=3600)
        values = {
            "now": time.time(),
            "abilities": abilities(1, 4000, 1000, installed_kinds()).model_dump_json(),
        }
        with closing(sqlite3.connect(folder / "ledger.sqlite")) as db, db:
            for statement in HISTORY.split(";"):
                db.execute(statement, values)
        ((dispute,),) = query(folder, "SELECT min(task_id) FROM disputes")
        large = timings(
            programs, folder, [*PAGES, "/admin/hosts/500", f"/admin/disputes/{dispute}"]
        )

        sizes = ", ".join(
            f"{count(folder, table):,} {table}" for table in ("tasks", "hosts", "results")
        )
        print(f"{sizes}\n{'ms':<36}{'62 tasks':>9}{'median':>9}{'slowest':>9}")
        for page, (median, slowest) in large.items():
            before = f"{small[page][0]:.0f}" if page in small else ""
            print(f"{page:<36}{before:>9}{median:>9.0f}{slowest:>9.0f}")
        slowest = max(ms[1] for ms in large.values())
        verdict("The slowest request to any page", f"{slowest:.0f} ms", "300 ms", slowest < 300)


if __name__ == "__main__":
    main()
