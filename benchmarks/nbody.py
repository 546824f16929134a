"""The simulation's speed and memory, beside the bare FFTs and PySCo.

    python -m venv /tmp/pysco && /tmp/pysco/bin/pip install pysco-nbody==1.0.9
    python benchmarks/nbody.py --pysco /tmp/pysco/bin/python [--paper]

`--paper` adds one run of 512^3 on 1024^3, which needs 8 GB. Run it on an idle machine.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ducc0
import numpy as np
from harness import argument_parser, verdict

import emuherd
from emuherd.jobs.simulations.pm import PmJob
from emuherd_worker.nbody.devices.opening import open_device
from emuherd_worker.nbody.initial_conditions.particles import Phases
from emuherd_worker.nbody.simulation import Simulation
from tests.reference import FIDUCIAL

LINEAR = emuherd.load("mira-titan-linear")["linear_pk_cb"]
K, Z, PK = LINEAR.axes["k"], LINEAR.axes["z"], LINEAR(FIDUCIAL, z=0)
BOX, ROUNDS = 650.0, 5


def step_seconds(particles, threads):
    """The mean time of a step, over a run with 16 spectra, as a campaign makes it."""
    job = PmJob(particles=particles, mesh=2 * particles, box=BOX)
    with open_device("cpu", threads) as cpu:
        simulation = Simulation(FIDUCIAL, job, Z, cpu)
        state = simulation.begin(K, PK, Phases(1))
        begun = time.perf_counter()
        steps = len(list(simulation.evolve(state)))
        return (time.perf_counter() - begun) / steps


def bare_ffts():
    padded = np.zeros((256, 256, 258), np.float32)
    real, waves, seconds = padded[..., :256], padded.view(np.complex64), []
    for _ in range(11):
        started = time.perf_counter()
        ducc0.fft.r2c(real, out=waves)
        ducc0.fft.c2r(waves, lastsize=256, forward=False, out=real, allow_overwriting_input=True)
        seconds.append(time.perf_counter() - started)
    return np.mean(seconds[1:])


def pysco_step(python):
    with tempfile.TemporaryDirectory() as folder:
        h = FIDUCIAL["h"]
        np.savetxt(f"{folder}/pk.dat", np.column_stack([K / h, PK * h**3]))
        peer = [python, Path(__file__).with_name("pysco_peer.py"), folder, str(BOX * h)]
        done = subprocess.run(peer, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def in_fresh_process(particles, box, threads):
    """The peak memory in bytes of a user's whole program, with its imports and its emulator."""
    program = f"""
import pathlib, emuherd
from emuherd_worker.nbody import simulate
pk = emuherd.load("mira-titan-linear")["linear_pk_cb"]
simulate({FIDUCIAL}, pk.axes["k"], pk({FIDUCIAL}, z=0), particles={particles}, mesh={2 * particles},
         box={box}, steps=30, seed=1, threads={threads}, redshifts=pk.axes["z"])
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""
    started = time.perf_counter()
    peak = 1024 * int(subprocess.check_output([sys.executable, "-c", program]))
    seconds = time.perf_counter() - started
    job = PmJob(particles=particles, mesh=2 * particles, box=box)
    print(
        f"{particles}^3 on {2 * particles}^3, {threads} thread(s): {seconds:.0f} s and "
        f"{peak / 1e6:.0f} MB; predicted {job.cost():.0f} s on one, and {job.memory()} MB"
    )
    return peak


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--pysco", required=True, help="A Python that has PySCo.")
    parser.add_argument("--paper", action="store_true")
    options = parser.parse_args()

    step_seconds(16, 1)  # Compiles.
    rounds = [(bare_ffts(), *(step_seconds(128, n) for n in (1, 2))) for _ in range(ROUNDS)]
    ffts, one, two = np.median(rounds, axis=0)
    peer = pysco_step(options.pysco)
    print(f"128^3 on 256^3, seconds a step: emuherd {one:.3f}, on two cores {two:.3f}, ", end="")
    print(f"the two FFTs {ffts:.3f}, PySCo {peer['step']:.3f} over {peer['steps']} steps")
    print("Two cores over one, round by round:", *(f"{a / b:.2f}" for _, a, b in rounds))
    verdict("Times faster than PySCo", f"{peer['step'] / one:.1f}", 5, peer["step"] >= 5 * one)
    verdict("A step over the two FFTs", f"{one / ffts:.2f}", 2, one <= 2 * ffts)
    verdict("Two cores over one", f"{one / two:.2f}", 1.7, one >= 1.7 * two)
    per_particle = in_fresh_process(256, BOX, 1) / 256**3
    verdict(
        "Bytes a particle at 256^3, the whole process",
        f"{per_particle:.1f}",
        70,
        per_particle <= 70,
    )
    if options.paper:
        peak = in_fresh_process(512, 1300, 2) / 1e9
        verdict("The paper's run", f"{peak:.2f} GB", "9 GB", peak < 9)


if __name__ == "__main__":
    main()
