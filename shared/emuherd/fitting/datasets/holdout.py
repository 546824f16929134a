"""Which of a user's points only measure the emulator."""

from collections.abc import Sequence
from hashlib import sha256

import numpy as np

from emuherd.arrays import Array, Mask
from emuherd.errors import InputError
from emuherd.models.repeated_values import groups_of
from emuherd.parameters import Point

#: A tenth is held out, unless that would be fewer or more than these.
_FEWEST_HELD_OUT, _MOST_HELD_OUT = 3, 1000


def check_holdout(count: int | None, most: int) -> None:
    if count is not None and not (isinstance(count, int) and 0 <= count <= most):
        raise InputError(f"The hold-out is a number of points, from 0 to {most}.")


def held_out(points: Sequence[Point], count: int | None) -> Mask:
    """Which points measure the emulator. The order of rows and columns makes no difference.

    Those at the ends of a parameter's range are taken last, as the region ends with its points.
    """
    if count is None:
        count = min(len(points) // 10, _MOST_HELD_OUT)
        count *= count >= _FEWEST_HELD_OUT
    chosen = np.zeros(len(points), dtype=bool)
    if count:
        table = np.array([[point[name] for name in points[0]] for point in points])
        groups, tied = groups_of(table)  # Such points measure nothing unless they go together.
        order = np.lexsort((_lots(table), _lots(table[:, tied])))[::-1]
        ends = [table[order].argmin(axis=0), table[order].argmax(axis=0)]
        inner = ~np.isin(np.arange(len(order)), ends)
        if tied:
            inner = ~np.isin(groups[order], groups[order][np.array(ends)[:, tied]])
        chosen[np.append(order[~inner], order[inner])[-count:]] = True
    return chosen


def _lots(table: Array) -> list[bytes]:
    """A random order that follows from each row's values alone."""
    return [sha256(np.sort(row).astype("<f4").tobytes()).digest() for row in table]
