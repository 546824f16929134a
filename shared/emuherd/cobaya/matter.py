"""Mira-Titan's parameters from CAMB's, and CAMB's from those."""

import math
from collections.abc import Callable
from typing import Any

from emuherd.parameters import ParameterSpace, Point
from emuherd.physics.names import MATTER_PARAMETERS

#: A YAML may give these, from which the others follow.
STAND_INS = {"omch2": "omega_m", "logA": "sigma8"}
#: What likelihoods ask a theory for, and follows from the parameters alone.
DERIVED: dict[str, Callable[[Point], float]] = {
    "H0": lambda point: 100 * point["h"],
    "omegam": lambda point: point["omega_m"] / point["h"] ** 2,
    "sigma8": lambda point: point["sigma8"],
    "ombh2": lambda point: point["omega_b"],
    "omch2": lambda point: point["omega_m"] - point["omega_b"] - point["omega_nu"],
    "omnuh2": lambda point: point["omega_nu"],
}


def suits(space: ParameterSpace) -> bool:
    return set(space.names) >= set(MATTER_PARAMETERS)


def in_own_terms(given: Point, emulator: Any) -> Point:
    space, point = emulator.space, dict(given)
    if "omch2" in point:
        known = space.fixed | point
        point["omega_m"] = point.pop("omch2") + known["omega_b"] + known["omega_nu"]
    if "logA" in point:
        amplitude = 1e-10 * math.exp(point.pop("logA"))
        each = space.varied.get("sigma8")
        trial = sum(each.range) / 2 if each else space.fixed["sigma8"]
        # In linear theory As goes as sigma8 squared.
        point["sigma8"] = trial * math.sqrt(amplitude / emulator["As"](point | {"sigma8": trial}))
    return point
