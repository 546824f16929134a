"""CAMB's names for parameters, and the way from their values to an emulator's."""

from collections.abc import Callable, Collection
from typing import Any

from emuherd.numerics.formulas import namespace
from emuherd.physics.constants import DENSITY_PER_EV
from emuherd.physics.names import MATTER_PARAMETERS

#: For each of CAMB's names: ours, and the conversion to it.
Aliases = dict[str, tuple[str, Callable[[Any], Any]]]


def _same(value: Any) -> Any:
    return value


def _log_amplitude(amplitude: Any) -> Any:
    """An amplitude that isn't positive lands outside any range."""
    xp = namespace(amplitude)
    return xp.log(xp.maximum(1e10 * amplitude, 1e-300))


_CMB_ALIASES: Aliases = {
    "As": ("logA", _log_amplitude),
    "cosmomc_theta": ("theta_MC_100", lambda value: 100 * value),
    "thetastar": ("thetastar_100", lambda value: 100 * value),
    "omegak": ("omk", _same),
    "omegabh2": ("ombh2", _same),
    "omegach2": ("omch2", _same),
    "yhe": ("YHe", _same),
}
_MATTER_ALIASES: Aliases = _CMB_ALIASES | {
    "H0": ("h", lambda value: value / 100),
    "ombh2": ("omega_b", _same),
    "omegabh2": ("omega_b", _same),
    "w": ("w0", _same),
    "mnu": ("omega_nu", lambda value: DENSITY_PER_EV * value),
    "omnuh2_active": ("omega_nu", _same),
}


def takes_matter_parameters(names: Collection[str]) -> bool:
    """Whether these are Mira-Titan's parameters, perhaps with further ones."""
    return set(names) >= set(MATTER_PARAMETERS)


def aliases_for(names: Collection[str]) -> Aliases:
    """CAMB's names that an emulator with these parameters doesn't have itself."""
    known = _MATTER_ALIASES if takes_matter_parameters(names) else _CMB_ALIASES
    return {name: alias for name, alias in known.items() if name not in names}
