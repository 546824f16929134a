"""Revision 1 of `pm` and `treepm`, and of their analyses `nonlinear` and `halos`."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from emuherd.observables import Axis
from emuherd_coordinator.campaign.description import JobDescription, StoredOutput
from emuherd_coordinator.ledger.migrations.first_revisions.matter import PARAMETERS
from emuherd_coordinator.ledger.migrations.first_revisions.stored import (
    StoredJob,
    integer_axis,
    k_axis,
    mass_axis,
    output,
    six_digits,
    z_axis,
)

_Run = Mapping[str, Any]
_CATALOGUE = (
    ("redshift", ""),
    *((name, "Mpc") for name in "xyz"),
    *((f"v{name}", "km/s") for name in "xyz"),
    *(("fof_mass", "Msun"), ("so_mass", "Msun"), ("concentration", ""), ("particles", "")),
)


def pm(job: StoredJob) -> JobDescription:
    """Describe a `pm` job."""
    run, z = job.settings, job.input_axes("wide_pk_cb")[1]
    particles, mesh = run["particles"], run["mesh"]
    k = _shells(run, range(1, min(mesh // 4, (particles - 1) // 2) + 1))
    power = "Power of cold matter and baryons in one realisation, in shells of k"
    linear = "Power of its linear field, grown alike at all k"
    outputs = [
        output("pm_pk_cb", power, "Mpc^3", [k, z], 1e-3),
        output("pm_linear_pk", linear, "Mpc^3", [k, z], 1e-5),
        *_modes("pm", k),
        output("pm_draw", "Its draw of phases, from 1, which a pair shares", "", [], 1e-5),
    ]
    step = 6e-10 * (mesh**3 * math.log2(mesh)) + 2.5e-8 * particles**3
    arrays = max(24 * particles**3 + 4 * (mesh + 3) ** 3, 36 * particles**3)
    megabytes = 400 + math.ceil(1.02 * arrays / 1e6)
    return _simulation(run, outputs, 0.2 + (run["steps"] + 2) * step, megabytes, 0)


def treepm(job: StoredJob) -> JobDescription:
    """Describe a `treepm` job."""
    run, ends = job.settings, job.input_axes("wide_pk_cb")[1].nodes
    z, total = z_axis(ends[0], ends[-1], 0.225, 3), run["particles"] ** 3
    count = (run["particles"] - 1) // 2
    folds = max(0, math.ceil(math.log(10.0 * run["box"] / (2 * np.pi * count), 3)))
    kept = [
        3**fold * shell
        for fold in range(folds + 1)
        for shell in range(1 + (count // 3 if fold else 0), count + 1)
        if 2 * np.pi / run["box"] * 3**fold * shell <= 10.0
    ]
    k, shells = _shells(run, kept), _shells(run, range(1, count + 1))
    thresholds = np.rint(100 * 10 ** np.arange(0, math.log10(total / 100), 0.05))
    sizes = Axis(name="particles", unit="", scale="log", nodes=thresholds.tolist())

    def power(name: str, about: str, of: _Run) -> StoredOutput:
        return output(name, about, "Mpc^3", [k, z], 3e-3 + 9.0 / of["particles"] ** 1.5)

    def counts(name: str, about: str) -> StoredOutput:
        return output(name, about, "", [sizes, z], 0, positive=False, counts=True)

    outputs = [
        power("treepm_pk_cb", "Power of cold matter and baryons, with its shot noise", run),
        output(
            "treepm_linear_pk", "Power of its linear field, grown alike", "Mpc^3", [shells, z], 1e-5
        ),
        *_modes("treepm", k),
        counts("fof_counts", "Friends-of-friends groups of at least so many particles"),
        counts("so_counts", "Overdensity spheres of at least so many particles"),
    ]
    runs = [run]
    if run["twin"]:
        runs.append({**run, **run["twin"]})
        outputs += [
            power("twin_pk_cb", "Power of the twin", runs[1]),
            counts("twin_fof_counts", "The twin's groups of at least so many of its particles"),
            counts("twin_so_counts", "The twin's spheres of at least so many of its particles"),
        ]
    about = "Halos at every output, with masses in cold matter and baryons"
    rows = min(math.ceil(0.08 * len(z.nodes) * total / run["fewest"]), 200_000)
    outputs.append(output("halos", about, "", [], 0.03, positive=False, table=(_CATALOGUE, rows)))
    cost, megabytes = 2 + sum(map(_seconds, runs)), 500 + math.ceil(140 * total / 1e6)
    return _simulation(run, outputs, cost, megabytes, math.ceil(64 * total / run["fewest"] / 1e6))


def nonlinear(job: StoredJob) -> JobDescription:
    """Describe a `nonlinear` job."""
    (linear, z), [mesh], boxes = job.input_axes("linear_pk"), job.needed("pm"), job.needed("treepm")
    fineness = min(1, 1300 / 1024 * min(mesh["mesh"], 2 * mesh["particles"]) / mesh["box"])
    stepping = min(1, mesh["steps"] / 30, (mesh["steps"] - len(z.nodes)) / 14)
    last = min(max(float(f"{0.25 * fineness**1.5 * stepping:.3g}"), 0.04), linear.nodes[-1])
    if boxes:
        last = min(max(_converged_to(min(boxes, key=_spacing)), last), 10 / 1.4, linear.nodes[-1])
    axes = k_axis(linear.nodes[0], job.settings["kmax"] or last), z
    shared: dict[str, Any] = {"trusted": (0, last), "noise": "nonlinear_noise"}
    outputs = [
        output(name, about, "Mpc^3", axes, 1e-5, baseline=f"{name}/1", **shared)
        for name, about in (
            ("nonlinear_pk", "Power spectrum of all matter, gravity-only"),
            ("nonlinear_pk_cb", "Power spectrum of cold dark matter and baryons, gravity-only"),
        )
    ]
    outputs.append(_noise("nonlinear_noise", axes, 10 if boxes else 8))
    return JobDescription(outputs=outputs, takes=("omega_m", "omega_nu"), cost=0.3, megabytes=300)


def halos(job: StoredJob) -> JobDescription:
    """Describe a `halos` job."""
    boxes, counted = job.needed("treepm"), job.input_axes("fof_counts")[1]
    z = z_axis(counted.nodes[0], min(job.settings["highest_z"], counted.nodes[-1]))
    axes, trusted = (mass_axis(*job.settings["mass"]), z), _trusted_masses(boxes, z.nodes[-1])
    low, high = np.log10(np.divide(job.settings["mass"], 5e12)) / 0.2
    edges = 5e12 * 10 ** (0.2 * np.arange(math.ceil(low - 1e-9), math.floor(high + 1e-9)))
    bins = Axis(name="mass", unit="Msun", scale="log", nodes=six_digits(edges * 10**0.1)), counted
    outputs = []
    for name, how in (
        ("fof", "friends-of-friends, b = {linking_length:g}".format_map(boxes[0])),
        ("so", "spheres of {overdensity:g} times the {reference} density".format_map(boxes[0])),
    ):
        smooth, binned = f"{name}_mass_function", f"{name}_binned"
        hints: dict[str, Any] = {"trusted": trusted, "noise": f"{name}_noise"}
        about, error = f"Halo abundance dn/dlnM ({how}), gravity-only", f"Poisson error of {binned}"
        outputs += [
            output(smooth, about, "1/Mpc^3", axes, 1e-5, baseline=f"{smooth}/1", **hints),
            output(binned, f"Counted dn/dlnM ({how})", "1/Mpc^3", bins, 1e-5, positive=False),
            output(f"{binned}_error", error, "1/Mpc^3", bins, 1e-5, positive=False),
            _noise(hints["noise"], axes, 7),
        ]
    return JobDescription(outputs=outputs, takes=PARAMETERS, cost=0.2, megabytes=400)


def _simulation(
    run: _Run, outputs: list[StoredOutput], cost: float, megabytes: int, halo_megabytes: int
) -> JobDescription:
    return JobDescription(
        outputs=outputs,
        takes=PARAMETERS,
        realisations=run["realisations"],
        cost=cost,
        megabytes=megabytes,
        disk_megabytes=2 * (1 + math.ceil(24 * run["particles"] ** 3 / 1e6) + halo_megabytes),
        provenance={"physics": "gravity-only: the simulations have no gas, stars or feedback"},
    )


def _shells(run: _Run, numbers: Iterable[int]) -> Axis:
    nodes = six_digits(2 * np.pi / run["box"] * n for n in numbers)
    return Axis(name="k", unit="1/Mpc", scale="log", nodes=nodes)


def _modes(prefix: str, k: Axis) -> Iterator[StoredOutput]:
    yield output(f"{prefix}_k", "Mean wavenumber of each shell", "1/Mpc", [k], 1e-5)
    yield output(f"{prefix}_modes", "Modes in each shell", "", [k], 1e-5)


def _noise(name: str, axes: Iterable[Axis], draws: int) -> StoredOutput:
    about = "Fractional sampling errors, whose squares add up to the variance"
    draw = integer_axis("draw", range(1, draws + 1))
    return output(name, about, "", [*axes, draw], 1e-5, positive=False)


def _spacing(run: _Run) -> float:
    return run["box"] / run["particles"]


def _seconds(run: _Run) -> float:
    short = 2.4e-6 / (_spacing(run) ** 1.5 * math.sqrt(run["bend"] * run["softening"]))
    return run["particles"] ** 3 * (3e-7 * run["steps"] + min(short, 1e-5 * run["steps"]))


def _converged_to(run: _Run) -> float:
    force = min(1, 0.08 / run["softening"], (run["softening"] / 0.08) ** 0.5)
    stepping = min(1, (0.05 / run["bend"]) ** 0.5, run["steps"] / 40)
    return float(f"{3.2 / _spacing(run) * force * stepping:.3g}")


def _min_mass(run: _Run) -> float:
    stepping = max(1, run["bend"] / 0.1) * max(1, 30 / run["steps"])
    particles = 200 * max(1, run["softening"] / 0.08) ** 3 * stepping**1.5
    return particles * (2.77536627e11 * 0.155 * _spacing(run) ** 3)


def _trusted_masses(boxes: list[_Run], z: float) -> tuple[float, float]:
    growth, side, heaviest = 2.1 / (1 + z), 0.0, math.inf
    for run in sorted(boxes, key=_min_mass):
        if _min_mass(run) <= heaviest:
            side = max(side, run["box"] * run["realisations"] ** (1 / 3))
            heaviest = 6e14 * (side / 487.5) ** 0.8 * min(growth, growth**4)
    return min(map(_min_mass, boxes)), heaviest
