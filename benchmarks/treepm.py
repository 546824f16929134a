"""The short-range force and the halo finder: their errors, their speed, and their convergence.

python benchmarks/treepm.py force steps friends replicas starts
python benchmarks/treepm.py convergence boxes  # 10 CPU minutes
python benchmarks/treepm.py twins --campaign FOLDER  # A tier of examples/nested_boxes.toml
"""

import cProfile
import os
import pstats
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import h5py
import numpy as np
from harness import argument_parser, verdict

import emuherd
from emuherd.jobs.simulations.treepm import HaloFinding, TreePmResolution
from emuherd_coordinator.results.replica_comparison import disagreement
from emuherd_worker import nbody, treepm
from emuherd_worker.halos import friends_of_friends
from emuherd_worker.nbody.devices.opening import open_device
from emuherd_worker.nbody.initial_conditions import particles
from emuherd_worker.nbody.initial_conditions.particles import Phases
from emuherd_worker.treepm import simulation
from emuherd_worker.treepm.simulation import TreePm
from tests.ewald import force_errors
from tests.reference import FIDUCIAL, scipy_groups
from tests.simulations import Graph, job

LINEAR = emuherd.load("mira-titan-linear")["linear_pk_cb"]
SPECTRUM = LINEAR.axes["k"], LINEAR(FIDUCIAL, z=0)
#: The template's finest resolution, in a smaller box.
FINEST = {"particles": 64, "box": 40.625}
K, Z = np.array([0.5, 1, 2, 5]), np.array([0, 1.0, 2.0])


@cache
def history(threads):
    """Each step's seconds, and the particles at a few of them."""
    seconds, kept = [], {}
    with open_device("cpu", threads) as cpu:
        run = TreePm(FIDUCIAL, TreePmResolution(**FINEST), Z[:1], cpu, HaloFinding())
        state = run.begin(*SPECTRUM, Phases(3))
        started = time.perf_counter()
        for step, _ in enumerate(run.evolve(state)):
            seconds.append(time.perf_counter() - started)
            if step in (10, 25, 60):
                kept[step] = state.position.copy()
            started = time.perf_counter()
    return np.array(seconds), kept


def force(_):
    """The force's error against Ewald's sum."""
    random = np.random.default_rng(0).random((3, 64**3), np.float32) * 128
    sets = {f"after step {step}": positions for step, positions in history(1)[1].items()}
    for name, position in ({"at random": random} | sets).items():
        rms = 100 * np.sqrt(np.mean(force_errors(position, 128, 0.16, 300) ** 2))
        verdict(f"Rms force error against Ewald, particles {name}", f"{rms:.2f}%", "1%", rms < 1)


def steps(_):
    """The time of a step as structure grows, and where it is spent."""
    treepm.simulate(FIDUCIAL, *SPECTRUM, particles=16, box=20, seed=1)  # To compile.
    one, two = history(1)[0], history(2)[0]
    for step in (2, 10, 20, 30, 40, 50, 58):
        print(f"Step {step}: {1e9 * one[step] / 64**3:.0f} ns a particle")
    print(f"In all {one.sum():.1f} s, and {one.sum() / two.sum():.2f} times faster on two cores")
    profile = cProfile.Profile()
    profile.runcall(history.__wrapped__, 1)
    pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(8)


def friends(_):
    """The friends-of-friends finder's speed, beside SciPy's k-d tree."""
    size = {"particles": 128, "seed": 1, "threads": 2}
    for name, box, run in (
        (
            "mesh",
            650,
            lambda: nbody.simulate(FIDUCIAL, *SPECTRUM, **size, box=650, mesh=256, steps=20),
        ),
        (
            "treepm",
            325,
            lambda: treepm.simulate(FIDUCIAL, *SPECTRUM, **size, box=325, steps=32, bend=0.1),
        ),
    ):
        position, times, counts = run().position, {"emuherd": [], "SciPy": []}, {}
        for _ in range(3):
            for who, find in {"emuherd": friends_of_friends, "SciPy": scipy_groups}.items():
                started = time.process_time()
                groups = find(position, box, 0.2 * (box / 128 if who == "SciPy" else 1))
                times[who].append(time.process_time() - started)
                counts[who] = len(np.unique(groups))
        seconds, scipy_seconds = (min(timings) for timings in times.values())
        label = f"128^3 from a {name} run: {seconds:.2f} s, and SciPy {scipy_seconds:.2f} s"
        verdict(
            label, f"{scipy_seconds / seconds:.1f} times", "5 times", scipy_seconds > 5 * seconds
        )
        print("    groups:", counts)


