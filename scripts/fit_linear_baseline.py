"""Fit the 31 constants of the baseline `linear_pk/1`: its shape, its growth and the drag redshift.

    python scripts/fit_linear_baseline.py WORK_FOLDER [--runs 170] [--tests 30] [--seed 170]

This is least squares on ln P at random models, less its mean over them at each k and z, which an
emulator learns at once. The shipped constants came from such a fit to another 170 models, which
weren't kept. So this repeats the fit on a fresh draw, and lands near them and not on them;
docs/validation/fitted-constants.md says how near. It changes nothing: saved emulators rest on the
shipped constants, and better ones would need a new baseline's name.
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from camb_runs import LINEAR_JOB, computed, linear, mira_titan_points
from constants import fit_constants, print_constants, print_row, rms

from emuherd.arrays import Array, Arrays
from emuherd.baselines.matter.background import DRAG, DragConstants, drag_redshift
from emuherd.baselines.matter.growth import GROWTH, GrowthConstants
from emuherd.baselines.matter.spectrum import SHAPE, ShapeConstants, SpectrumModel
from emuherd.numerics.points import as_batch, as_points
from emuherd.parameters import Point

#: Eisenstein and Hu's (1998) own values where they have one, and no further effect where not.
SHAPE_START = ShapeConstants(
    suppression=1,
    suppression_early=0,
    step_height=29,
    step_knee=29,
    silk=0.1,
    silk_baryons=0.52,
    silk_cold=0.73,
    silk_early=0,
    silk_power=1.4,
    wiggle_height=1,
    wiggle_cold=0,
    wiggle_frequency=1,
    wiggle_phase=0,
    wiggle_onset=140,
)
#: Neutrinos stream at their plain thermal speed, and nothing else clusters.
GROWTH_START = GrowthConstants(
    streaming=1,
    coldness=1,
    pressure=0,
    cooling=0,
    cooling_knee=1,
    square=0,
    square_w=0,
    square_dark_energy=0,
    square_radiation=0,
    square_knee=1,
    quartic=0,
    quartic_dark_energy=0,
    quartic_radiation=0,
    quartic_knee=100,
)
DRAG_START = DragConstants(redshift=1000, baryons=0, cold=0)
POSITIVE = (
    *("streaming", "coldness", "cooling_knee", "square_knee", "quartic_knee"),
    *("step_height", "step_knee", "silk", "silk_power", "wiggle_height", "wiggle_onset"),
)
#: Of the stored grid, every second k and every fifth z, which includes both ends of z.
THINNED = np.s_[::2], np.s_[::5]


def power_errors(points: Sequence[Point], results: Arrays) -> Callable[..., Array]:
    """The baseline's ln P less CAMB's, of all matter and of cold matter and baryons, by model."""
    axes = next(output.axes for output in LINEAR_JOB.outputs({}) if output.name == "linear_pk")
    k, z = (axis.values[kept] for axis, kept in zip(axes, THINNED, strict=True))
    truth = np.log(np.stack([results[n][:, *THINNED] for n in ("linear_pk", "linear_pk_cb")], 1))
    columns = as_batch(points)

    def errors(shape: ShapeConstants, growth: GrowthConstants) -> Array:
        model, batch = SpectrumModel(k, z, shape, growth), as_points(columns)
        powers = [model.log_power(batch, total=total) for total in (True, False)]
        return np.stack(powers, axis=1).swapaxes(-1, -2) - truth

    return errors


def drag_errors(points: Sequence[Point], results: Arrays) -> Callable[..., Array]:
    return lambda drag: np.log([drag_redshift(point, drag) for point in points] / results["zdrag"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where CAMB's runs are kept")
    parser.add_argument("--runs", type=int, default=170, help="models to fit")
    parser.add_argument("--tests", type=int, default=30, help="further models, only to test")
    parser.add_argument("--seed", type=int, default=170)
    options = parser.parse_args()
    points = mira_titan_points(options.runs + options.tests, options.seed)
    training, testing = (
        (subset, computed(options.folder, linear, subset))
        for subset in (points[: options.runs], points[options.runs :])
    )
    power, tested_power = power_errors(*training), power_errors(*testing)

    def scatter(*constants: Any) -> Array:
        errors = power(*constants)
        return errors - errors.mean(axis=0)

    def tested_scatter(*constants: Any) -> Array:
        return tested_power(*constants) - power(*constants).mean(axis=0)

    [drag] = fit_constants(drag_errors(*training), [DRAG_START])
    shape, growth = fit_constants(scatter, [SHAPE_START, GROWTH_START], POSITIVE)
    print_constants("The drag redshift", DRAG_START, drag, DRAG)
    print_constants("The shape", SHAPE_START, shape, SHAPE)
    print_constants("The growth", GROWTH_START, growth, GROWTH)

    print_row("\nErrors, in percent", ["start", "fitted", "shipped"], "")
    spectra = [(SHAPE_START, GROWTH_START), (shape, growth), (SHAPE, GROWTH)]
    for label, errors in {
        "z_drag, test models": [
            drag_errors(*testing)(constants) for constants in (DRAG_START, drag, DRAG)
        ],
        "P(k), fitted models": [scatter(*constants) for constants in spectra],
        "P(k), test models": [tested_scatter(*constants) for constants in spectra],
        "P(k) with its mean, test models": [tested_power(*constants) for constants in spectra],
    }.items():
        print_row(f"{label}: rms", [100 * rms(error) for error in errors], ".3g")
        print_row(f"{label}: largest", [100 * abs(error).max() for error in errors], ".3g")


if __name__ == "__main__":
    main()
