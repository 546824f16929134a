"""Have a released emuherd leave half-done simulations in two workers' homes, and pack them.

Run it as `make.py` says. It writes VERSION-simulations.tar.xz beside itself, with the campaign and
a home for each kind of simulation. An archive is made once, and never changes.
"""

import socket
import subprocess
import tarfile
import tempfile
from pathlib import Path

from make import HERE, MATTER, blank, command, packed, run, wait_until

import emuherd

CAMPAIGN = f"""
title = "interrupted"
[design]
method = "sobol"
tiers = [1]
[training]
automatic = false
{MATTER}
[jobs.pm]
needs = ["camb"]
particles = 16
mesh = 32
steps = 300
realisations = 2
[jobs.treepm]
needs = ["camb"]
particles = 20
box = 30.0
steps = 60
bend = 0.3
twin = {{ particles = 16 }}
[observables]
linear_pk = {{}}
"""


def kill_at_a_checkpoint(campaign, home, kind):
    link = run("coordinator", "invite", campaign, "--trusted").splitlines()[-1]
    run("worker", "join", link, "--home", home, "--host-name", kind)
    (home / "preferences.toml").write_text(f'kinds = ["camb", "{kind}"]\ncheckpoint_seconds = 0\n')
    with subprocess.Popen(command("worker", "run", "--home", home, "--cores", 1)) as worker:
        try:
            wait_until(lambda: any(home.glob("shelf/*/checkpoint.npz")))
        finally:
            worker.kill()


def interrupt(work):
    campaign = work / "campaign"
    campaign.mkdir()
    (campaign / "campaign.toml").write_text(CAMPAIGN)
    run("coordinator", "submit", campaign)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    serve = command("coordinator", "serve", campaign, "--port", port, "--check-cores", 0)
    with subprocess.Popen(serve, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            for kind in ("pm", "treepm"):
                kill_at_a_checkpoint(campaign, work / kind, kind)
        finally:
            server.terminate()


def pack(work):
    blank(work / "campaign" / "server" / "server.json", "cookie_key")
    for membership in work.glob("*/membership.json"):
        blank(membership, "token", "queue_password")
    with tarfile.open(HERE / f"{emuherd.__version__}-simulations.tar.xz", "w:xz") as archive:
        for folder in sorted(work.iterdir()):
            archive.add(folder, folder.name, filter=packed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        interrupt(Path(folder))
        pack(Path(folder))