def near_k(k):
    """Weights for a mean around each of K."""
    weights = np.exp(-((np.log(k / K[:, None]) / 0.15) ** 2) / 2)
    return weights / weights.sum(axis=1, keepdims=True)


def convergence(_):
    """How finer steps or a smaller softening change the power and the halos' masses."""

    def run(**changes):
        result = treepm.simulate(
            FIDUCIAL, *SPECTRUM, **FINEST | changes, seed=3, redshifts=Z, threads=2
        )
        today = result.halos[result.halos["redshift"] == 0]
        return near_k(result.spectra.k) @ np.log(result.spectra.power), [
            np.sort(today[n])[::-1][:100] for n in ("fof_mass", "so_mass")
        ]

    power, masses = run()
    for changes in ({"steps": 120}, {"bend": 0.0125}, {"softening": 0.04, "bend": 0.025}):
        other, other_masses = run(**changes)
        shifts = 100 * np.log(np.divide(other_masses, masses)).mean(axis=1)
        print(changes, "moves the 100 largest halos' two masses by", shifts.round(1), "%")
        show(other - power)


def show(changes):
    for z, row in zip(Z, 100 * np.transpose(changes), strict=True):
        print(f"    z = {z:g}, k = {K.tolist()}:", " ".join(f"{change:+.1f}%" for change in row))


def starts(_):
    """What other ways to start a run do to its power at z = 2, in percent."""
    second_order = particles.displacements

    def log_power(z=49, point_masses=False, zeldovich=False):
        def displacements(field, device):
            first, second = second_order(field, device)
            return first, second * (not zeldovich)

        force = (lambda _: 1.0) if point_masses else simulation.discreteness_of
        with (
            patch.multiple(TreePm, a_start=1 / (1 + z), step_offset=0.02),
            patch.multiple(simulation, discreteness_of=force, _LARGEST_FIRST_GROWTH=1),
            patch.object(particles, "displacements", displacements),
        ):
            run = treepm.simulate(
                FIDUCIAL, *SPECTRUM, **FINEST, seed=3, final_z=2, steps=90
            ).spectra
        return np.log([run.power[np.abs(np.log(run.k / k)) < 0.22].mean() for k in K])

    ours = log_power()
    print(f"{'k =':<44}", K)
    for name, changes in {
        "Our force, from z = 199": {"z": 199},
        "Point masses, from z = 49": {"point_masses": True},
        "Point masses, from z = 127": {"point_masses": True, "z": 127},
        "Point masses, first order, from z = 99": {
            "point_masses": True,
            "z": 99,
            "zeldovich": True,
        },
    }.items():
        print(f"{name:<44}", (100 * (log_power(**changes) - ours)).round(1))


