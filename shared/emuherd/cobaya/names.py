"""Cobaya's names for derived parameters, and those that follow from a point alone."""

import math
from collections.abc import Callable

from emuherd.arrays import Values
from emuherd.parameters import ParameterSpace
from emuherd.physics.aliases import aliases_for, takes_matter_parameters

#: CAMB's names for the parameters of a CMB job.
CMB_ALIASES = aliases_for(())
#: Derived parameters: Cobaya's names, and emuherd's.
RENAMED = {"omegal": "omega_de", "yheused": "YHe", "YpBBN": "Y_p", "zre": "zrei"}

_FromPoint = dict[str, Callable[[Values], float]]
_FROM_MATTER_POINT: _FromPoint = {
    "H0": lambda point: 100 * point["h"],
    "omegam": lambda point: point["omega_m"] / point["h"] ** 2,
    "sigma8": lambda point: point["sigma8"],
    "ombh2": lambda point: point["omega_b"],
    "omch2": lambda point: point["omega_m"] - point["omega_b"] - point["omega_nu"],
    "omnuh2": lambda point: point["omega_nu"],
}


def derived_from_point(space: ParameterSpace) -> _FromPoint:
    """Return the formula of each derived parameter that needs no prediction."""
    formulas = dict(_FROM_MATTER_POINT) if takes_matter_parameters(space.names) else {}
    if "logA" in space.names:
        formulas["As"] = lambda point: 1e-10 * math.exp(point["logA"])
    if "theta_MC_100" in space.names:
        formulas["theta_MC_100"] = lambda point: point["theta_MC_100"]
    return formulas
