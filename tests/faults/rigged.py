"""Run `emuherd` or `emuherd-worker` with the faults that can't be caused from outside.

python -m tests.faults.rigged CONTROLS PACKAGE ARGUMENT...

Files in the folder CONTROLS set its clock, kill it at a step of storing a result, or deafen its
consumer. The product's code runs unchanged around those.
"""

import os
import runpy
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import wraps
from pathlib import Path

#: Between these, a result is a draft, a file, a row that isn't committed, and not yet confirmed.
STORING_STEPS = ("drafted", "stored", "recorded", "committed")


def _follow_clock(controls):
    true, offset = time.time, [0.0]

    def read():
        with suppress(OSError, ValueError):
            offset[0] = float((controls / "clock").read_text())

    def keep_reading():
        while True:
            time.sleep(0.1)
            read()

    read()
    threading.Thread(target=keep_reading, daemon=True).start()
    time.time = lambda: true() + offset[0]


def _after(owner, name, act):
    original = getattr(owner, name)

    @wraps(original)
    def rigged(*arguments, **options):
        found = original(*arguments, **options)
        act(*arguments)
        return found

    setattr(owner, name, rigged)


def _rig_coordinator(controls):
    from emuherd_coordinator.ledger import results
    from emuherd_coordinator.results.intake import Intake
    from emuherd_coordinator.scheduling import scheduler
    from emuherd_coordinator.server import heartbeats
    from emuherd_coordinator.server.redis_server import PrivateRedis
    from emuherd_coordinator.storage.store import Store

    def die_if(step):
        with suppress(FileNotFoundError):
            (controls / step).unlink()
            os.kill(os.getpid(), signal.SIGKILL)

    def audit(event, arguments):
        if event == "os.rename" and str(arguments[1]).endswith(".safetensors"):
            die_if("drafted")

    scheduler._RETURN_GRACE = 1 / 60  # Restarts come so fast that no deadline would else count.
    heartbeats._LARGE_CROWD = 0  # So that results come in bundles too.
    sys.addaudithook(audit)
    _after(Store, "put_all", lambda *_: die_if("stored"))
    _after(results, "add_result", lambda *_: die_if("recorded"))
    for way_in in ("deliver", "deliver_bundle"):
        _after(Intake, way_in, lambda *_: die_if("committed"))
    _after(
        PrivateRedis,
        "__init__",
        lambda redis, *_: (controls / "password").write_text(redis.access.password),
    )


def _rig_worker(controls):
    """As a Celery worker that has reconnected, and takes nothing until it is started again."""
    from emuherd_worker.volunteer.consumer import Consumer

    def deafen(consumer, *_):
        record_heartbeat = consumer._on_lease
        consumer._on_lease = lambda lease: (
            None if (controls / "deaf").exists() else record_heartbeat(lease)
        )
        threading.Thread(target=restart_when_told, args=[consumer], daemon=True).start()

    def restart_when_told(consumer):
        while True:
            time.sleep(0.1)
            with suppress(FileNotFoundError):
                (controls / "restart").unlink()
                consumer.restart()

    _after(Consumer, "__init__", deafen)
    _after(Consumer, "restart", lambda *_: (controls / "deaf").unlink(missing_ok=True))


if __name__ == "__main__":
    _, folder, package, *rest = sys.argv
    _follow_clock(Path(folder))
    (_rig_worker if package == "emuherd_worker" else _rig_coordinator)(Path(folder))
    sys.argv = [package, *rest]
    runpy.run_module(package, run_name="__main__")
