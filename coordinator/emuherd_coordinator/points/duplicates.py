"""Tell when two submitted points are the same point."""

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
    """Twelve hexadecimal digits that name a point by its values."""
    return hashlib.sha256(repr(sorted(values.items())).encode()).hexdigest()[:12]


def first_duplicates(points: Sequence[Point], space: ParameterSpace) -> list[int]:
    """For each point, the index of the first at the same place."""
    coordinates = np.array([space.to_unit(point) for point in points])
    places, starts, place_of = np.unique(
        coordinates, axis=0, return_index=True, return_inverse=True
    )
    near = scipy.spatial.KDTree(places).query_ball_point(places, _SAME, p=np.inf)
    earliest = np.array([starts[others].min() for others in near])
    first: list[int] = earliest[place_of].tolist()
    for index in range(len(first)):
        first[index] = first[first[index]]
    return first


def check_clashes(points: Sequence[DesignPoint], first: Sequence[int]) -> None:
    """Refuse a point that repeats one of another role, or a name that two points share.

    `first` is what `first_duplicates` gives for them.
    """
    named: dict[str, int] = {}
    for index, point in enumerate(points):
        original = points[first[index]]
        if original.role != point.role:
            raise InputError(
                f"{point.name} is the same point as {original.name}, a {original.role} point, and "
                "hold-out never enters training; leave it out."
            )
        if named.setdefault(point.name, first[index]) != first[index]:
            raise InputError(f"Two different points are named {point.name}; rename the newer.")
