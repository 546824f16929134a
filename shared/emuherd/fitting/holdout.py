"""Which of a user's points only measure the emulator."""

from collections.abc import Sequence
from hashlib import sha256

import numpy as np

from emuherd.arrays import Mask
from emuherd.errors import InputError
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
        order = np.argsort(_lots(points))[::-1]
        table = np.array([[points[row][name] for name in points[0]] for row in order])
        inner = ~np.isin(np.arange(len(order)), [table.argmin(axis=0), table.argmax(axis=0)])
        chosen[np.append(order[~inner], order[inner])[-count:]] = True
    return chosen


def _lots(points: Sequence[Point]) -> list[bytes]:
    """A random order that follows from each point's values alone."""
    return [
        sha256(np.sort(list(each.values())).astype("<f4").tobytes()).digest() for each in points
    ]
