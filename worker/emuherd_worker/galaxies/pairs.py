"""Count pairs of points in a periodic box, in double precision. The line of sight is z.

Points are sorted into columns along z. A point's partners in a nearby column are then one run of
that column, whose ends only move forwards. Their squared separations are gathered in a buffer, and
binned from there by a table over a float's leading bits.
"""

from typing import NamedTuple

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.galaxies.separations import LANES, append_near
from emuherd_worker.nbody.compilation import inlined, kernel

_U = np.uint64
_BUFFERED = 1024
#: The table has an entry for each value of a double's exponent and of its next six bits.
_SHIFT, _ENTRIES = 46, 2048
#: A column is narrowed until a run holds about so many points, but not past a quarter of the reach.
_RUN, _MOST_DIVISIONS = 24, 4


class Columns(NamedTuple):
    """Points in square columns, each sorted by z and continued by its own periodic images.

    Attributes
    ----------
    points
        Of shape (3, points), with some padding at the end.
    starts
        For each column: where its images below the box, its own points and its images above begin.
    """

    points: Array
    starts: Array
    per_side: int
    box: float


def columns_per_side(count: float, box: float, reach: float, depth: float) -> int:
    """Choose the columns for so many points, whose pairs span `reach` across and `depth` along."""
    in_run = count * reach**2 * 2 * depth / box**3
    divisions = np.clip(np.rint(np.sqrt(in_run / _RUN)), 1, _MOST_DIVISIONS)
    return int(np.clip(divisions * box / reach, 1, np.sqrt(count) + 1))


def in_columns(position: Array, box: float, per_side: int, depth: float) -> Columns:
    """Sort positions of shape (points, 3), which lie in the box, for pairs up to `depth` in z."""
    by_z = np.argsort(position[:, 2])
    return Columns(*_fill(position, by_z, box, per_side, depth), per_side, box)


def count_pairs(
    one: Columns, other: Columns | None, edges: Array, depth: float = 0, mu_bins: int = 1
) -> Array:
    """Count the pairs between two sets, or each pair of one set once. The shape is (bins, mu).

    With a `depth`, the edges are of the projected separation, and pairs lie closer than that in z.
    A bin holds its lower edge, and not its upper one.
    """
    squares = np.append(edges**2, np.inf)
    first_key = max(int(squares[-2:].view(np.int64)[0] >> _SHIFT) - _ENTRIES + 1, 0)
    lowest = ((first_key + np.arange(_ENTRIES)) << _SHIFT).view(float)
    table = np.append(0, squares.searchsorted(lowest[1:], side="right")).astype(np.uint32)
    counts = np.zeros((len(edges) + 1, mu_bins), np.int64)
    _count(one, other or one, other is None, float(depth), squares, table, first_key, counts)
    return counts[1:-1]


@kernel
def _fill(
    position: Array, by_z: Array, box: float, per_side: int, depth: float
) -> tuple[Array, Array]:
    places, sizes = np.empty(len(by_z), np.int64), np.zeros(3 * per_side**2 + 1, np.int64)
    for p in range(len(by_z)):
        i = min(int(position[p, 0] * per_side / box), per_side - 1)
        j = min(int(position[p, 1] * per_side / box), per_side - 1)
        places[p] = place = 3 * (i * per_side + j)
        sizes[place + 1] += position[p, 2] >= box - depth
        sizes[place + 2] += 1
        sizes[place + 3] += position[p, 2] <= depth
    starts = np.cumsum(sizes)
    free, points = starts.copy(), np.zeros((3, starts[-1] + LANES))
    for p in by_z:
        x, y, z = position[p, 0], position[p, 1], position[p, 2]
        for image in range(int(z < box - depth), 2 + int(z <= depth)):
            at = free[places[p] + image]
            points[0, at], points[1, at], points[2, at] = x, y, z + (image - 1) * box
            free[places[p] + image] += 1
    return points, starts


@kernel
def _count(
    one: Columns,
    other: Columns,
    same: bool,
    depth: float,
    squares: Array,
    table: Array,
    first_key: int,
    counts: Array,
) -> None:
    side, width, limit = one.per_side, one.box / one.per_side, squares[-2]
    span, along = int(np.ceil(np.sqrt(limit) / width)), 0.0 if depth else 1.0
    longest = (other.starts[3::3] - other.starts[:-1:3]).max()
    found, held = np.empty((2, _BUFFERED + longest + LANES)), _U(0)
    separations, heights, points, zs = found[0], found[1], other.points, other.points[2]
    for column in range(side * side):
        i, j = divmod(column, side)
        first, last = _U(one.starts[3 * column + 1]), _U(one.starts[3 * column + 2])
        for di in range(0 if same else -span, span + 1 if first < last else -span):
            for dj in range(0 if same and not di else -span, span + 1):
                gap = width**2 * (max(abs(di) - 1, 0) ** 2 + max(abs(dj) - 1, 0) ** 2)
                if gap >= limit:
                    continue
                reach = depth or np.sqrt(limit - gap)
                (turns_x, ni), (turns_y, nj) = divmod(i + di, side), divmod(j + dj, side)
                low = high = _U(other.starts[3 * (ni * side + nj)])
                end = _U(other.starts[3 * (ni * side + nj) + 3])
                itself = same and not (di or dj)
                for p in range(first, last):
                    x, y = (
                        one.points[0, p] - turns_x * one.box,
                        one.points[1, p] - turns_y * one.box,
                    )
                    z = one.points[2, p]
                    while high < end and zs[high] - z < reach:
                        high += _U(1)
                    while low < high and z - zs[low] >= reach:
                        low += _U(1)
                    for start in range(p + _U(1) if itself else low, high, _U(LANES)):
                        held = append_near(
                            points, start, high, (x, y, z), along, limit, found, held
                        )
                    if held >= _BUFFERED:
                        _bin(separations[:held], heights, squares, table, first_key, counts)
                        held = _U(0)
    _bin(separations[:held], heights, squares, table, first_key, counts)


@inlined
def _bin(
    separations: Array, heights: Array, squares: Array, table: Array, first_key: int, counts: Array
) -> None:
    bits, flat, mu_bins = separations.view(np.int64), counts.reshape(-1), counts.shape[1]
    for n in range(len(separations)):
        row = _U(table[_U(max((bits[n] >> _SHIFT) - first_key, 0))])
        row += _U(separations[n] >= squares[row])
        while separations[n] >= squares[row]:
            row += _U(1)
        if mu_bins > 1:
            mu = np.sqrt(heights[n] / max(separations[n], 1e-300))
            row = row * _U(mu_bins) + _U(min(int(mu * mu_bins), mu_bins - 1))
        flat[row] += 1
