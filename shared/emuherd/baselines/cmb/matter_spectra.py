"""The baselines of Mira-Titan's matter spectra and growth, in the CMB's parameters.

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
_AMPLITUDE_OFFSET = 13.962
#: Of Mira-Titan's extra inputs, the last is an error of normalising by sigma8, which isn't made.
_KEPT_FEATURES = np.arange(7)
_AMPLITUDE = SpectrumModel(np.ones(1), np.zeros(1))


def in_cmb_parameters(on_grid: Callable[..., Guess]) -> Callable[..., Guess]:
    """A baseline in Mira-Titan's parameters, with sigma8 and the densities as further inputs."""

    def converted(*axes: Array) -> Guess:
        original = on_grid(*axes)

        def guess(points: Points) -> tuple[Any, Array]:
            return original(points.once(_matter_parameters))[0], points.once(_features)

        return guess

    return converted


def sigma8() -> Guess:
    """sigma8 itself, which is one of Mira-Titan's parameters."""
    return lambda points: (points.xp.log(points["sigma8"]), np.zeros(0))


def _features(points: Points) -> Array:
    log, own = points.xp.log, points.once(_matter_parameters)
    densities = log(own["omega_m"]), own["omega_b"] / own["omega_m"]
    return join(take(_AMPLITUDE(own).features, _KEPT_FEATURES), log(own["sigma8"]), *densities)


def _matter_parameters(points: Points) -> Points:
    universe = expansion(points)
    values = {"omega_m": universe.matter, "omega_b": universe.ombh2, "omega_nu": universe.neutrino}
    values |= {"h": universe.h, "ns": points["ns"], "w0": points["w"], "wa": points.get("wa", 0.0)}
    values["log_t_agn"] = points.get("HMCode_logT_AGN", 7.8)
    if "sigma8" in points:
        return Points(values | {"sigma8": points["sigma8"]}, points.xp, points.batch)
    unit = Points(values | {"sigma8": 1.0}, points.xp, points.batch)
    # By Poisson's equation, the contrast that a potential makes falls with the density.
    amplitude = _AMPLITUDE(unit).log_amplitude + 2 * points.xp.log(universe.cold)
    excess = points["logA"] - _AMPLITUDE_OFFSET - amplitude
    own = Points(values | {"sigma8": points.xp.exp(excess / 2)}, points.xp, points.batch)
    own.shared[growth_solver(GROWTH)] = unit.once(growth_solver(GROWTH))  # It has no amplitude.
    return own
