"""Fresh CAMB runs at seeded random points, kept in a work folder so that each is made once."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import camb
import numpy as np

import emuherd
from emuherd.arrays import Arrays
from emuherd.files import atomic_writer
from emuherd.jobs.boltzmann.cmb import CmbJob
from emuherd.jobs.boltzmann.matter import CambJob
from emuherd.parameters import ParameterSpace, Point
from emuherd_coordinator.points.duplicates import short_digest
from emuherd_worker.jobs import camb as camb_job
from emuherd_worker.jobs import cmb as cmb_job

LINEAR_JOB, CMB_JOB = CambJob(), CmbJob()
#: Nine points in 17 lie near w0 + wa = 0, where the spectrum changes fastest.
NEAR_EDGE = 9 / 17
#: Their share of the design coordinate (-w0-wa)^(1/4), which is w0 + wa above -0.23.
EDGE_WIDTH = 0.4


def computed(folder: Path, compute: Callable[[Point], Arrays], points: Sequence[Point]) -> Arrays:
    """The outputs of `compute`, with a row for each point. Runs in `folder` are reused."""
    results = []
    for number, point in enumerate(points, 1):
        path = run_file(folder, compute, point)
        if not path.exists():
            print(f"CAMB run {number} of {len(points)}", file=sys.stderr, flush=True)
            save_run(path, compute(point))
        with np.load(path) as stored:
            results.append(dict(stored))
    return {name: np.array([result[name] for result in results]) for name in results[0]}


def run_file(folder: Path, compute: Callable[[Point], Arrays], point: Point) -> Path:
    """The file that keeps one run."""
    return folder / f"camb-{camb.__version__}" / compute.__name__ / f"{short_digest(point)}.npz"


def save_run(path: Path, result: Arrays) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_writer(path) as file:
        np.savez(file, allow_pickle=False, **result)


def mira_titan_box() -> ParameterSpace:
    """Mira-Titan's ranges, with no constraints."""
    return ParameterSpace(varied=emuherd.load("mira-titan-linear").space.varied)


def mira_titan_points(count: int, seed: int) -> list[Point]:
    """Random points of the box. A longer list begins with a shorter one of the same seed."""
    box = mira_titan_box()
    coordinates = np.random.default_rng(seed).random((count, len(box.varied)))
    near = np.diff(np.floor(NEAR_EDGE * np.arange(count + 1) + 0.5)) > 0
    coordinates[near, list(box.varied).index("wa")] *= EDGE_WIDTH
    return box.points(coordinates)


def linear(point: Point) -> Arrays:
    """What the `camb` job gives, and the drag redshift."""
    background = camb.get_background(camb.set_params(**LINEAR_JOB.camb_arguments(point)))
    zdrag = np.asarray(background.get_derived_params()["zdrag"])
    return {**camb_job.run(LINEAR_JOB, point, {}), "zdrag": zdrag}


def pico_points(count: int, seed: int) -> list[Point]:
    """Random models of Pico's box, without tensors, which don't change the lensing."""
    box = emuherd.load("pico").space
    varied = {name: bounds for name, bounds in box.varied.items() if name != "r"}
    fixed, constraints = box.fixed | {"r": 0.0}, dict(CMB_JOB.requirements())
    return ParameterSpace(varied=varied, fixed=fixed, constraints=constraints).sample(count, seed)


def lensing(point: Point) -> Arrays:
    """The lensing potential's spectrum, from ell = 2."""
    return {"pp": cmb_job.run(CMB_JOB, point, {})["pp"]}
