"""The CPU time of each way to predict beside plain Python, on a usual input and on a large one.

python benchmarks/interfaces.py [cobaya] [predict] [sensitivity] [calibrate] [dashboard]
    [--data FOLDER]

A large input has ten times the points, values or redshifts. Commands run in a process of their own,
so their times include start-up, and their peak memory is given too. The folder of data is the one
that the tests take, with Planck's and DESI's likelihoods. To time another release, run this file
with the Python that has that release installed.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import argument_parser

# isort: split
import numpy as np
import psutil
import tomlkit
import urllib3
from cobaya.model import get_model
from threadpoolctl import threadpool_limits

import emuherd
from emuherd.prediction.loading import EMULATOR_FILE
from emuherd_coordinator.running import train_emulator
from emuherd_coordinator.starting.importing import ImportOptions, import_results
from emuherd_coordinator.storage.folder import Folder
from tests.campaigns import unwatched
from tests.programs import Programs
from tests.reference import MASSIVE, PLANCK

THEORY = "emuherd.cobaya.EmulatorTheory"
LINEAR, NONLINEAR = "mira-titan-linear", "mira-titan-nonlinear"
CAMBS = {"H0": 68, "ombh2": 0.0224, "omch2": 0.118, "As": 2.05e-9, "ns": 0.96, "mnu": 0.1}
STEPS = 300  # Of a chain.
#: Runs a command, and prints its CPU seconds and its peak memory in kB. Linux counts the parent's
#: memory in a child's peak, so the parent is this small program.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def report(what, seconds, megabytes=None):
    print(f"{what:<68}{seconds:>10.3g}{f'{megabytes:.0f}' if megabytes else '':>8}", flush=True)


def timed(what, call, arguments, clock=time.process_time):
    """Report the mean CPU time of a call with each argument."""
    started = clock()
    for argument in arguments:
        call(argument)
    report(what, (clock() - started) / len(arguments))


def command(what, folder, *arguments):
    program = [sys.executable, "-m", "emuherd_coordinator", *map(str, arguments)]
    done = subprocess.run(
        [sys.executable, "-c", METER, *program], cwd=folder, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(done.stderr)
    seconds, kilobytes = map(float, done.stdout.split())
    report(what, seconds, kilobytes / 1024)


def pairs(point):
    return [f"{name}={value}" for name, value in point.items()]


def save_table(path, columns):
    np.savetxt(path, np.column_stack(list(columns.values())), "%.10g", header=" ".join(columns))


def random_points(emulator, count):
    points = emuherd.load(emulator).space.sample(count, seed=1)
    return {name: np.array([point[name] for point in points]) for name in points[0]}


def chain(what, theory, likelihood, centre, others, **info):
    """Time Cobaya's log-posterior at new points near the centre."""
    params = {name: {"prior": [-1e3, 1e3]} for name in centre} | others
    info |= {"theory": {THEORY: theory}, "likelihood": likelihood, "params": params, "debug": 40}
    model, random = get_model(info), np.random.default_rng(1)
    points = [
        {name: value * random.normal(1, 1e-4) for name, value in centre.items()}
        for _ in range(STEPS + 1)
    ]
    assert np.isfinite(model.logposterior(points.pop()).logpost)
    timed(f"Cobaya, a step: {what}", model.logposterior, points)


def power_likelihood(getter, z):
    """A likelihood that only reads P(k) and the distances, as one for cosmic shear would."""

    def loglike(_self):
        getattr(_self.provider, f"get_{getter}")()
        return -1e-9 * _self.provider.get_comoving_radial_distance(z).sum()

    needs = {getter: {"z": z, "k_max": 5}, "comoving_radial_distance": {"z": z}}
    return {"power": {"external": loglike, "requires": needs}}


def cobaya(folder, data):
    likelihoods = {
        "planck_2018_highl_plik.TTTEEE_lite_native": None,
        "emuherd.cobaya.PlanckLowEll": {"path": str(data / "planck-low-ell")},
        "bao.desi_dr2": None,
    }
    others = {"A_planck": 1, "H0": None, "omegam": None, "sigma8": None}
    for name, centre in (("planck", PLANCK), ("pico", PLANCK | {"omk": 1e-3, "w": -0.98})):
        what, packages = f"plik-lite, low ell and BAO, {name}", str(data / "cobaya")
        chain(what, {"emulator": name}, likelihoods, centre, others, packages_path=packages)
    theory = {"emulator": NONLINEAR, "extra_args": {"num_massive_neutrinos": 3}}
    for getter, count in (("Pk_grid", 10), ("Pk_grid", 100), ("Pk_interpolator", 10)):
        likelihood = power_likelihood(getter, np.linspace(0, 2, count))
        chain(f"nonlinear {getter} at {count} redshifts", theory, likelihood, CAMBS, {})


