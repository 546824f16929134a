"""Particles sorted into a grid of cubic top-level cells, with a k-d tree in each cell.

A node is split across its longest side, at a whole number of leaves, so every leaf but a tree's
last is full and fills one SIMD vector. Nodes are stored in depth-first order, so the indices of a
node's children follow from its number of particles.
"""

from typing import NamedTuple

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import Threads, inlined, kernel
from emuherd_worker.nbody.trees.simd import extremes
from emuherd_worker.nbody.trees.vectors import LEAF_SIZE

_U = np.uint64
_F = np.float32
#: Numba types the items of a range as its bounds, which may be signed or unsigned.
Index = _U | int
Vector3 = tuple[_F, _F, _F]
#: A top-level cell holds about this many particles at the mean density.
_PARTICLES_PER_CELL = 64


class KdTrees(NamedTuple):
    """The k-d trees of all the particles in a periodic box, as flat arrays that Numba can take.

    Attributes
    ----------
    box_size, cells_per_side
        The side of the box, and the number of top-level cells along it.
    roots
        The root node of each top-level cell, and then the number of nodes.
    order
        For each particle in the trees' order, its index in the original positions.
    points
        Rows of x, y, z and mass: the particles, and then each node's centre of mass.
    ranges
        Shape (nodes, 2): a node's first particle, and one past its last.
    bounds
        Shape (nodes, 8): the centre of a node's bounding box, its three half-sides, its squared
        half-diagonal, and its `left_leaves`.
    """

    box_size: float
    cells_per_side: int
    roots: Array
    order: Array
    points: Array
    ranges: Array
    bounds: Array

    @property
    def spacing(self) -> float:
        """The mean distance between particles."""
        return self.box_size / len(self.order) ** (1 / 3)


def build_trees(position: Array, box_size: float, threads: Threads) -> KdTrees:
    """Build the trees of float32 positions of shape (3, particles), from 0 up to `box_size`."""
    count = position.shape[1]
    side = max(1, round((count / _PARTICLES_PER_CELL) ** (1 / 3)))
    cells = np.empty(count, np.uint32)
    scale = _F(side / box_size)
    threads.parallel_for(_find_cells, count, position, scale, side, cells, grain=2**16)
    starts, roots = _cell_offsets(cells, side**3)
    nodes = int(roots[-1])
    points, ranges = np.empty((count + nodes + LEAF_SIZE, 4), _F), np.empty((nodes, 2), np.uint32)
    points[-LEAF_SIZE:] = 0  # A vector that starts at any leaf stays inside the array.
    _sort_by_cell(position, cells, starts, points)
    trees = KdTrees(float(box_size), side, roots, cells, points, ranges, np.empty((nodes, 8), _F))
    threads.parallel_for(_split_nodes, side**3, trees, starts, grain=side)
    return trees


@kernel
def left_leaves(particles: _U) -> _U:
    """Count the leaves under the left child of a node with so many particles, or 0 for a leaf.

    The left child is the next node, and the right child is twice this many nodes on.
    """
    return (particles + _U(LEAF_SIZE - 1)) // _U(2 * LEAF_SIZE)


@kernel
def _find_cells(position: Array, scale: _F, side: int, cells: Array, start: int, stop: int) -> None:
    last = np.int32(side - 1)
    xs, ys, zs, out = position[0, start:], position[1, start:], position[2, start:], cells[start:]
    for p in range(stop - start):
        x, y = min(np.int32(xs[p] * scale), last), min(np.int32(ys[p] * scale), last)
        out[p] = (x * side + y) * side + min(np.int32(zs[p] * scale), last)


@kernel
def _cell_offsets(cells: Array, total: int) -> tuple[Array, Array]:
    """Return the first particle and the root node of each top-level cell."""
    starts, roots = np.zeros(total + 1, _U), np.zeros(total + 1, _U)
    for cell in cells:
        starts[cell + 1] += 1
    for cell in range(total):
        leaves = (np.int64(starts[cell + 1]) + LEAF_SIZE - 1) // LEAF_SIZE
        roots[cell + 1] = roots[cell] + _U(2 * leaves - (leaves > 0))
        starts[cell + 1] += starts[cell]
    return starts, roots


@kernel
def _sort_by_cell(position: Array, cells: Array, starts: Array, points: Array) -> None:
    """Copy positions into `points`, by cell. For now, the mass column holds each one's index."""
    next_row, indices = starts.copy(), points.view(np.uint32)
    for p in range(len(cells)):
        row = next_row[cells[p]]
        next_row[cells[p]] = row + _U(1)
        points[row, 0], points[row, 1] = position[0, p], position[1, p]
        points[row, 2], indices[row, 3] = position[2, p], p


