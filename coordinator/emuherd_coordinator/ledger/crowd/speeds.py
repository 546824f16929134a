"""How fast each host is at each kind of job, on its processor and on a GPU.

A speed is relative to the core that job costs are stated for.
"""

import json
from collections import defaultdict
from collections.abc import Collection
from statistics import median_low

from emuherd.jobs.simulations.devices import DeviceName
from emuherd_coordinator.ledger.crowd.hosts import Host
from emuherd_coordinator.ledger.database import Db
from emuherd_coordinator.ledger.jobs import PinnedJob

#: One host's speeds, by kind of job and device.
Speeds = dict[tuple[str, DeviceName], float]

_SLOWEST = 0.01
_FASTEST: dict[DeviceName, float] = {"cpu": 20.0, "cuda": 2000.0}
#: The weight of one measurement in a moving average.
_WEIGHT = 0.3


def note_speed(db: Db, host_id: int, kind: str, device: DeviceName, speed: float) -> None:
    """Add one measurement to a host's moving averages.

    The host's own `speed` follows its processor alone, and is where each kind's starts from.
    """
    speed = min(max(speed, _SLOWEST), _FASTEST[device])
    first = speed
    if device == "cpu":
        query = "UPDATE hosts SET speed = speed + ? * (? - speed) WHERE id = ?"
        db.execute(query, [_WEIGHT, speed, host_id])
        (first,) = db.execute("SELECT speed FROM hosts WHERE id = ?", [host_id]).fetchone()
    db.execute(
        "INSERT INTO speeds VALUES (?, ?, ?, ?) "
        "ON CONFLICT (host_id, kind, device) DO UPDATE SET speed = speed + ? * (? - speed)",
        [host_id, kind, device, first, _WEIGHT, speed],
    )


def speeds_of(db: Db, host_ids: Collection[int]) -> defaultdict[int, Speeds]:
    """The speeds that have been measured of these hosts, by host."""
    speeds: defaultdict[int, Speeds] = defaultdict(dict)
    for host_id, kind, device, speed in db.execute(
        "SELECT * FROM speeds WHERE host_id IN (SELECT value FROM json_each(?))",
        [json.dumps(list(host_ids))],
    ):
        speeds[host_id][kind, device] = speed
    return speeds


def typical_gpu_speeds(db: Db) -> dict[str, float]:
    """For each kind of job that a GPU has run, the median speed among the hosts' GPUs."""
    by_kind = defaultdict(list)
    for kind, speed in db.execute("SELECT kind, speed FROM speeds WHERE device = 'cuda'"):
        by_kind[kind].append(speed)
    return {kind: median_low(speeds) for kind, speeds in by_kind.items()}


def speed_of_gpus_at_work(db: Db, name: str, job: PinnedJob, now: float, most: int) -> float:
    """Add up the speeds of the GPUs that hold a task of this job and aren't late.

    It looks at up to `most` hosts. Of each, it counts one GPU for a lease, while it has any.
    """
    query = """
        SELECT hosts.*, speeds.speed AS gpu_speed, held FROM (
            SELECT leases.host_id AS holder, count(DISTINCT leases.id) AS held
            FROM leases INDEXED BY leases_on_gpus
            CROSS JOIN attempts ON lease_id = leases.id CROSS JOIN tasks ON tasks.id = task_id
            WHERE leases.state != 'closed' AND leases.device = 'cuda'
            AND +attempts.state = 'open' AND due > :now AND job = :job GROUP BY 1 LIMIT :most
        ) CROSS JOIN hosts ON hosts.id = holder
        CROSS JOIN speeds ON host_id = holder AND kind = :kind AND device = 'cuda'
    """
    rows = db.execute(query, {"job": name, "kind": job.job.kind, "now": now, "most": most})
    return sum(
        row["gpu_speed"] * min(row["held"], abilities.gpu_slots([job.job]))
        for row in rows
        if (abilities := Host.from_row(row, now).abilities)
    )
