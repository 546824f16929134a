"""Have a released emuherd write small campaigns and a worker's home, and pack them for the tests.

Run it with the Python of an environment that has that release, and with Redis on the PATH:

    git worktree add ../release COMMIT && python -m venv ../old && ../old/bin/pip install ../release
    ../old/bin/python tests/releases/make.py

It writes VERSION.tar.xz beside itself. Each campaign there has an `expected.npz`, with what that
release predicted and collected. An archive is made once, and never changes.
"""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np

import emuherd

HERE = Path(__file__).resolve().parent
MATTER = """
[parameters]
omega_m = [0.13, 0.15]
sigma8 = [0.75, 0.85]
omega_b = 0.022
h = 0.7
ns = 0.96
w0 = -1.0
wa = 0.0
omega_nu = 0.0
[jobs.camb]
k = [0.01, 0.2]
z = [0.0, 0.2]
kmax = 5.0
"""
LINEAR = """
[jobs.analysis]
kind = "mass_function"
needs = ["camb"]
mass = [1e13, 1e14]
[observables]
linear_pk = {}
mass_function = {}
"""
PM = """
[jobs.pm]
needs = ["camb"]
particles = 64
mesh = 64
realisations = 2
[jobs.nonlinear]
needs = ["camb", "pm"]
[observables]
nonlinear_pk = {}
"""
HALOS = """
[jobs.treepm]
needs = ["camb"]
particles = 32
box = 48.0
steps = 30
bend = 0.1
[jobs.halos]
needs = ["camb", "treepm"]
[observables]
fof_mass_function = {}
"""
CMB = """
[parameters]
omch2 = [0.115, 0.125]
logA = [3.0, 3.1]
ombh2 = 0.0224
theta_MC_100 = 1.041
tau = 0.055
ns = 0.965
omk = 0.0
w = -1.0
mnu = 0.06
r = 0.0
[jobs.camb]
kind = "cmb"
lmax = 300
lens_potential_accuracy = 1.0
k = [0.01, 0.1]
z = [0.0, 0.5]
[observables]
tt = {}
te = { model = "polynomial" }
H0 = {}
"""
TOY = """
[parameters]
a = [0.0, 1.0]
b = [0.0, 1.0]
[jobs.toy]
[jobs.sum]
kind = "toy_total"
needs = ["toy"]
[observables]
curve = {}
total = {}
"""
DESIGN = '[design]\nmethod = "sobol"\ntiers = [8, 10]\n[training]\nautomatic = false\n'
#: Each release has the kinds that it brought. Its `linear` campaign is also served.
CAMPAIGNS = {
    "0.1.0": {},
    "0.2.0": {"cmb": CMB, "pm": MATTER + PM},
    "0.3.0": {"halos": MATTER + HALOS},
    "0.4.0": {"cmb": CMB.replace("r = 0.0\n", "r = 0.0\nnnu = 3.2\n"), "toy": TOY},
    "0.5.0": {"cmb": CMB, "halos": MATTER + HALOS, "toy": TOY},
}
#: Stands for each credential, so that an archive holds none.
NO_SECRET = "0" * 64


def command(program, *arguments):
    return [sys.executable, "-m", f"emuherd_{program}", *map(str, arguments)]


def run(program, *arguments):
    done = subprocess.run(command(program, *arguments), check=True, stdout=subprocess.PIPE)
    return done.stdout.decode()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def compute(folder, text):
    folder.mkdir()
    (folder / "campaign.toml").write_text(f'title = "{folder.name}"\n{DESIGN}{text}')
    run("coordinator", "run", folder, "--cores", 1)
    record(folder)


def import_table(folder):
    points = np.random.default_rng(0).random((20, 2))
    inputs, outputs = folder.parent / "in.csv", folder.parent / "out.csv"
    np.savetxt(inputs, points, delimiter=",", header="a,b", comments="")
    np.savetxt(outputs, np.exp(points @ [1.0, 0.3]), header="y", comments="")
    run("coordinator", "import", folder, inputs, outputs)
    inputs.unlink()
    outputs.unlink()
    record(folder)


def record(folder):
    emulator, expected = emuherd.load(folder), {}
    middle = {name: sum(each.range) / 2 for name, each in emulator.space.varied.items()}
    for name, predictor in emulator.items():
        expected |= {f"value/{name}": predictor(middle), f"std/{name}": predictor.std(middle)}

    def keep(name, item):
        if isinstance(item, h5py.Dataset) and name.startswith(("jobs/", "axes/")):
            expected[name] = item[()]

    with h5py.File(folder / "results.h5") as file:
        file.visititems(keep)
    np.savez(folder / "expected.npz", **expected)


def interrupt_a_volunteer(folder, home):
    """The server is stopped while a worker computes, whose result then waits in its outbox."""

    def claimed():
        with closing(sqlite3.connect(folder / "ledger.sqlite")) as db:
            return db.execute("SELECT 1 FROM leases WHERE state = 'claimed'").fetchone()

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    run("coordinator", "submit", folder, "--tier", 2)
    serve = command("coordinator", "serve", folder, "--port", port)
    with subprocess.Popen(serve, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            link = run("coordinator", "invite", folder, "--trusted").splitlines()[-1]
            run("worker", "join", link, "--home", home, "--host-name", "laptop")
            with subprocess.Popen(command("worker", "run", "--home", home, "--cores", 1)) as worker:
                try:
                    wait_until(claimed)
                    time.sleep(0.5)  # For the reply to reach the worker.
                    server.terminate()
                    wait_until(lambda: any(home.glob("outbox/*.result")))
                finally:
                    worker.terminate()
        finally:
            server.terminate()
    blank(folder / "server" / "server.json", "cookie_key")
    blank(home / "membership.json", "token", "queue_password")


def blank(path, *keys):
    def without_secrets(table):
        return table | dict.fromkeys(table.keys() & set(keys), NO_SECRET)

    stored = json.loads(path.read_text(), object_hook=without_secrets)
    path.write_text(json.dumps(stored, indent=2))


def packed(member):
    """Reports are large and nothing reads them. Redis's settings are written at each start."""
    name = Path(member.name).name
    if name.startswith((".", "redis.")) or name.endswith((".html", ".png")):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    version, work = emuherd.__version__, Path(tempfile.mkdtemp())
    for name, text in {"linear": MATTER + LINEAR, **CAMPAIGNS[version]}.items():
        if name == "toy":
            os.environ["PYTHONPATH"] = str(HERE.parent / "toy")
        compute(work / name, text)
        os.environ.pop("PYTHONPATH", None)
    if version in ("0.4.0", "0.5.0"):
        import_table(work / "imported")
    interrupt_a_volunteer(work / "linear", work / "home")
    with tarfile.open(HERE / f"{version}.tar.xz", "w:xz") as archive:
        for folder in sorted(work.iterdir()):
            archive.add(folder, folder.name, filter=packed)
    shutil.rmtree(work)


if __name__ == "__main__":
    main()
