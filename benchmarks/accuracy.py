"""Accuracy against fresh CAMB runs, off the stored grid, beside the paper's method.

python benchmarks/accuracy.py WORK_FOLDER [--points design.csv]

The campaign in WORK_FOLDER is made if it isn't there, from the template's design or a table, and
the fresh runs are kept there: at the validation models, 150 random points and the 256 corners.
The paper's method is the same components and Gaussian processes with no baseline.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from fresh_runs import AXES, matter_runs, matter_runs_at, open_results
from harness import argument_parser, verdict

from emuherd.fitting.fit import fit_observable
from emuherd.fitting.recipe import Method, Recipe
from emuherd_coordinator.training.samples import read_samples
from tests.peers import rms
from tests.programs import Programs


def train_up_to(folder, snapshot, name, tier, baseline=None):
    """A predictor from the tiers up to `tier`, and its number of models."""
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
    """The errors in percent, and the percentage of them that are within two std."""
    axes = {name: AXES[name] for name in predictor.axes}
    true = values[predictor.observable.name]
    misses = np.abs(np.array([predictor(point, **axes) for point in points]) - true)
    stds = np.array([predictor.std(point, **axes) for point in points])
    return 100 * misses / np.where(true, true, 1), 100 * (misses <= 2 * stds)[true != 0].mean()


def columns(cells):
    return "".join(f"{cell:>10}" for cell in cells)


def main():
    parser = argument_parser(__doc__)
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

    folder, snapshot = open_results(options.work)
    validation_points = list(folder.campaign.holdout.values())
    validation = matter_runs_at(validation_points, options.work / "validation.npz")
    inside, corners = matter_runs(folder.campaign.trained_space, options.work).values()

    places = f"{'at the validation models':>30}{'at random points':>40}{'at corners':>20}"
    print(f"{'error in %':<32}{places}")
    print(" " * 32 + columns(["rms", "max", "in 2 std", "rms", "99%", *["max", "in 2 std"] * 2]))
    measured = {}
    rows = [(name, tier, None) for name in folder.campaign.targets for tier in (1, 3)]
    rows += [(name, tier, "none") for name in ("linear_pk", "mass_function") for tier in (1, 3)]
    for name, tier, baseline in rows:
        predictor, models = train_up_to(folder, snapshot, name, tier, baseline)
        (at_validation, coverage), (at_random, random_coverage) = (
            errors(predictor, *validation),
            errors(predictor, *inside),
        )
        at_corners, corner_coverage = errors(predictor, *corners)
        if name == "mass_function":
            name = "mass_function z=0"
            at_validation, at_random, at_corners = (
                percent[..., 0] for percent in (at_validation, at_random, at_corners)
            )
        label = f"{name}, {models}" + (", paper" if baseline else "")
        measured[label] = at_validation, coverage, at_random
        figures = [
            rms(at_validation),
            at_validation.max(),
            rms(at_random),
            np.quantile(at_random, 0.99),
            at_random.max(),
        ]
        cells = [f"{figure:.2g}" for figure in figures]
        cells = [*cells[:2], f"{coverage:.1f}", *cells[2:], f"{random_coverage:.1f}"]
        print(
            f"{label:<32}" + columns([*cells, f"{at_corners.max():.2g}", f"{corner_coverage:.1f}"])
        )

    print()
    for label, limit in [
        ("linear_pk, 36", 1),
        ("linear_pk, 111", 0.3),
        ("mass_function z=0, 36", 1),
        ("mass_function z=0, 111", 0.3),
    ]:
        at_validation, coverage, _ = measured[label]
        verdict(
            f"{label}: largest",
            f"{at_validation.max():.2f}%",
            f"{limit}%",
            at_validation.max() <= limit,
        )
        verdict(f"{label}: within 2 std", f"{coverage:.1f}%", "90 to 99%", 90 <= coverage <= 99)
    at_validation, _, at_random = measured["linear_pk, 111"]
    verdict(
        "linear_pk, 111: rms", f"{rms(at_validation):.3f}%", "0.06%", rms(at_validation) <= 0.06
    )
    share = 100 * (at_random <= 0.3).mean()
    verdict("linear_pk, 111: random points within 0.3%", f"{share:.2f}%", "99%", share >= 99)


if __name__ == "__main__":
    main()
