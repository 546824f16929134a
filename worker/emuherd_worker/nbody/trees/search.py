"""Find the nodes of k-d trees that lie near a box, which is given by its centre and half-sides."""

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import inlined
from emuherd_worker.nbody.trees.kdtree import Index, KdTrees, Vector3

_U = np.uint64
_F = np.float32
MAX_IMAGES = 27


@inlined
def node_box(bounds: Array, node: Index) -> tuple[Vector3, Vector3]:
    """Return the centre and the half-sides of a node's bounding box."""
    centre = bounds[node, 0], bounds[node, 1], bounds[node, 2]
    return centre, (bounds[node, 3], bounds[node, 4], bounds[node, 5])


@inlined
def list_images(size: float, centre: Vector3, half: Vector3, radius: _F, shifts: Array) -> int:
    """List in `shifts` the periodic images of a box that come within `radius` of the volume.

    Returns their number, which is at most `MAX_IMAGES`.
    """
    count = 0
    for x in _period_range(centre[0], half[0] + radius, size):
        for y in _period_range(centre[1], half[1] + radius, size):
            for z in _period_range(centre[2], half[2] + radius, size):
                shifts[count, 0], shifts[count, 1], shifts[count, 2] = x * size, y * size, z * size
                count += 1
    return count


@inlined
def shifted(centre: Vector3, shifts: Array, image: int) -> Vector3:
    """Return the centre of one periodic image."""
    return centre[0] + shifts[image, 0], centre[1] + shifts[image, 1], centre[2] + shifts[image, 2]


@inlined
def roots_near(trees: KdTrees, centre: Vector3, half: Vector3, radius: _F, out: Array) -> _U:
    """List in `out` the roots of the top-level cells within `radius` of a box, without wrapping.

    Returns their number. `out` needs one spare element.
    """
    side, roots = trees.cells_per_side, trees.roots
    scale, count = side / trees.box_size, _U(0)
    for x in _cell_range(centre[0], half[0] + radius, scale, side):
        for y in _cell_range(centre[1], half[1] + radius, scale, side):
            for z in _cell_range(centre[2], half[2] + radius, scale, side):
                cell = _U((x * side + y) * side + z)
                out[count] = roots[cell]
                count += _U(roots[cell + _U(1)] > roots[cell])
    return count


@inlined
def box_distance2(one: Vector3, half: Vector3, other: Vector3, other_half: Vector3) -> _F:
    """Return the squared distance between two boxes, which is 0 if they overlap."""
    x = max(abs(one[0] - other[0]) - half[0] - other_half[0], _F(0))
    y = max(abs(one[1] - other[1]) - half[1] - other_half[1], _F(0))
    z = max(abs(one[2] - other[2]) - half[2] - other_half[2], _F(0))
    return x * x + y * y + z * z


@inlined
def _period_range(centre: _F, radius: _F, size: float) -> range:
    return range(-int(centre + radius >= size), 1 + int(centre - radius < 0))


@inlined
def _cell_range(centre: _F, radius: _F, scale: float, side: int) -> range:
    first, last = int((centre - radius) * scale), int((centre + radius) * scale)
    return range(max(first, 0), min(last + 1, side))