@kernel
def _split_nodes(trees: KdTrees, starts: Array, first: int, last: int) -> None:
    """Build the trees of the top-level cells from `first` up to `last`."""
    points, ranges, bounds, roots = trees.points, trees.ranges, trees.bounds, trees.roots
    rows, indices = points.view(np.complex128).reshape(-1), points.view(np.uint32)
    flat, count = points.reshape(-1), _U(len(trees.order))
    for cell in range(first, last):
        for node in range(roots[cell], roots[cell + 1]):
            if node == roots[cell]:
                ranges[node, 0], ranges[node, 1] = starts[cell], starts[cell + 1]
            start, stop = _U(ranges[node, 0]), _U(ranges[node, 1])
            axis = _set_bounds(flat, start, stop, bounds, node)
            leaves = left_leaves(stop - start)
            bounds[node, 7] = leaves
            if leaves:
                middle, right = start + leaves * _U(LEAF_SIZE), node + leaves + leaves
                _select(points, rows, axis, start, middle, stop)
                ranges[node + _U(1), 0], ranges[node + _U(1), 1] = start, middle
                ranges[right, 0], ranges[right, 1] = middle, stop
        for p in range(starts[cell], starts[cell + 1]):
            trees.order[p], points[p, 3] = indices[p, 3], 1
        for behind in range(_U(1), roots[cell + 1] - roots[cell] + _U(1)):  # Children come first.
            _set_centre_of_mass(points, ranges, count, roots[cell + 1] - behind)


@inlined
def _set_centre_of_mass(points: Array, ranges: Array, count: _U, node: _U) -> None:
    """Average a leaf's particles, or the centres of a node's two children."""
    start, stop = _U(ranges[node, 0]), _U(ranges[node, 1])
    row, mass, leaves = count + node, _F(stop - start), left_leaves(stop - start)
    if leaves:
        left, right = row + _U(1), row + leaves + leaves
        share = points[right, 3] / mass
        for axis in range(3):
            offset = points[right, axis] - points[left, axis]
            points[row, axis] = points[left, axis] + share * offset
    else:
        x, y, z = points[start, 0], points[start, 1], points[start, 2]
        dx = dy = dz = _F(0)
        for p in range(start, stop):
            dx, dy = dx + (points[p, 0] - x), dy + (points[p, 1] - y)
            dz += points[p, 2] - z
        points[row, 0], points[row, 1], points[row, 2] = x + dx / mass, y + dy / mass, z + dz / mass
    points[row, 3] = mass


@inlined
def _set_bounds(flat: Array, start: _U, stop: _U, bounds: Array, node: Index) -> _U:
    """Set a node's box, and return its longest axis."""
    (x0, y0, z0), (x1, y1, z1) = extremes(flat, start, stop)
    # Widened by the rounding of its centre, so that it holds them all.
    half, rounding = _F(0.5), _F(2**-23)
    x, y, z = half * (x0 + x1), half * (y0 + y1), half * (z0 + z1)
    a, b, c = x1 - x + rounding * x, y1 - y + rounding * y, z1 - z + rounding * z
    bounds[node, 0], bounds[node, 1], bounds[node, 2] = x, y, z
    bounds[node, 3], bounds[node, 4], bounds[node, 5] = a, b, c
    bounds[node, 6] = a * a + b * b + c * c
    return _U(0 if a >= max(b, c) else 1 if b >= c else 2)


@kernel
def _select(points: Array, rows: Array, axis: _U, start: _U, middle: _U, stop: _U) -> None:
    """Quickselect: put the rows that are lowest along the axis before `middle`."""
    random = _U(1)
    while start < middle < stop:
        random = random * _U(6364136223846793005) + _U(1442695040888963407)
        a, b = points[middle, axis], points[middle - _U(1), axis]
        c = points[start + (((random >> _U(32)) * (stop - start)) >> _U(32)), axis]
        pivot = c if random >> _U(61) == 7 else max(min(a, b), min(max(a, b), c))
        cut = _partition(points, rows, axis, start, stop, pivot)
        if cut == start:  # The pivot is the lowest value, which many may share.
            above = np.nextafter(pivot, _F(np.inf))
            start = _partition(points, rows, axis, start, stop, above)
        elif cut < middle:
            start = cut
        else:
            stop = cut


@kernel
def _partition(points: Array, rows: Array, axis: _U, start: _U, stop: _U, pivot: _F) -> _U:
    """Put the rows below the pivot first, without branching, and return where the rest begin."""
    cut = start
    for p in range(start, stop):
        below = points[p, axis] < pivot
        rows[p], rows[cut] = rows[cut], rows[p]
        cut += _U(below)
    return cut
