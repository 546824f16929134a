"""Choose which of a user's points are held out of training, to measure the emulator's error."""

from collections.abc import Sequence
from hashlib import sha256

import numpy as np

from emuherd.arrays import Array, Mask
from emuherd.errors import InputError
from emuherd.models.repeated_values import groups_of
from emuherd.parameters import Point

_MIN_DEFAULT, _MAX_DEFAULT = 3, 1000


def check_holdout(count: int | None, most: int) -> None:
    """Refuse a size of the hold-out that is not a whole number from 0 to `most`."""
    if count is not None and not (isinstance(count, int) and 0 <= count <= most):
        raise InputError(f"The hold-out is a number of points, from 0 to {most}.")


def choose_holdout(points: Sequence[Point], count: int | None) -> Mask:
    """Which points to hold out: `count` of them or, by default, a tenth up to a limit.

    The choice is random, and the same for any order of rows and columns. Points at the ends of a
    parameter's range are taken last, as the trained region ends with its points. Points that share
    the values of some parameters are taken together, or those left in training would give the
    answer away.
    """
    if count is None:
        count = min(len(points) // 10, _MAX_DEFAULT) if len(points) // 10 >= _MIN_DEFAULT else 0
    chosen = np.zeros(len(points), dtype=bool)
    if count:
        table = np.array([[point[name] for name in points[0]] for point in points])
        groups, shared = groups_of(table)
        order = np.lexsort((_row_hashes(table), _row_hashes(table[:, shared])))[::-1]
        extremes = np.array([table[order].argmin(axis=0), table[order].argmax(axis=0)])
        inner = ~np.isin(np.arange(len(order)), extremes)
        if shared:
            inner = ~np.isin(groups[order], groups[order][extremes[:, shared]])
        chosen[np.append(order[~inner], order[inner])[-count:]] = True
    return chosen


def _row_hashes(table: Array) -> list[bytes]:
    """Keys for a random order that follows from each row's values alone."""
    return [sha256(np.sort(row).astype("<f4").tobytes()).digest() for row in table]
