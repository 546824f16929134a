"""Fit the three constants of the nonlinear boost in the baseline `cmb_lensing/1`.

    python scripts/fit_lensing_boost.py WORK_FOLDER [--runs 30] [--tests 10] [--seed 3]

This is least squares on CAMB's ln `pp`, less its mean over the models, which an emulator learns at
once. The shipped constants are round numbers that cross-validation of whole emulators picked, on
training points of `pico`. That takes a campaign and a training for each trial, and isn't repeated
here, so this fit doesn't land on them; docs/validation/fitted-constants.md compares the two. It
changes nothing, as saved emulators rest on the shipped constants.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from camb_runs import computed, lensing, pico_points
from constants import fit_constants, print_constants, print_row, rms

from emuherd.arrays import Array
from emuherd.baselines.cmb.guesses import inputs_alone
from emuherd.baselines.cmb.potential import BOOST, BoostConstants, Potential
from emuherd.numerics.points import as_batch, as_points
from emuherd.parameters import Point

#: An outer power of 0 is linear theory.
START = BoostConstants(scale=1, inner=1, outer=0)
ELL = np.geomspace(10, 3000, 24).round()
#: The parameters that bear on the lensing, beside those that the baseline's own inputs replace.
PARAMETERS = ("theta_MC_100", "logA", "ns", "w")


class Models:
    """CAMB's lensing spectra at some points, to compare with the baseline's."""

    def __init__(self, folder: Path, points: Sequence[Point]) -> None:
        batch = as_points(as_batch(points))
        self._potential = Potential(batch)
        self._truth = np.log(computed(folder, lensing, points)["pp"][:, ELL.astype(int) - 2])
        columns = (batch[name] for name in PARAMETERS)
        self._inputs = np.column_stack([np.ones(len(points)), inputs_alone()(batch)[1], *columns])

    def residuals(self, boost: BoostConstants) -> Array:
        """CAMB's ln `pp` less the baseline's, as (model, ell)."""
        return self._truth - self._potential.lensing(ELL, boost)

    def left_out(self, boost: BoostConstants) -> Array:
        """Each model's error, in a linear fit of the residuals to all the others."""
        hat, residuals = self._inputs @ np.linalg.pinv(self._inputs), self.residuals(boost)
        return (residuals - hat @ residuals) / (1 - hat.diagonal())[:, None]

    def scatter(self, boost: BoostConstants, about: "Models | None" = None) -> Array:
        """The residuals less their mean, over these models or over others."""
        return self.residuals(boost) - (about or self).residuals(boost).mean(axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where CAMB's runs are kept")
    parser.add_argument("--runs", type=int, default=30, help="models to fit, 20 or more")
    parser.add_argument("--tests", type=int, default=10, help="further models, only to test")
    parser.add_argument("--seed", type=int, default=3)
    options = parser.parse_args()
    points = pico_points(options.runs + options.tests, options.seed)
    training = Models(options.folder, points[: options.runs])
    testing = Models(options.folder, points[options.runs :])

    [boost] = fit_constants(training.scatter, [START], positive=("scale", "inner"), x_scale=1)
    print_constants("The boost", START, boost, BOOST)
    print_row("\nRms errors of pp, in percent", ["start", "fitted", "shipped"], "")
    for label, errors in (
        ("Fitted models", training.scatter),
        ("Test models", lambda constants: testing.scatter(constants, about=training)),
        ("Left out of a linear fit in the inputs", training.left_out),
    ):
        print_row(
            label, [100 * rms(errors(constants)) for constants in (START, boost, BOOST)], ".3g"
        )


if __name__ == "__main__":
    main()
