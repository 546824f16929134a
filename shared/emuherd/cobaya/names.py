"""Cobaya's names for derived parameters, and those that follow from others."""

import math
from collections.abc import Callable, Collection

from emuherd.jobs.boltzmann.camb_options import CAMB_DEFAULTS
from emuherd.physics.aliases import aliases_for, takes_matter_parameters
from emuherd.physics.constants import DENSITY_PER_EV

#: CAMB's names for the parameters of a CMB job.
CMB_ALIASES = aliases_for(())
#: Derived parameters: Cobaya's names, and emuherd's.
RENAMED = {
    "omegal": "omega_de",
    "yheused": "YHe",
    "yhe": "YHe",
    "YpBBN": "Y_p",
    "zre": "zrei",
    "omegabh2": "ombh2",
    "omegach2": "omch2",
    "omegak": "omk",
    "omegan2": "omnuh2",
    "N_eff": "nnu",
}

#: The names of some values, and a function of them.
Derivation = tuple[tuple[str, ...], Callable[..., float]]
_OF_MATTER_PARAMETERS: dict[str, Derivation] = {
    "H0": (("h",), lambda h: 100 * h),
    "omegam": (("omega_m", "h"), lambda density, h: density / h**2),
    "ombh2": (("omega_b",), float),
    "omch2": (("omega_m", "omega_b", "omega_nu"), lambda matter, b, nu: matter - b - nu),
    "omnuh2": (("omega_nu",), float),
}
_OF_ANY: dict[str, Derivation] = {
    **{name: ((), CAMB_DEFAULTS[name].__float__) for name in ("omk", "nnu", "TCMB")},
    "As": (("logA",), lambda log_amplitude: 1e-10 * math.exp(log_amplitude)),
    "h": (("H0",), lambda hubble: hubble / 100),
    "omnuh2": (("mnu", "TCMB"), lambda mass, t: DENSITY_PER_EV * mass * (t / 2.7255) ** 3),
    **{
        fraction: ((density, "h"), lambda density, h: density / h**2)
        for fraction, density in (("omegab", "ombh2"), ("omegac", "omch2"), ("omeganu", "omnuh2"))
    },
}


def derivations(parameters: Collection[str], scalars: Collection[str]) -> dict[str, Derivation]:
    """Return how each further value follows from an emulator's parameters and scalars."""
    known, found = {*parameters, *scalars}, {}
    of_matter = _OF_MATTER_PARAMETERS if takes_matter_parameters(parameters) else {}
    renamed: dict[str, Derivation] = {alias: ((name,), float) for alias, name in RENAMED.items()}
    for name, derivation in (*of_matter.items(), *_OF_ANY.items(), *renamed.items()):
        if name not in known and known.issuperset(derivation[0]):
            known.add(name)
            found[name] = derivation
    return found