def predict(folder, data):
    command("predict: P(k) at one point", folder, "predict", LINEAR, "linear_pk", *pairs(MASSIVE))
    for emulator, asked, counts in (
        (LINEAR, ["rdrag"], (3000, 30_000)),
        (NONLINEAR, ["nonlinear_pk", "--z", 0.5], (200, 2000)),
        ("pico", ["tt"], (30, 300)),
    ):
        for count in counts:
            save_table(folder / "points.txt", random_points(emulator, count))
            what = f"predict --points: {asked[0]} at {count:,} points"
            command(what, folder, "predict", emulator, *asked, "--points", "points.txt")


def sensitivity(folder, data):
    for samples in (2048, 32_768):  # Ten times as many are rounded up to this.
        what = f"sensitivity: linear_pk, {samples:,} samples"
        command(what, folder, "sensitivity", LINEAR, "linear_pk", "--samples", samples)


def calibrate(folder, data):
    pk, random = emuherd.load(LINEAR)["linear_pk"], np.random.default_rng(1)
    priors = [*pairs({name: MASSIVE[name] for name in ("w0", "wa", "h")})]
    priors += [f"omega_b={MASSIVE['omega_b']}+-0.0002", "--z", 0.5, "--bin-width", 0, "--force"]
    for count in (40, 400):
        power = pk(MASSIVE, k=(k := np.geomspace(0.01, 0.5, count)), z=0.5)
        noisy = power * random.normal(1, 0.01, count)
        save_table(folder / "mock.txt", {"k": k, "linear_pk": noisy, "std": 0.01 * power})
        what = f"calibrate: linear_pk, {count} values, 5 free parameters"
        command(what, folder, "calibrate", LINEAR, "linear_pk", "mock.txt", *priors)


def dashboard(folder, data):
    """A small imported campaign with the same parameters shows each ready-made emulator."""
    for emulator, observable in ((LINEAR, "linear_pk"), ("pico", "tt")):
        points, campaign = random_points(emulator, 30), folder / emulator
        save_table(folder / "points.txt", points)
        save_table(folder / "outputs.txt", {"total": sum(points.values())})
        tables = folder / "points.txt", folder / "outputs.txt"
        options = ImportOptions(*tables, None, (), {}, {}, False, None)
        import_results(campaign, options, unwatched, unwatched)
        # Or the server would notice the other file, and train a version to replace it.
        settings = tomlkit.parse((campaign / "campaign.toml").read_text())
        settings.setdefault("training", {})["automatic"] = False
        (campaign / "campaign.toml").write_text(tomlkit.dumps(settings))
        train_emulator(Folder(campaign), unwatched)
        emuherd.load(emulator).save(Folder(campaign).version_folder(1) / EMULATOR_FILE)
        with Programs(folder) as programs:
            time_pages(programs.serve(campaign, "--check-cores", 0), observable)


def time_pages(server, observable):
    cookie = urllib3.request("GET", server.login_link, redirect=False).headers["Set-Cookie"]

    def get(page):
        address, headers = f"{server.url}/admin/{page}", {"Cookie": cookie.split(";")[0]}
        reply = urllib3.request("GET", address, headers=headers, timeout=600)
        assert reply.status == 200, reply.data

    def clock():
        return sum(psutil.Process(server.process.pid).cpu_times()[:2])

    explorer = f"explorer?observable={observable}&p.ns="
    get(f"{explorer}0.96")
    pages = [f"{explorer}{0.94 + n / 1000}" for n in range(30)]
    timed(f"The explorer: {observable}", get, pages, clock)
    page = f"sensitivity?observable={observable}"
    timed(f"The sensitivity page: {observable}", get, [page], clock)


def main():
    parts = {part.__name__: part for part in (cobaya, predict, sensitivity, calibrate, dashboard)}
    parser = argument_parser(__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--data", type=Path, default=os.getenv("EMUHERD_TEST_DATA"))
    options = parser.parse_args()
    chosen = options.parts or list(parts)
    if not set(chosen) <= set(parts):
        parser.error(f"choose from {', '.join(parts)}")
    if "cobaya" in chosen and not options.data:
        parser.error("Cobaya's likelihoods need --data")
    print(f"{f'emuherd {emuherd.__version__}':<68}{'CPU s':>10}{'MB':>8}")
    with tempfile.TemporaryDirectory() as temporary, threadpool_limits(1):
        for name in chosen:
            parts[name](Path(temporary), options.data)


if __name__ == "__main__":
    main()