def boxes(options):
    """The medium box's resolution in smaller boxes: its power, and its ratio to its twin."""
    options.keep.mkdir(parents=True, exist_ok=True)
    graph, by_box = Graph(FIDUCIAL, options.keep), []
    for share, count in ((1, 4), (2, 8), (4, 32)):
        size = {"particles": 128 // share, "box": 162.5 / share}
        twin = {"twin": {"particles": 64 // share, "steps": 32}}
        box = job("treepm", graph.jobs["camb"], **graph.jobs["medium_box"].settings | size | twin)
        runs = [graph.result(box, realisation, threads=2) for realisation in range(count)]
        power, coarse = (np.array([r[f"{n}_pk_cb"] for r in runs]) for n in ("treepm", "twin"))
        weights = near_k(runs[0]["treepm_k"])
        scaled = power * runs[0]["treepm_k"][:, None] ** 1.5  # So that its slope matters little.
        by_box.append(
            [weights @ np.log(spectra)[..., [0, 3, 5]] for spectra in (scaled, power / coarse)]
        )
        for name, runs_of_box, first in zip(("power", "ratio"), by_box[-1], by_box[0], strict=True):
            print(f"{box.spec.box:g} Mpc against 162.5, {count} runs: the {name}; and its error")
            show(runs_of_box.mean(axis=0) - first.mean(axis=0))
            show(runs_of_box.std(axis=0, ddof=1) / np.sqrt(count))


def one_run(amplitude=1.0):
    """A run of the size of the template's medium box. A smaller one has a wider tolerance."""
    point, box = FIDUCIAL, job("treepm", job("camb"), particles=128, box=162.5, steps=45, bend=0.1)
    graph = Graph(point)
    graph["camb"]["wide_pk_cb"] *= amplitude
    return graph.compute(job("treepm", graph.jobs["camb"], **box.settings), threads=2), box.outputs


def replicas(_):
    """Rounding must pass the comparison of replicas, and a wrong run must not."""
    first, outputs = one_run()
    os.environ["NUMBA_CPU_NAME"] = "generic"  # No fused multiply-add, nor wide vectors.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        others = {"An older processor": pool.submit(one_run).result()[0]}
    del os.environ["NUMBA_CPU_NAME"]
    others["sigma8 0.5% higher"] = one_run(1.01)[0]
    for name, other in others.items():
        change = np.abs(other["treepm_pk_cb"] / first["treepm_pk_cb"] - 1)
        sizes = f"{change[first['treepm_k'] < 0.25].max():.1e}, {change.max():.1e}"
        agrees = not disagreement(
            first, other | {"treepm_linear_pk": first["treepm_linear_pk"]}, outputs
        )
        honest = name == "An older processor"
        wanted = "agrees" if honest else "caught"
        verdict(f"{name}: change to k = 0.25, and at all k", sizes, wanted, agrees == honest)


def twins(options):
    """Each box against its twin, over all the campaign's points."""
    with h5py.File(options.campaign / "results.h5") as file:
        for name in ("medium_box", "small_box"):
            runs = {
                key: dataset[:, 0]
                for key, dataset in file[f"jobs/{name}"].items()
                if dataset.ndim > 2
            }
            done = np.isfinite(runs["treepm_k"][:, 0])
            k, ratios = runs["treepm_k"][done][0], np.log(runs["treepm_pk_cb"] / runs["twin_pk_cb"])
            ratios = near_k(k) @ ratios[done][..., [0, 3, 5]]
            print(f"{name} over its twin at {done.sum()} points; and the scatter")
            show(ratios.mean(axis=0))
            show(ratios.std(axis=0))
            sizes = file[f"axes/{name}/fof_counts/particles"][:] - 0.5
            for kind in ("fof", "so"):
                fine, coarse = (
                    runs[f"{p}{kind}_counts"][done][..., :4].sum((0, 2)) for p in ("", "twin_")
                )
                mass_excess(kind, sizes, fine, coarse)


def mass_excess(kind, sizes, fine, coarse):
    """How much heavier the twin's halos are, at one abundance, than with 8 times the particles."""
    used, known = (sizes > 150) & (coarse > 100), fine > 0
    matched = np.exp(np.interp(-np.log(coarse[used]), -np.log(fine[known]), np.log(sizes[known])))
    excess, sizes = 8 * sizes[used] / matched - 1, sizes[used]
    height = np.average(excess * np.sqrt(sizes) / (1 - 8**-0.5), weights=coarse[used] / sizes)
    listed = ", ".join(f"{n:.0f}: {e:+.1%}" for n, e in zip(sizes[2::6], excess[2::6], strict=True))
    print(f"    {kind} masses by the twin's particles, {listed}; or {height:+.2f} / sqrt(N) in all")


def main():
    parts = {
        part.__name__: part
        for part in (force, steps, friends, convergence, starts, boxes, replicas, twins)
    }
    parser = argument_parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--campaign", type=Path)
    parser.add_argument("--keep", type=Path, default=Path("fiducial-runs"))
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
