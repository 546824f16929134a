"""Mira-Titan's parameters from CAMB's, and CAMB's from those."""

import math
from collections.abc import Callable
from typing import Any

from emuherd.parameters import ParameterSpace, Point
from emuherd.physics.names import MATTER_PARAMETERS

#: A YAML may give each of these in place of the emulator's parameter, which then follows from it.
STAND_INS = {"omch2": "omega_m", "logA": "sigma8"}
#: Derived parameters that follow from the point alone.
DERIVED: dict[str, Callable[[Point], float]] = {
    "H0": lambda point: 100 * point["h"],
    "omegam": lambda point: point["omega_m"] / point["h"] ** 2,
    "sigma8": lambda point: point["sigma8"],
    "ombh2": lambda point: point["omega_b"],
    "omch2": lambda point: point["omega_m"] - point["omega_b"] - point["omega_nu"],
    "omnuh2": lambda point: point["omega_nu"],
}


def is_matter_space(space: ParameterSpace) -> bool:
    """Return whether the space has Mira-Titan's parameters."""
    return set(space.names) >= set(MATTER_PARAMETERS)


def replace_stand_ins(given: Point, emulator: Any) -> Point:
    """Return the point with omega_m for omch2, and sigma8 for logA."""
    space, point = emulator.space, dict(given)
    if "omch2" in point:
        known = space.fixed | point
        point["omega_m"] = point.pop("omch2") + known["omega_b"] + known["omega_nu"]
    if "logA" in point:
        amplitude = 1e-10 * math.exp(point.pop("logA"))
        span = space.varied.get("sigma8")
        trial = sum(span.range) / 2 if span else space.fixed["sigma8"]
        # In linear theory As goes as sigma8 squared.
        point["sigma8"] = trial * math.sqrt(amplitude / emulator["As"](point | {"sigma8": trial}))
    return point
