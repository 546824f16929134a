"""CAMB's and Cobaya's names for parameters, and how to convert their values to emuherd's."""

import math
from collections.abc import Callable

from emuherd.physics.constants import DENSITY_PER_EV

#: For each of their names: emuherd's name, and the conversion.
Aliases = dict[str, tuple[str, Callable[[float], float]]]

CMB_ALIASES: Aliases = {
    "As": ("logA", lambda value: math.log(1e10 * value) if value > 0 else -1e9),
    "cosmomc_theta": ("theta_MC_100", lambda value: 100 * value),
    "thetastar": ("thetastar_100", lambda value: 100 * value),
    "omegak": ("omk", float),
    "omegabh2": ("ombh2", float),
    "omegach2": ("omch2", float),
    "yhe": ("YHe", float),
}
MATTER_ALIASES: Aliases = CMB_ALIASES | {
    "H0": ("h", lambda value: value / 100),
    "ombh2": ("omega_b", float),
    "omegabh2": ("omega_b", float),
    "w": ("w0", float),
    "mnu": ("omega_nu", lambda value: DENSITY_PER_EV * value),
    "omnuh2_active": ("omega_nu", float),
}
#: Derived parameters: Cobaya's names, and emuherd's.
RENAMED = {"omegal": "omega_de", "yheused": "YHe", "YpBBN": "Y_p", "zre": "zrei"}
