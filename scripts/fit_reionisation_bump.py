"""Fit the constants of the reionisation bump in the baselines of polarisation.

    python scripts/fit_reionisation_bump.py CAMPAIGN [--points N]

CAMPAIGN is made by `emuherd init CAMPAIGN --from suites/pico` and `emuherd collect CAMPAIGN`. This
is least squares on the logarithm of each spectrum up to ell = 50, at the first 1,000 training
points. The shipped constants are its result, rounded. It changes nothing, as saved emulators rest
on them.
"""

import argparse
from pathlib import Path

import numpy as np
from constants import fit_constants, print_constants, print_row, rms

from emuherd.arrays import Array
from emuherd.baselines.cmb import guesses
from emuherd.baselines.cmb.reionisation import SCALAR_E, TENSOR_B, TENSOR_E, Bump
from emuherd.fitting.recipe import Samples
from emuherd.jobs.axes import multipoles
from emuherd.numerics.points import as_batch, as_points
from emuherd_coordinator.results.snapshot import take_snapshot
from emuherd_coordinator.storage.folder import Folder
from emuherd_coordinator.training.samples import read_training_set

START = Bump(rise=2, width=2, fall=2, log_tail=-5, log_floor=-7, knee=5, tilt=0)
SHIPPED = {"ee_scalar": SCALAR_E, "ee_tensor": TENSOR_E, "bb_tensor": TENSOR_B}
ELL = multipoles(50).values


def fit_bump(name: str, samples: Samples) -> None:
    points = as_points(as_batch(samples.points))
    envelope = guesses.scalars if name.endswith("scalar") else guesses.tensors
    truth = np.log(np.abs(samples.parts[name][:, : len(ELL)])) - envelope(ELL)(points)[0]

    def residuals(bump: Bump) -> Array:
        recombination = bump.recombination(ELL)
        errors = truth - np.log(recombination) - bump.log_excess(points, ELL, recombination)
        return errors - errors.mean()

    positive = ("width", "fall", "knee")
    [fitted] = fit_constants(residuals, [START], positive, loss="soft_l1", f_scale=0.3, ftol=1e-8)
    print_constants(name, START, fitted, SHIPPED[name])
    errors = [rms(residuals(bump)) for bump in (START, fitted, SHIPPED[name])]
    print_row("Rms error of the logarithm", errors, ".3g")
    print_row("The same with no bump, less each mean", [rms(truth - truth.mean(axis=0))], ".3g")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("campaign", type=Path)
    parser.add_argument("--points", type=int, default=1000)
    options = parser.parse_args()
    folder = Folder(options.campaign)
    fit_inputs = read_training_set(folder, take_snapshot(folder)).fit_inputs
    for name in SHIPPED:
        samples = fit_inputs[name[:2]].samples
        over_box = ~samples.holdout & ~samples.near_peak
        fit_bump(name, samples.take(over_box & (np.cumsum(over_box) <= options.points)))


if __name__ == "__main__":
    main()
