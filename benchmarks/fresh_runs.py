"""CAMB runs that no emulator was trained on, kept in a work folder so that each is made once."""

import csv
import multiprocessing
from dataclasses import replace
from itertools import product

import harness  # noqa: F401
import numpy as np

from emuherd_coordinator.results.results_table import write_table
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.samples import read_samples
from tests.campaigns import edit, unwatched
from tests.programs import Programs
from tests.reference import Universe

#: Where the matter observables are tested. These values lie off the emulators' stored grid.
AXES = {
    "k": np.geomspace(0.001, 10, 400),
    "mass": np.geomspace(2e12, 1e15, 23),
    "z": np.array([0, 0.04, 0.31, 0.66, 1.006, 1.5, 1.9, 2.02]),
}
#: How many random corners test each CMB emulator.
CMB_CORNERS = {"planck": 16, "pico": 32}


def corners(space):
    """The corners of the unit cube that the space's constraints allow."""
    cube = np.array(list(product([0.0, 1.0], repeat=len(space.varied))))
    return cube[space.allows(cube)]


def matter_run(point):
    return Universe(point, AXES["z"]).observables(AXES["k"], AXES["mass"])


def matter_runs_at(points, file):
    """The points, and each observable's values at them. `file` keeps the values."""
    if not file.exists():
        with multiprocessing.get_context("spawn").Pool() as pool:
            runs = pool.map(matter_run, points, 1)
        np.savez(file, **{name: [run[name] for run in runs] for name in runs[0]})
    return points, dict(np.load(file))


def matter_runs(space, work):
    """Points and values by place: at 150 random points inside the space, and at all corners."""
    places = {"inside": space.sample(150, seed=2027), "corners": space.points(corners(space))}
    return {
        place: matter_runs_at(points, work / f"{place}.npz") for place, points in places.items()
    }


def cmb_campaigns(template, space, work):
    """By place, a campaign of hold-out points: the template's own, or random corners."""
    programs, campaigns = Programs(work), {place: work / place for place in ("inside", "corners")}
    for place, campaign in campaigns.items():
        if campaign.exists():
            continue
        programs.emuherd("init", campaign, "--template", template)
        table = []
        if place == "corners":
            holdout = Folder(campaign).campaign.settings.design.holdout
            edit(campaign, f"holdout = {holdout}\n\n[jobs", "\n[jobs")
            chosen = np.random.default_rng(0).permutation(corners(space))
            with (work / "corners.csv").open("w") as file:
                writer = csv.DictWriter(file, space.names)
                writer.writeheader()
                writer.writerows(space.points(chosen[: CMB_CORNERS[template]]))
            table = ["--points", work / "corners.csv"]
        programs.emuherd("submit", campaign, "--holdout", *table)
        for command in ("submit", "cancel"):  # Or `run` would compute the first tier too.
            programs.emuherd(command, campaign, "--tier", 1)
        programs.emuherd("run", campaign, timeout=7200, fails=True)  # It has nothing to train on.
    return campaigns


def open_results(campaign):
    """A campaign's folder and a snapshot of its results, with results.h5 brought up to date."""
    folder = Folder(campaign)
    with folder.training_lock():
        return folder, write_table(folder, unwatched)


def holdout_samples(campaign, *, job=None, near_peak=False):
    """Each observable's samples at the hold-out points, from `job` or the most accurate one."""
    (folder, snapshot), by_name = open_results(campaign), {}
    for name, target in folder.campaign.targets.items():
        samples = read_samples(folder, snapshot, replace(target, job=job or target.best_job))
        by_name[name] = samples.take(samples.holdout & (samples.near_peak == near_peak))
    return by_name
