"""Particles sorted into cubic plots, with a k-d tree on each.

A node is cut across its longest side, at a whole number of leaves, so every leaf but a tree's last
is full and fills a vector. Nodes lie in depth-first order, so a node's children follow
from its number of particles.
"""

from typing import NamedTuple

import numpy as np

from emuherd.arrays import Array
from emuherd_worker.nbody.compilation import Threads, kernel
from emuherd_worker.nbody.trees.simd import LANES

_U = np.uint64
_F = np.float32
#: Numba counts a range of unsigned numbers in unsigned ones.
Index = _U | int
#: A plot holds about this many particles at the mean density.
_A_PLOT = 64


class Forest(NamedTuple):
    size: float  # The periodic box's side.
    side: int  # Plots along it.
    #: Each plot's root, and then the number of nodes.
    roots: Array
    #: Where each particle was in the positions, in the trees' order.
    order: Array
    #: Rows of x, y, z and mass: the particles, and then each node's centre of mass.
    points: Array
    spans: Array  # (nodes, 2): its first particle, and one past its last.
    #: (nodes, 8): the centre of the box around them, its half-sides, and its squared half-diagonal.
    boxes: Array

    @property
    def spacing(self) -> float:
        return self.size / len(self.order) ** (1 / 3)


def plant(position: Array, size: float, threads: Threads) -> Forest:
    """`position` is float32 of shape (3, particles), from 0 up to `size`."""
    count = position.shape[1]
    side = max(1, round((count / _A_PLOT) ** (1 / 3)))
    plots = np.empty(count, np.uint32)
    threads.share(lambda a, b: _find_plots(position, _F(side / size), side, plots, a, b), count)
    starts, roots = _count(plots, side**3)
    nodes = int(roots[-1])
    points, spans = np.empty((count + nodes + LANES, 4), _F), np.empty((nodes, 2), np.uint32)
    points[-LANES:] = 0  # A vector that starts at any leaf stays inside the array.
    _sort(position, plots, starts, points)
    forest = Forest(float(size), side, roots, plots, points, spans, np.empty((nodes, 8), _F))
    threads.share(lambda a, b: _grow(forest, starts, a, b), side**3, grain=side)
    return forest


@kernel
def first_leaves(particles: _U) -> _U:
    """How many a node's first child has, or 0 in a leaf. The second is twice that many nodes on."""
    return (particles + _U(LANES - 1)) // _U(2 * LANES)


@kernel
def _find_plots(position: Array, scale: _F, side: int, plots: Array, start: int, stop: int) -> None:
    last = np.int32(side - 1)
    xs, ys, zs, own = position[0, start:], position[1, start:], position[2, start:], plots[start:]
    for p in range(stop - start):
        x, y = min(np.int32(xs[p] * scale), last), min(np.int32(ys[p] * scale), last)
        own[p] = (x * side + y) * side + min(np.int32(zs[p] * scale), last)


@kernel
def _count(plots: Array, total: int) -> tuple[Array, Array]:
    starts, roots = np.zeros(total + 1, _U), np.zeros(total + 1, _U)
    for plot in plots:
        starts[plot + 1] += 1
    for plot in range(total):
        leaves = (np.int64(starts[plot + 1]) + LANES - 1) // LANES
        roots[plot + 1] = roots[plot] + _U(2 * leaves - (leaves > 0))
        starts[plot + 1] += starts[plot]
    return starts, roots


@kernel
def _sort(position: Array, plots: Array, starts: Array, points: Array) -> None:
    """Until its tree is grown, a particle's number travels in the place of its mass."""
    free, numbers = starts.copy(), points.view(np.uint32)
    for p in range(len(plots)):
        row = free[plots[p]]
        free[plots[p]] = row + _U(1)
        points[row, 0], points[row, 1] = position[0, p], position[1, p]
        points[row, 2], numbers[row, 3] = position[2, p], p


@kernel
def _grow(forest: Forest, starts: Array, first: int, last: int) -> None:
    points, spans, boxes, roots = forest.points, forest.spans, forest.boxes, forest.roots
    rows, numbers = points.view(np.complex128).reshape(-1), points.view(np.uint32)
    count = _U(len(forest.order))
    for plot in range(first, last):
        for node in range(roots[plot], roots[plot + 1]):
            if node == roots[plot]:
                spans[node, 0], spans[node, 1] = starts[plot], starts[plot + 1]
            start, stop = _U(spans[node, 0]), _U(spans[node, 1])
            axis = _enclose(points, start, stop, boxes, node, count + node)
            leaves = first_leaves(stop - start)
            if leaves:
                middle, second = start + leaves * _U(LANES), node + leaves + leaves
                _select(points, rows, axis, start, middle, stop)
                spans[node + _U(1), 0], spans[node + _U(1), 1] = start, middle
                spans[second, 0], spans[second, 1] = middle, stop
        for p in range(starts[plot], starts[plot + 1]):
            forest.order[p], points[p, 3] = numbers[p, 3], 1


@kernel
def _enclose(points: Array, start: _U, stop: _U, boxes: Array, node: Index, row: _U) -> _U:
    """Set a node's box and its centre of mass, and return its longest axis."""
    x0, y0, z0 = x1, y1, z1 = x, y, z = points[start, 0], points[start, 1], points[start, 2]
    dx = dy = dz = _F(0)
    for p in range(start, stop):
        a, b, c = points[p, 0], points[p, 1], points[p, 2]
        x0, y0, z0 = (a if a < x0 else x0), (b if b < y0 else y0), (c if c < z0 else z0)
        x1, y1, z1 = (a if a > x1 else x1), (b if b > y1 else y1), (c if c > z1 else z1)
        dx, dy, dz = dx + (a - x), dy + (b - y), dz + (c - z)
    mass = points[row, 3] = _F(stop - start)
    points[row, 0], points[row, 1], points[row, 2] = x + dx / mass, y + dy / mass, z + dz / mass
    # Widened by the rounding of its centre, so that it holds them all.
    half, rounding = _F(0.5), _F(2**-23)
    x, y, z = half * (x0 + x1), half * (y0 + y1), half * (z0 + z1)
    a, b, c = x1 - x + rounding * x, y1 - y + rounding * y, z1 - z + rounding * z
    boxes[node, 0], boxes[node, 1], boxes[node, 2] = x, y, z
    boxes[node, 3], boxes[node, 4], boxes[node, 5], boxes[node, 6] = a, b, c, a * a + b * b + c * c
    return _U(0 if a >= max(b, c) else 1 if b >= c else 2)


@kernel
def _select(points: Array, rows: Array, axis: _U, start: _U, middle: _U, stop: _U) -> None:
    """Quickselect: put the rows that are lowest along the axis before `middle`."""
    draw = _U(1)
    while start < middle < stop:
        draw = draw * _U(6364136223846793005) + _U(1442695040888963407)
        a, b = points[middle, axis], points[middle - _U(1), axis]
        c = points[start + (((draw >> _U(32)) * (stop - start)) >> _U(32)), axis]
        pivot = c if draw >> _U(61) == 7 else max(min(a, b), min(max(a, b), c))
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
    """With no branch for the processor to guess."""
    cut = start
    for p in range(start, stop):
        below = points[p, axis] < pivot
        rows[p], rows[cut] = rows[cut], rows[p]
        cut += _U(below)
    return cut
