"""The bump that reionisation puts into polarisation at low multipoles.

Its height goes as the square of the share of photons that scatter, and its place as the distance to
reionisation over the horizon then. In those two terms, the bumps of all models nearly coincide.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd.baselines.baseline import Baseline, Guess
from emuherd.baselines.cmb.expansion import expansion, unit_gauss
from emuherd.baselines.cmb.guesses import optical_depth, reionisation_redshift
from emuherd.baselines.constants import HUBBLE_DISTANCE
from emuherd.numerics.formulas import join, scalar
from emuherd.numerics.points import Points

_NODES, _WEIGHTS = unit_gauss(8)
#: The bump's ripples move too far for one polynomial, so each range of its scale gets a cell.
_SCALE_CUTS = (1.8, 2.7, 3.8, 5.1)
_LEAST_SCALE = 0.1  # Where tau is 0.
_TAIL_END = 6.5


@dataclass(frozen=True)
class Bump:
    """The bump over the power from recombination, with x = (ell + 1/2) / `bump_scale`.

    The bump is x^rise exp(-(x / width)^fall) with a tail, and recombination's power is a broken
    power law. scripts/fit_reionisation_bump.py fits these. Saved emulators rest on them, so they
    never change.
    """

    rise: float
    width: float
    fall: float
    log_tail: float
    log_floor: float
    knee: float
    tilt: float

    def log_excess(self, points: Points, ell: Array, recombination: Array) -> Array:
        """ln of the whole spectrum over recombination's share of it, given at each ell."""
        xp, x = points.xp, (ell + 0.5) / points.once(bump_scale)
        log_x, square = xp.log(x), x * x
        bump = xp.exp(self.rise * log_x - xp.exp(self.fall * (log_x - np.log(self.width))))
        tail = np.exp(self.log_tail) * square / (1 + square * square / _TAIL_END**4)
        odds = xp.exp(optical_depth(points)) - 1
        return xp.log(1 + odds * odds * (bump + tail) / recombination)

    def recombination(self, ell: Array) -> Array:
        """Recombination's power at low multipoles, in units of the bump's height."""
        return np.exp(self.log_floor) * (1 + (ell / self.knee) ** 2) * (ell / 30) ** self.tilt


SCALAR_E = Bump(2.51, 1.80, 2.49, -5.26, -8.33, 9.59, 1.91)
TENSOR_E = Bump(1.65, 2.12, 2.26, -8.74, -17.42, 0.0482, -0.233)
TENSOR_B = Bump(1.50, 1.91, 2.12, -9.16, -7.52, 7.29, -0.239)


def bump_scale(points: Points) -> Any:
    """The transverse distance to reionisation, over how far light had come by then."""
    xp, universe = points.xp, expansion(points)
    first = 1 / xp.sqrt(1 + universe.zstar)
    span = 1 / xp.sqrt(1 + reionisation_redshift(points)) - first
    roots = first + span * _NODES  # Of the scale factor.
    rates = 2 * HUBBLE_DISTANCE * roots / xp.sqrt(universe.density(roots * roots))
    horizon = span * scalar(rates @ _WEIGHTS)
    return _LEAST_SCALE + scalar(
        (universe.transverse(join(universe.chi_star - horizon)) / horizon)[..., 0]
    )


def with_bump(baseline: Baseline, bump: Bump, power: float) -> Baseline:
    """The baseline times the bump to this power, 1/2 for TE, with its scale as an input."""

    def on_grid(ell: Array) -> Guess:
        plain, recombination = baseline.on_grid(ell), bump.recombination(ell)

        def guess(points: Points) -> tuple[Any, Array]:
            model, features = plain(points)
            log_scale = points.xp.log(points.once(bump_scale))
            excess = bump.log_excess(points, ell, recombination)
            return model + power * excess, join(features, log_scale)

        return guess

    return replace(baseline, on_grid=on_grid, cuts=tuple(np.log(_SCALE_CUTS)))
