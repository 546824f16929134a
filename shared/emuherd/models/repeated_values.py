"""Training points that repeat values: a grid's levels, or many settings at each cosmology.

Leaving one point out keeps the others that share its values, so it says nothing of fresh points.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from emuherd.arrays import Array, within
from emuherd.numerics.formulas import namespace, take

_MAX_LEVELS = 30


def levels_of(coordinates: Array) -> Array:
    """A parameter's distinct values, if they are few and repeat. Otherwise none."""
    distinct, counts = np.unique(coordinates.round(9), return_counts=True)
    return distinct if len(distinct) <= _MAX_LEVELS and _repeat(counts) else distinct[:0]


def _repeat(counts: Array) -> bool:
    """Whether most values come more than once. Many points on one face don't make a grid."""
    return bool(np.median(counts) >= 2 or len(counts) == 2)


def groups_of(coordinates: Array, names: Sequence[str] = ()) -> tuple[Array, list[int]]:
    """A group's number for each row, and the columns whose values repeat together within groups.

    Rows that have one of the `names` in common are a group. If none do, it takes two such columns
    to make groups, and otherwise each row is one of its own.
    """
    if len(set(names)) < len(names):
        groups = np.unique(names, return_inverse=True)[1]
        return groups, constant_within(coordinates, groups)
    columns: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for column, along in enumerate(coordinates.T):
        _, firsts, places = np.unique(along.round(9), return_index=True, return_inverse=True)
        if len(firsts) > 2 and _repeat(np.bincount(places)):
            columns[tuple(firsts[places].tolist())].append(column)
    firsts_of_rows, tied = max(columns.items(), key=lambda item: len(item[1]), default=((), []))
    if len(tied) < 2:
        return np.arange(len(coordinates)), []
    return np.unique(firsts_of_rows, return_inverse=True)[1], tied


def constant_within(coordinates: Array, groups: Array) -> list[int]:
    """The columns that have one value in each group."""
    _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
    return np.flatnonzero(np.isclose(coordinates, coordinates[firsts][places]).all(0)).tolist()


def members(groups: Array) -> list[Array]:
    """The rows of each group that has several."""
    order = np.argsort(groups, kind="stable")
    starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)[1:]
    return [
        order[at : at + size] for at, size in zip(starts[sizes > 1], sizes[sizes > 1], strict=True)
    ]


@dataclass(frozen=True)
class BetweenLevels:
    """The further error between the few values that one parameter took in the training points."""

    #: The parameter's place among the varied ones, and its levels in its design coordinate.
    place: int
    levels: Array
    #: (values,): the std of the model's error midway between two levels.
    midway: Array

    def std(self, at: Array) -> Array:
        """The std at a design coordinate. Beyond the last level, it goes on growing."""
        above = 1 + namespace(at).searchsorted(self.levels[1:-1], at)
        low, high = take(self.levels, above - 1), take(self.levels, above)
        step = (at - low) / (high - low)
        return abs(4 * step * (1 - step)) * self.midway

    def arrays(self) -> dict[str, Array]:
        return {f"levels/{self.place}/at": self.levels, f"levels/{self.place}/midway": self.midway}

    @classmethod
    def all_from_arrays(
        cls, arrays: Mapping[str, Array], parameters: int, values: int
    ) -> tuple["BetweenLevels", ...]:
        groups = {place: within(arrays, f"levels/{place}/") for place in range(parameters)}
        found = tuple(cls(place, own["at"], own["midway"]) for place, own in groups.items() if own)
        for between in found:
            rising = (
                between.levels.ndim == 1
                and len(between.levels) > 1
                and np.diff(between.levels).min() > 0
            )
            if not rising or between.midway.shape != (values,):
                raise ValueError("the errors between levels don't fit their model")
        return found
