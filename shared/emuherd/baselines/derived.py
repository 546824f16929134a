"""Quantities that a constraint may name beside the parameters, such as H0 for an acoustic angle.

They bound the regions of saved emulators, so their numbers are as fixed as any baseline's.
"""

from collections.abc import Callable, Collection
from typing import Any

from emuherd.arrays import Values
from emuherd.baselines.cmb.expansion import (
    HIGHEST_H,
    LOWEST_H,
    Expansion,
    expansion,
    with_stand_ins,
)
from emuherd.numerics.points import as_points

_QUANTITIES: dict[str, Callable[[Expansion], Any]] = {
    "H0": lambda universe: 100 * universe.h,
    "theta_MC_100": lambda universe: universe.theta,
    "theta_at_H0_30": lambda universe: universe.theta_at(LOWEST_H),
    "theta_at_H0_100": lambda universe: universe.theta_at(HIGHEST_H),
    "horizon_angle_at_H0_100": lambda universe: universe.horizon_angle_at(HIGHEST_H),
    "tau_at_zrei_50": lambda universe: universe.tau_max,
    "phantom_crossing": lambda universe: universe.phantom_crossing,
}
_NEEDED = {"ombh2", "omch2", "theta_MC_100", "omk", "w", "mnu"}


def derived_quantity(name: str, values: Values) -> Any:
    """The value of a derived quantity, as a scalar for `Points`, and else flat like the values."""
    quantity = _QUANTITIES[name](expansion(points := as_points(values)))
    return quantity if points is values or not getattr(quantity, "ndim", 0) else quantity[:, 0]


def missing_parameters(name: str, parameters: Collection[str]) -> set[str]:
    """What a name needs beyond these parameters: itself, unless it is or follows from some."""
    if name in parameters:
        return set()
    return _NEEDED - with_stand_ins(parameters) if name in _QUANTITIES else {name}
