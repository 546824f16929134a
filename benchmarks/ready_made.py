"""A ready-made emulator against fresh CAMB runs, inside its region and at its corners.

python benchmarks/ready_made.py NAME WORK_FOLDER [--emulator FILE]

NAME is mira-titan-linear, mira-titan-nonlinear (its linear observables), planck or pico. The runs
are kept in WORK_FOLDER. The matter spectra are tested off their stored grid, at 150 random points
and all 256 corners. The CMB is tested at its template's hold-out and at random corners, against
the job that it stands for: for planck, boosted CAMB.
"""

import argparse
import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
from accuracy import AXES, corners, truths_over
from harness import Programs, edit, unwatched, verdict

import emuherd
from emuherd.observables import scaled_errors
from emuherd_coordinator.results.results_table import write_table
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.samples import read_samples

CMB_CORNERS = {"planck": 16, "pico": 32}


def matter_truths(space, work):
    """For each place and observable: the points, the true values, their yardsticks, the axes."""
    for place, (points, found) in truths_over(space, work).items():
        for name, values in found.items():
            yield place, name, points, values, np.abs(values), AXES


def cmb_truths(template, space, work):
    programs = Programs(work)
    for place in ("inside", "corners"):
        if not (work / place).exists():
            programs.emuherd("init", work / place, "--template", template)
            table = []
            if place == "corners":
                holdout = Folder(work / place).campaign.settings.design.holdout
                edit(work / place, f"holdout = {holdout}\n\n[jobs", "\n[jobs")
                chosen = np.random.default_rng(0).permutation(corners(space))
                with (work / "corners.csv").open("w") as file:
                    writer = csv.DictWriter(file, space.names)
                    writer.writeheader()
                    writer.writerows(space.points(chosen[: CMB_CORNERS[template]]))
                table = ["--points", work / "corners.csv"]
            programs.emuherd("submit", work / place, "--holdout", *table)
            for command in ("submit", "cancel"):  # Or `run` would compute the first tier too.
                programs.emuherd(command, work / place, "--tier", 1)
            programs.emuherd("run", work / place, timeout=7200, fails=True)  # It can't train.
        folder = Folder(work / place)
        with folder.training_lock():
            snapshot = write_table(folder, unwatched)
        for name, target in folder.campaign.targets.items():
            found = read_samples(folder, snapshot, replace(target, job=target.best_job))
            found = found.take(found.holdout & ~found.near_peak)
            yield place, name, found.points, found.values, found.error_scales, {}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("work", type=Path)
    parser.add_argument("--emulator", type=Path)
    options = parser.parse_args()
    options.work.mkdir(exist_ok=True)
    emulator = emuherd.load(options.emulator or options.name)
    if options.name in CMB_CORNERS:
        truths = cmb_truths(options.name, emulator.space, options.work)
    else:
        truths = matter_truths(emulator.space, options.work)

    print(f"{'error in %':<36}{'points':>8}{'rms':>10}{'99% under':>10}{'largest':>10}  in 2 std")
    held, errors = {"inside": {}, "corners": {}}, {}
    for place, name, points, values, sizes, grid in truths:
        if name not in emulator:
            continue
        predictor = emulator[name]
        axes = {axis: grid[axis] for axis in predictor.axes if axis in grid}
        misses = np.abs([predictor(point, **axes) for point in points] - values)
        stds = np.array([predictor.std(point, **axes) for point in points])
        held[place][name] = 100 * (misses <= 2 * stds)[misses > 0].mean()
        errors[place, name] = found = 100 * scaled_errors(misses, sizes)
        figures = np.sqrt((found**2).mean()), np.quantile(found, 0.99), found.max()
        cells = "".join(f"{each:>10.2g}" for each in figures)
        print(f"{place:<9}{name:<27}{len(points):>8}{cells}{held[place][name]:>10.1f}")

    low, high = min(held["inside"].values()), max(held["inside"].values())
    met, least = 90 <= low <= high <= 99, min(held["corners"].values())
    verdict("within 2 std inside", f"{low:.0f} to {high:.1f}%", "90 to 99%", met)
    verdict("within 2 std at corners, the least", f"{least:.0f}%", "85%", least >= 85)
    if options.name not in CMB_CORNERS:
        worst = errors["corners", "linear_pk"].max()
        most = np.quantile(errors["inside", "linear_pk"], 0.99)
        verdict("linear_pk at every corner", f"{worst:.2f}%", "0.5%", worst <= 0.5)
        verdict("linear_pk, 99% of values inside", f"{most:.3f}%", "0.1%", most <= 0.1)


if __name__ == "__main__":
    main()
