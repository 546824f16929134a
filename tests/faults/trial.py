"""A toy campaign under `serve`, with real workers, that is put through faults and then audited."""

import json
import os
import random
import resource
import shutil
import signal
import sqlite3
import sys
import time
from collections import Counter, deque
from contextlib import closing, suppress
from pathlib import Path

import psutil
import redis

import emuherd
from emuherd.protocol.messages import QueueAddress
from emuherd_coordinator.admin.backup import back_up
from emuherd_coordinator.points import submission
from emuherd_coordinator.server.broker import Broker
from emuherd_coordinator.server.identity import read_identity
from emuherd_coordinator.server.redis_server import RedisAccess
from emuherd_coordinator.storage.folder import Folder
from tests.campaigns import WALKS, count, query, toy_campaign
from tests.faults.audit import Audit
from tests.faults.network import INSIDE, OUTSIDE, Network
from tests.faults.rigged import STORING_STEPS
from tests.programs import ALLOW_TOYS, free_port, is_alive, wait_until

ROOT = Path(__file__).parents[2]
_DAY = 86_400
_POINTS_A_TIER = 8


class Trial:
    """Each method in FAULTS causes one, and returns False if there was nothing to do it to.

    Like systemd, it starts what has died. It mends nothing else.
    """

    def __init__(self, programs, seed, workers=3):
        self.programs, self.random = programs, random.Random(seed)
        tiers = range(_POINTS_A_TIER, 500 * _POINTS_A_TIER, _POINTS_A_TIER)
        jobs = WALKS.replace("realisations = 3", "realisations = 1\npause = 0.05")
        # A resumed walk ends elsewhere on purpose, so that its replicas may differ.
        jobs = jobs.replace("[jobs.mean]", "tolerance = 0.1\n[jobs.mean]")
        self.folder = toy_campaign(programs.folder / "campaign", tiers, "sleep = 0.1", jobs)
        self.ports = free_port(), free_port()
        self.network, self.audit = Network(self.ports), Audit(self.folder)
        self.caused, self.started, self._later, self._stifled = Counter(), {}, [], []
        self.feed()
        self._start("server")
        self.started["server"].says("Log in once with")
        self.workers = [f"w{number}" for number in range(workers)]
        for name in self.workers:
            trusted = ["--trusted"] * (name == "w0")
            home = programs.join(programs.invite(self.folder, *trusted), name)
            (home / "preferences.toml").write_text(f"{ALLOW_TOYS}checkpoint_seconds = 0\n")
            self._start(name)
        wait_until(lambda: count(self.folder, "results"))

    def run(self, faults, pause):
        """Each named fault is tried until it happens, with about `pause` seconds between."""
        waiting, patience = deque(faults), time.monotonic() + 300 + 10 * len(faults)
        while waiting:
            assert time.monotonic() < patience, f"There was never a chance for {set(waiting)}."
            if getattr(self, name := waiting.popleft())() is False:
                waiting.append(name)
                self._wait(0)
            else:
                self.caused[name] += 1
                self._wait(self.random.uniform(0.5, 1.5) * pause)

    def finish(self, seconds):
        """Returns how long the campaign took to end, once the faults had."""
        wait_until(lambda: self._tend() or not (self._later or self._is_rigged_to_die()), seconds)
        # Only a training finds the last damaged files.
        submission.submit_tier(Folder(self.folder), None, time.time())
        started = time.monotonic()
        wait_until(lambda: self._tend(feed=False) or self._is_finished(), seconds, pause=0.5)
        self.network.close()
        return time.monotonic() - started

    def kill_the_coordinator(self):
        self.programs.kill(self.started["server"])

    def kill_it_while_storing(self):
        step = STORING_STEPS[self.caused["kill_it_while_storing"] % len(STORING_STEPS)]
        return not self._is_rigged_to_die() and (self._controls("server") / step).touch()

    def kill_redis(self):
        return self._kill_child("server", "redis")

    def flush_redis(self):
        return self._tell_redis("FLUSHALL")

    def drop_redis_connections(self):
        return self._tell_redis("CLIENT", "KILL", "TYPE", "normal")

    def kill_a_worker(self):
        self.programs.kill(self.started[self._any_worker()])

    def kill_a_job(self):
        return self._kill_child(self._any_worker(), "python")

    def partition(self):
        self.network.partition(self.random.uniform(1, 4))

    def half_open_uploads(self):
        self.network.leave_half_open(self.ports[0])

    def half_open_queue(self):
        self.network.leave_half_open(self.ports[1])

    def slow_uploads(self):
        self.network.slow_down(self.random.uniform(2, 5))

    def sleep_past_the_deadline(self):
        family = self._family(name := self._any_worker())
        self._signal(family, signal.SIGSTOP)
        with closing(sqlite3.connect(self.folder / "ledger.sqlite", timeout=60)) as db, db:
            late = db.execute(
                "UPDATE leases SET deadline = 0 WHERE state = 'claimed' "
                "AND host_id = (SELECT id FROM hosts WHERE name = ?) RETURNING id",
                [name],
            ).fetchall()
        lost = f"state = 'lost' AND lease_id = '{late[0][0]}'" if late else None
        for _ in range(20 * bool(lost)):
            if not count(self.folder, "attempts", lost):
                self._wait(0.25)
        self._in(1 * bool(lost), lambda: self._signal(family, signal.SIGCONT))
        return bool(lost and count(self.folder, "attempts", lost))

    def wrong_clock_on_a_host(self):
        self._set_clock(self._any_worker(), self.random.uniform(-30, 30) * _DAY)

    def wrong_clock_on_the_coordinator(self):
        self._set_clock("server", self.random.choice([-2, 2]) * _DAY)
        self._in(4, lambda: self._set_clock("server", 0))

    def full_disk_on_a_host(self):
        self._fill_disk(self._any_worker())

    def full_disk_on_the_coordinator(self):
        self._fill_disk("server")

    def cut_off_a_checkpoint(self):
        return self._cut_off("shelf/*/checkpoint.npz")

    def cut_off_an_outbox_file(self):
        if not count(self.folder, "leases", "state = 'claimed'"):
            return False
        self.network.partition(1.5)  # So that results wait there.
        self._wait(1.2)
        found = self._cut_off("outbox/*.result")
        self._wait(0 if found else 5)
        return found

    def damage_a_result(self):
        digest = self.random.choice(query(self.folder, "SELECT digest FROM results"))[0]
        self.audit.damaged.add(digest)
        with (
            suppress(FileNotFoundError),
            (self.folder / "results" / f"{digest}.safetensors").open("r+b") as file,
        ):
            file.seek(-3, os.SEEK_END)
            file.write(b"bad")

    def restore_from_a_backup(self):
        self.audit.look()
        before = dict(self.audit.accepted)
        back_up(Folder(self.folder), copy := self.programs.folder / "backup")
        self._wait(2)
        self._signal(family := self._family("server"), signal.SIGKILL)
        wait_until(lambda: not any(map(is_alive, family)))
        shutil.rmtree(self.folder)
        copy.rename(self.folder)
        self.audit.accepted = before  # A backup knows nothing of what came after it.

    def deafen_a_consumer(self):
        (self._controls(self._any_worker()) / "deaf").touch()

    def deliver_a_lease_twice(self):
        running = query(
            self.folder,
            "SELECT queue_password, leases.id FROM leases JOIN hosts ON hosts.id = host_id "
            "WHERE leases.state = 'claimed' AND queue_password NOT NULL",
        )
        address = QueueAddress(host=None, port=self.ports[1], encrypted=True)
        access = RedisAccess(
            INSIDE,
            "coordinator",
            self._password(),
            {"ssl_cert_reqs": 0, "ssl_check_hostname": False},
            address,
        )
        with suppress(emuherd.EmuherdError):
            for password, lease in running:
                Broker(access, read_identity(self.folder).prefix).send(password, lease)
            return bool(running)
        return False

    def restart_the_consumer(self, name):
        (mark := self._controls(name) / "restart").touch()
        wait_until(lambda: not mark.exists())

    def _start(self, name):
        if name == "server":
            ports = ["--port", self.ports[0], "--redis-port", self.ports[1]]
            command = ["emuherd_coordinator", "serve", self.folder, *ports]
            command += ["--public", OUTSIDE, "--listen", INSIDE]
        else:
            command = ["emuherd_worker", "run", "--home", self._home(name), "--cores", 2]
        rigged = [sys.executable, "-m", "tests.faults.rigged", self._controls(name)]
        path = os.pathsep.join([str(ROOT), os.environ["PYTHONPATH"]])
        self.started[name] = self.programs.start(*rigged, *command, PYTHONPATH=path)

    def _tend(self, feed=True):
        for due, undo in [each for each in self._later if each[0] < time.monotonic()]:
            self._later.remove((due, undo))
            undo()
        for name, started in self.started.items():
            if (status := started.process.poll()) is not None:
                # On a full disk a server refuses to start, and its log can't take the reason.
                if not (status == 1 and name == "server" and started in self._stifled):
                    self.audit.note_exit(name, status, started.output)
                self._start(name)
        self.audit.look()
        if feed:
            self.feed()

    def feed(self):
        folder = Folder(self.folder)
        if count(self.folder, "tasks", "state IN ('queued', 'running')") < 3 * _POINTS_A_TIER:
            submission.submit_tier(folder, None, time.time())
        folder.ledger.close()

    def _is_rigged_to_die(self):
        return any((self._controls("server") / step).exists() for step in STORING_STEPS)

    def _is_finished(self):
        if count(self.folder, "tasks", "state IN ('queued', 'running')"):
            return False
        latest = query(
            self.folder, "SELECT summary FROM emulators WHERE NOT marked ORDER BY -version"
        )
        points = count(self.folder, "points", "role = 'training'")
        return (
            bool(latest)
            and json.loads(latest[0][0])["models"] == points
            and self.audit.files_are_whole()
        )

    def _wait(self, seconds):
        until = time.monotonic() + seconds
        wait_until(lambda: self._tend() or time.monotonic() > until, seconds + 120, pause=0.25)

    def _in(self, seconds, undo):
        self._later.append((time.monotonic() + seconds, undo))

    def _any_worker(self):
        return self.random.choice(self.workers)

    def _home(self, name):
        return self.programs.folder / f"home-{name}"

    def _controls(self, name):
        (folder := self.programs.folder / f"controls-{name}").mkdir(exist_ok=True)
        return folder

    def _password(self):
        return (self._controls("server") / "password").read_text()

    def _family(self, name):
        with suppress(psutil.Error):
            process = self.started[name].process
            return [process, *process.children(recursive=True)]
        return []

    def _signal(self, processes, number):
        for process in processes:
            with suppress(psutil.Error):
                process.send_signal(number)

    def _kill_child(self, name, program):
        with suppress(psutil.Error):
            found = [each for each in self._family(name)[1:] if program in each.name()]
            self._signal(found[:1], signal.SIGKILL)
            return bool(found)
        return False

    def _tell_redis(self, *command):
        with suppress(redis.RedisError):
            login = {"username": "coordinator", "password": self._password(), "retry": None}
            redis.Redis(
                INSIDE, self.ports[1], ssl=True, ssl_cert_reqs="none", **login
            ).execute_command(*command)
            return True
        return False

    def _set_clock(self, name, offset):
        (self._controls(name) / "clock").write_text(str(offset))

    def _fill_disk(self, name):
        """No file of the program's can grow, or be written anew."""

        def limit(size):
            for process in self._family(name):
                with suppress(psutil.Error):
                    process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        limit(0)
        if "Log in once" not in self.started[name].output:
            self._stifled.append(self.started[name])
        self._in(3, lambda: limit(resource.RLIM_INFINITY))

    def _cut_off(self, pattern):
        """While its worker is down, as after a power cut."""
        for name in self.workers:
            if any(self._home(name).glob(pattern)):
                self._signal(self._family(name), signal.SIGKILL)
                self.started[name].process.wait()
                for path in (paths := list(self._home(name).glob(pattern))):
                    os.truncate(path, path.stat().st_size // 2)
                return bool(paths)
        return False


_NO_FAULTS = ("run", "finish", "feed", "restart_the_consumer")
FAULTS = [name for name in vars(Trial) if name[0] != "_" and name not in _NO_FAULTS]
