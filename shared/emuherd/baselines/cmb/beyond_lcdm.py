"""Further inputs for the baselines, where w, wa, the neutrinos' mass and N_eff all vary widely."""

from collections.abc import Callable
from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd.baselines.baseline import Baseline
from emuherd.baselines.cmb.expansion import expansion
from emuherd.baselines.cmb.guesses import lensing_features, with_inputs
from emuherd.baselines.cmb.potential import potential
from emuherd.baselines.constants import DENSITY_PER_EV, STANDARD_NNU
from emuherd.numerics.formulas import join
from emuherd.numerics.points import Points

_EARLY_A = 1 / 30
_TAIL_ELL = np.array([4000.0])  # Such lenses make the power beyond the damping tail.


def with_further_inputs(baseline: Baseline) -> Baseline:
    """The same baseline with these inputs too, and a spectrum's with the smallest lenses."""
    further: list[Callable[[Points], Any]] = [_dark_energy_and_neutrinos]
    further += [_smallest_lenses] if baseline.axes == ("ell",) else []
    return with_inputs(
        baseline, lambda points, features: join(features, *map(points.once, further))
    )


def _dark_energy_and_neutrinos(points: Points) -> Array:
    """Dark energy's early share; the mass, stretched near 0; and the mass that a low N_eff loses.

    Below the standard N_eff, CAMB cools three massive neutrinos, and so makes fewer of them. Above
    it, CAMB adds massless ones. No polynomial in N_eff has that kink.
    """
    xp, universe, wa = points.xp, expansion(points), points.get("wa", 0.0)
    growth = xp.exp(3 * wa * (_EARLY_A - 1) - 3 * (universe.w + wa) * np.log(_EARLY_A))
    dark = universe.dark_energy * growth
    mass = universe.neutrino / DENSITY_PER_EV
    lost = 1 - xp.minimum(points.get("nnu", STANDARD_NNU) / STANDARD_NNU, 1.0) ** 0.75
    return join(dark / (dark + universe.cold), xp.log(mass + 0.1), mass * lost)


def _smallest_lenses(points: Points) -> Any:
    """ln of the lensing power at ell = 4000, over that at ell = 1000."""
    return potential(points).lensing(_TAIL_ELL) - sum(points.once(lensing_features))
