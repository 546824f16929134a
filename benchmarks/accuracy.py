"""Accuracy against fresh CAMB runs, off the stored grid, beside the paper's method.

python benchmarks/accuracy.py WORK_FOLDER [--points design.csv]

The campaign in WORK_FOLDER is made if it isn't there, from the template's design or a table, and
the fresh runs are kept there: at the validation models, 150 random points and the 256 corners.
The paper's method is the same components and Gaussian processes with no baseline.
"""

import argparse
import multiprocessing
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from harness import Programs, Universe, unwatched, verdict

from emuherd.fitting.fit import fit_observable
from emuherd.fitting.recipe import Method, Recipe
from emuherd_coordinator.results.results_table import write_table
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.samples import read_samples

AXES = {
    "k": np.geomspace(0.001, 10, 400),
    "mass": np.geomspace(2e12, 1e15, 23),
    "z": np.array([0, 0.04, 0.31, 0.66, 1.006, 1.5, 1.9, 2.02]),
}


def truth(point):
    return Universe(point, AXES["z"]).observables(AXES["k"], AXES["mass"])


def corners(space):
    every = np.array(list(product([0.0, 1.0], repeat=len(space.varied))))
    return every[space.allows(every)]


def truths(points, file):
    """The points, and each observable's values at them."""
    if not file.exists():
        with multiprocessing.get_context("spawn").Pool() as pool:
            runs = pool.map(truth, points, 1)
        np.savez(file, **{name: [each[name] for each in runs] for name in runs[0]})
    return points, dict(np.load(file))


def truths_over(space, work):
    places = {"inside": space.sample(150, seed=2027), "corners": space.points(corners(space))}
    return {place: truths(points, work / f"{place}.npz") for place, points in places.items()}


def trained(folder, snapshot, name, tier, baseline=None):
    target = folder.campaign.targets[name]
    samples = read_samples(folder, snapshot, target)
    samples = replace(samples, holdout=samples.holdout | (samples.tiers > tier))
    recipe = target.recipe
    if baseline:
        recipe = Recipe(
            [replace(target.recipe.parts[0], baseline_name=baseline)],
            Method(model="gaussian_process"),
        )
    fit = fit_observable(samples, folder.campaign.trained_space, recipe)
    return fit.predictor, (~samples.holdout).sum()


def errors(predictor, points, values):
    """In percent, and the percentage of them within two std."""
    axes = {name: AXES[name] for name in predictor.axes}
    true = values[predictor.observable.name]
    misses = np.abs(np.array([predictor(point, **axes) for point in points]) - true)
    stds = np.array([predictor.std(point, **axes) for point in points])
    return 100 * misses / np.where(true, true, 1), 100 * (misses <= 2 * stds)[true != 0].mean()


def rms(values):
    return np.sqrt((values**2).mean())


def columns(cells):
    return "".join(f"{cell:>10}" for cell in cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--points", type=Path)
    options = parser.parse_args()
    programs = Programs(options.work)
    if not options.work.exists():
        programs.emuherd("init", options.work)
    programs.emuherd(
        "submit", options.work, *(["--points", options.points] if options.points else ["--tier", 3])
    )
    programs.emuherd("run", options.work, timeout=3600)

    folder = Folder(options.work)
    with folder.training_lock():
        snapshot = write_table(folder, unwatched)
    held = truths(list(folder.campaign.holdout.values()), options.work / "validation.npz")
    box, edge = truths_over(folder.campaign.trained_space, options.work).values()

    places = f"{'at the validation models':>30}{'at random points':>40}{'at corners':>20}"
    print(f"{'error in %':<32}{places}")
    print(" " * 32 + columns(["rms", "max", "in 2 std", "rms", "99%", *["max", "in 2 std"] * 2]))
    found = {}
    rows = [(name, tier, None) for name in folder.campaign.targets for tier in (1, 3)]
    rows += [(name, tier, "none") for name in ("linear_pk", "mass_function") for tier in (1, 3)]
    for name, tier, baseline in rows:
        predictor, models = trained(folder, snapshot, name, tier, baseline)
        (on_held, cover), (on_box, box_cover) = errors(predictor, *held), errors(predictor, *box)
        on_edge, edge_cover = errors(predictor, *edge)
        if name == "mass_function":
            name = "mass_function z=0"
            on_held, on_box, on_edge = (each[..., 0] for each in (on_held, on_box, on_edge))
        label = f"{name}, {models}" + (", paper" if baseline else "")
        found[label] = on_held, cover, on_box
        figures = [
            rms(on_held),
            on_held.max(),
            rms(on_box),
            np.quantile(on_box, 0.99),
            on_box.max(),
        ]
        cells = [f"{each:.2g}" for each in figures]
        cells = [*cells[:2], f"{cover:.1f}", *cells[2:], f"{box_cover:.1f}"]
        print(f"{label:<32}" + columns([*cells, f"{on_edge.max():.2g}", f"{edge_cover:.1f}"]))

    print()
    for label, limit in [
        ("linear_pk, 36", 1),
        ("linear_pk, 111", 0.3),
        ("mass_function z=0, 36", 1),
        ("mass_function z=0, 111", 0.3),
    ]:
        on_held, cover, _ = found[label]
        verdict(f"{label}: largest", f"{on_held.max():.2f}%", f"{limit}%", on_held.max() <= limit)
        verdict(f"{label}: within 2 std", f"{cover:.1f}%", "90 to 99%", 90 <= cover <= 99)
    on_held, _, on_box = found["linear_pk, 111"]
    verdict("linear_pk, 111: rms", f"{rms(on_held):.3f}%", "0.06%", rms(on_held) <= 0.06)
    inside = 100 * (on_box <= 0.3).mean()
    verdict("linear_pk, 111: random points within 0.3%", f"{inside:.2f}%", "99%", inside >= 99)


if __name__ == "__main__":
    main()
