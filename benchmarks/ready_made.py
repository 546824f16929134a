"""A ready-made emulator against fresh CAMB runs, inside its region and at its corners.

python benchmarks/ready_made.py NAME WORK_FOLDER [--emulator FILE]

NAME is mira-titan-linear, mira-titan-nonlinear (its linear observables), planck or pico. The runs
are kept in WORK_FOLDER. The matter spectra are tested off their stored grid, at 150 random points
and all 256 corners. The CMB is tested at its template's hold-out and at random corners, against
the job that it stands for: for planck, boosted CAMB.
"""

from pathlib import Path

import numpy as np
from fresh_runs import AXES, CMB_CORNERS, cmb_campaigns, holdout_samples, matter_runs
from harness import argument_parser, verdict

import emuherd
from emuherd.observables import scaled_errors


def matter_truths(space, work):
    """For each place and observable: the points, true values, their error scales, and the axes."""
    for place, (points, observables) in matter_runs(space, work).items():
        for name, values in observables.items():
            yield place, name, points, values, np.abs(values), AXES


def cmb_truths(template, space, work):
    """The same for a CMB emulator, on its stored grid."""
    for place, campaign in cmb_campaigns(template, space, work).items():
        for name, samples in holdout_samples(campaign).items():
            yield place, name, samples.points, samples.values, samples.error_scales, {}


def main():
    parser = argument_parser(__doc__)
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
    coverage, errors = {"inside": {}, "corners": {}}, {}
    for place, name, points, values, scales, grid in truths:
        if name not in emulator:
            continue
        predictor = emulator[name]
        axes = {axis: grid[axis] for axis in predictor.axes if axis in grid}
        misses = np.abs([predictor(point, **axes) for point in points] - values)
        stds = np.array([predictor.std(point, **axes) for point in points])
        coverage[place][name] = 100 * (misses <= 2 * stds)[misses > 0].mean()
        errors[place, name] = percent = 100 * scaled_errors(misses, scales)
        figures = np.sqrt((percent**2).mean()), np.quantile(percent, 0.99), percent.max()
        cells = "".join(f"{figure:>10.2g}" for figure in figures)
        print(f"{place:<9}{name:<27}{len(points):>8}{cells}{coverage[place][name]:>10.1f}")

    low, high = min(coverage["inside"].values()), max(coverage["inside"].values())
    met, least = 90 <= low <= high <= 99, min(coverage["corners"].values())
    verdict("within 2 std inside", f"{low:.0f} to {high:.1f}%", "90 to 99%", met)
    verdict("within 2 std at corners, the least", f"{least:.0f}%", "85%", least >= 85)
    if options.name not in CMB_CORNERS:
        worst = errors["corners", "linear_pk"].max()
        most = np.quantile(errors["inside", "linear_pk"], 0.99)
        verdict("linear_pk at every corner", f"{worst:.2f}%", "0.5%", worst <= 0.5)
        verdict("linear_pk, 99% of values inside", f"{most:.3f}%", "0.1%", most <= 0.1)


if __name__ == "__main__":
    main()
