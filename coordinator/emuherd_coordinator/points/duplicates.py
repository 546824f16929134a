"""When two points are one."""

import hashlib
from collections.abc import Sequence

import numpy as np
import scipy

from emuherd.errors import InputError
from emuherd.parameters import ParameterSpace, Point
from emuherd_coordinator.ledger.points import DesignPoint

#: Points this close in every coordinate of the unit cube are one point, typed twice.
_SAME = 1e-6


def short_digest(values: Point) -> str:
    return hashlib.sha256(repr(sorted(values.items())).encode()).hexdigest()[:12]


def first_alike(everything: Sequence[Point], space: ParameterSpace) -> list[int]:
    """For each point, the index of the first at the same place."""
    coordinates = np.array([space.to_unit(each) for each in everything])
    places, starts, place_of = np.unique(
        coordinates, axis=0, return_index=True, return_inverse=True
    )
    near = scipy.spatial.KDTree(places).query_ball_point(places, _SAME, p=np.inf)
    earliest = np.array([starts[others].min() for others in near])
    first: list[int] = earliest[place_of].tolist()
    for index in range(len(first)):
        first[index] = first[first[index]]
    return first


def check_clashes(everything: Sequence[DesignPoint], first: Sequence[int]) -> None:
    named: dict[str, int] = {}
    for index, each in enumerate(everything):
        twin = everything[first[index]]
        if twin.role != each.role:
            raise InputError(
                f"{each.name} is the same point as {twin.name}, a {twin.role} point, and hold-out "
                "never enters training; leave it out."
            )
        if named.setdefault(each.name, first[index]) != first[index]:
            raise InputError(f"Two different points are named {each.name}; rename the newer.")
