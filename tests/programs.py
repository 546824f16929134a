"""Start the real commands as a user would, and end what was started."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from emuherd.jobs.kind import installed_kinds

_MODULES = {"emuherd": "emuherd_coordinator", "emuherd-worker": "emuherd_worker"}
ALLOW_TOYS = f"kinds = {installed_kinds()}\n"


def chromium():
    return next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )


def nginx():
    return shutil.which("nginx") or shutil.which("/usr/sbin/nginx")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=60, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Waited {seconds} s in vain."
        time.sleep(pause)
    return found


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@dataclass
class Started:
    process: psutil.Popen
    log: Path

    @property
    def output(self):
        return self.log.read_text()

    def says(self, text, seconds=60):
        def found():
            ended = self.process.poll() is not None
            assert text in self.output or not ended, self.output
            return text in self.output

        return wait_until(found, seconds)


@dataclass
class Server(Started):
    folder: Path

    @property
    def login_link(self):
        return self.output.split("Log in once with ")[1].split()[0]

    @property
    def url(self):
        return self.login_link.split("/login/")[0]


class Programs:
    def __init__(self, folder):
        self.folder = folder
        self._started = []
        self._descendants = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in reversed(self._started):
            self.kill(each)
        for process in self._descendants:
            with suppress(psutil.Error):
                process.kill()

    def logs(self):
        return "\n".join(f"--- {each.log.name}\n{each.output[-3000:]}" for each in self._started)

    def emuherd(self, *arguments, **options):
        return self.run("emuherd", *arguments, **options)

    def worker(self, *arguments, **options):
        return self.run("emuherd-worker", *arguments, **options)

    def run(self, program, *arguments, fails=False, timeout=120, **options):
        """A command that fails must do so without a traceback."""
        command = self._command(program, arguments)
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
        assert bool(done.returncode) == fails, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def status(self, folder):
        return json.loads(self.emuherd("status", folder, "--json").stdout)

    def start(self, program, *arguments, **environment):
        log = self.folder / f"{len(self._started)}-{Path(program).name}.log"
        with log.open("w") as output:
            process = psutil.Popen(
                self._command(program, arguments),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | environment,
                start_new_session=True,
            )
        self._started.append(Started(process, log))
        return self._started[-1]

    def kill(self, started):
        """As `kill -9` does: its children aren't told. They are ended when the test ends."""
        if started.process.poll() is None:
            with suppress(psutil.Error):
                self._descendants += started.process.children(recursive=True)
                started.process.kill()
            started.process.wait()

    def serve(self, folder, *options, port=None, **environment):
        fresh = not (folder / "server" / "server.json").exists()
        port = port or (fresh and free_port())
        ports = ["--port", port] if port else []
        started = self.start("emuherd", "serve", folder, *ports, *options, **environment)
        started.says("Log in once with")
        return Server(started.process, started.log, folder)

    def invite(self, folder, *options):
        return self.emuherd("invite", folder, *options).stdout.splitlines()[-1]

    def join(self, link, name, *options):
        home = self.folder / f"home-{name}"
        home.mkdir(exist_ok=True)
        if not (home / "preferences.toml").exists():  # The toy kinds are another package's.
            (home / "preferences.toml").write_text(ALLOW_TOYS)
        self.worker("join", link, "--home", home, "--host-name", name, *options)
        return home

    def work(self, home, *options, cores=1, **environment):
        return self.start(
            "emuherd-worker", "run", "--home", home, "--cores", cores, *options, **environment
        )

    def _command(self, program, arguments):
        start = [sys.executable, "-m", _MODULES[program]] if program in _MODULES else [program]
        return [*start, *map(str, arguments)]
