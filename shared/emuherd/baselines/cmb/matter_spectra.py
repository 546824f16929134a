"""The baselines of Mira-Titan's matter spectra, with wiggles and Halofit, in the CMB's parameters.

They are for flat models over ranges so wide that the wiggles and the nonlinear scale move far.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from emuherd.arrays import Array
from emuherd.baselines.baseline import Guess
from emuherd.baselines.cmb.expansion import expansion
from emuherd.baselines.matter.growth import GROWTH, growth_solver
from emuherd.baselines.matter.spectrum import SpectrumModel
from emuherd.numerics.formulas import join, take
from emuherd.numerics.points import Points

#: logA less the model's own log amplitude. It makes Planck 2018's logA give its sigma8 of 0.811.
_AMPLITUDE_OFFSET = 10.0634
#: Of Mira-Titan's extra inputs, the last is an error of normalising by sigma8, which isn't made.
_KEPT_FEATURES = np.arange(7)
_AMPLITUDE = SpectrumModel(np.ones(1), np.zeros(1))


def in_cmb_parameters(on_grid: Callable[[Array, Array], Guess]) -> Callable[[Array, Array], Guess]:
    """A baseline in Mira-Titan's parameters, with sigma8 and the densities as further inputs."""

    def converted(k: Array, z: Array) -> Guess:
        original = on_grid(k, z)

        def guess(points: Points) -> tuple[Any, Array]:
            log, own = points.xp.log, points.once(_matter_parameters)
            model, features = original(own)
            densities = log(own["omega_m"]), own["omega_b"] / own["omega_m"]
            return model, join(take(features, _KEPT_FEATURES), log(own["sigma8"]), *densities)

        return guess

    return converted


def _matter_parameters(points: Points) -> Points:
    universe = expansion(points)
    values = {"omega_m": universe.matter, "omega_b": universe.ombh2, "omega_nu": universe.neutrino}
    values |= {"h": universe.h, "ns": points["ns"], "w0": points["w"], "wa": points.get("wa", 0.0)}
    if "sigma8" in points:
        return Points(values | {"sigma8": points["sigma8"]}, points.xp, points.batch)
    unit = Points(values | {"sigma8": 1.0}, points.xp, points.batch)
    excess = points["logA"] - _AMPLITUDE_OFFSET - _AMPLITUDE(unit).log_amplitude
    own = Points(values | {"sigma8": points.xp.exp(excess / 2)}, points.xp, points.batch)
    own.shared[growth_solver(GROWTH)] = unit.once(growth_solver(GROWTH))  # It has no amplitude.
    return own
