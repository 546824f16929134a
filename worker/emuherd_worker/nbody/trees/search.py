"""Find what lies near a box in a forest. A box is its centre and its half-sides."""

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import inlined
from emuherd_worker.nbody.trees.forest import Forest, Index

_U = np.uint64
_F = np.float32
Triple = tuple[_F, _F, _F]
MOST_IMAGES = 27


@inlined
def box_of(boxes: Array, node: Index) -> tuple[Triple, Triple]:
    centre = boxes[node, 0], boxes[node, 1], boxes[node, 2]
    return centre, (boxes[node, 3], boxes[node, 4], boxes[node, 5])


@inlined
def images(size: float, centre: Triple, half: Triple, reach: _F, shifts: Array) -> int:
    """Fill rows of `shifts` with the moves by whole periods that keep the forest in reach."""
    count = 0
    for x in _periods(centre[0], half[0] + reach, size):
        for y in _periods(centre[1], half[1] + reach, size):
            for z in _periods(centre[2], half[2] + reach, size):
                shifts[count, 0], shifts[count, 1], shifts[count, 2] = x * size, y * size, z * size
                count += 1
    return count


@inlined
def moved(centre: Triple, shifts: Array, image: int) -> Triple:
    return centre[0] + shifts[image, 0], centre[1] + shifts[image, 1], centre[2] + shifts[image, 2]


@inlined
def roots_near(forest: Forest, centre: Triple, half: Triple, reach: _F, found: Array) -> _U:
    """Fill `found` with the roots of the plots in reach, unwrapped. It needs a spare place."""
    side, roots, scale, count = forest.side, forest.roots, forest.side / forest.size, _U(0)
    for x in _plots(centre[0], half[0] + reach, scale, side):
        for y in _plots(centre[1], half[1] + reach, scale, side):
            for z in _plots(centre[2], half[2] + reach, scale, side):
                plot = _U((x * side + y) * side + z)
                found[count] = roots[plot]
                count += _U(roots[plot + _U(1)] > roots[plot])
    return count


@inlined
def gap(one: Triple, half: Triple, other: Triple, other_half: Triple) -> _F:
    """The squared distance between two boxes."""
    x = max(abs(one[0] - other[0]) - half[0] - other_half[0], _F(0))
    y = max(abs(one[1] - other[1]) - half[1] - other_half[1], _F(0))
    z = max(abs(one[2] - other[2]) - half[2] - other_half[2], _F(0))
    return x * x + y * y + z * z


@inlined
def _periods(centre: _F, reach: _F, size: float) -> range:
    return range(-int(centre + reach >= size), 1 + int(centre - reach < 0))


@inlined
def _plots(centre: _F, reach: _F, scale: float, side: int) -> range:
    return range(
        max(int((centre - reach) * scale), 0), min(int((centre + reach) * scale) + 1, side)
    )
